"""The Lloyd-Max quantiser and its scale adaptation."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

import speechnlp as sn
from speechnlp.coding.fixed_rate import DEGREES_OF_FREEDOM, compute_lloyd_max_levels


@pytest.mark.parametrize("bits", [2, 3, 5])
def test_compute_lloyd_max_levels_returns_cell_centroids(bits):
    levels = compute_lloyd_max_levels(bits)
    distribution = stats.t(DEGREES_OF_FREEDOM, scale=np.sqrt(1 - 2 / DEGREES_OF_FREEDOM))
    thresholds = np.r_[-60, (levels[1:] + levels[:-1]) / 2, 60]
    centroids = [
        distribution.expect(lb=low, ub=high, conditional=True) for low, high in pairwise(thresholds)
    ]
    np.testing.assert_allclose(levels, centroids, atol=1e-3)


@pytest.mark.parametrize("spec", ["rls", "online"])
@pytest.mark.parametrize("omega", [0.05, 0.3, 1.0])
def test_code_fixed_rate_has_no_error_bursts_on_sinusoid(spec, omega):
    tone = np.sin(omega * np.arange(8000)) / 2
    assert np.abs(tone - sn.code(spec, tone, 8000, bitrate=16000).samples)[800:].max() < 0.05
