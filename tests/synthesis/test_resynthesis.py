import numpy as np
import pytest

import speechnlp as sn
from speechnlp.frontend.pitch import estimate_pitch_period


@pytest.mark.parametrize("spec", ["lpc", "lpc:pitch=true", "rls"])
def test_resynthesize_with_residual_reconstructs_input(speech_8k, spec):
    speech = np.r_[speech_8k[6000:9001], np.zeros(900), speech_8k[9000:10000]] + 0.01
    utterance = sn.resynthesize(spec, speech, 8000, excitation="residual")
    assert np.abs(utterance.samples - speech).max() < 1e-9


@pytest.mark.parametrize(("spec", "excitation"), [("lpc", "pulses"), ("lowd", "none")])
def test_resynthesize_stretch_preserves_pitch_and_level(vowel, spec, excitation):
    stretched = sn.resynthesize(spec, vowel, 8000, stretch=2, excitation=excitation).samples
    assert len(stretched) == 1600
    assert estimate_pitch_period(stretched, 8000) == pytest.approx(
        estimate_pitch_period(vowel, 8000), rel=0.05
    )
    assert stretched.std() == pytest.approx(vowel.std(), rel=0.2)


def test_resynthesize_excites_unvoiced_frames_with_seeded_noise():
    noise = np.random.default_rng(5).standard_normal(2000)
    output, same_seed, different_seed = (
        sn.resynthesize("lpc", noise, 8000, seed=seed).samples for seed in (1, 1, 2)
    )
    assert np.array_equal(output, same_seed)
    assert output.std() == pytest.approx(1, rel=0.15)
    assert abs(np.corrcoef(output, different_seed)[0, 1]) < 0.2
