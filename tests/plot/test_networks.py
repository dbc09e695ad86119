import numpy as np
import pytest

import speechnlp as sn


def test_learned_map_of_linear_predictor_has_straight_contours(vowel, ax):
    model = sn.make_predictor("lpc").fit(vowel, 8000)
    contours = sn.plot.learned_map(model, vowel, ax=ax).collections[0]
    vertices = contours.get_paths()[7].vertices
    singular_values = np.linalg.svd(vertices - vertices.mean(axis=0))[1]
    assert singular_values[1] < 0.25 * singular_values[0]


def test_learned_map_draws_trajectory_after_leading_silence(vowel, ax):
    model = sn.make_predictor("lpc").fit(vowel, 8000)
    trajectory = sn.plot.learned_map(model, np.pad(vowel, (9000, 0)), ax=ax).lines[0].get_xdata()
    assert len(trajectory) == 4000
    assert np.ptp(trajectory) > np.ptp(vowel)


def test_units_draws_centre_on_masked_inputs(vowel, ax):
    model = sn.make_predictor("lowd").fit(vowel, 8000)
    strongest_unit = np.abs(model.network_.weights).argmax()
    expected = model.network_.input_mask[strongest_unit].nonzero()[0] + 1
    assert sn.plot.units(model, ax=ax).lines[0].get_xdata().tolist() == expected.tolist()


@pytest.mark.parametrize("plot", [sn.plot.units, sn.plot.growth])
def test_units_and_growth_reject_sequential_network(plot, vowel):
    with pytest.raises(sn.InputError, match="trainer is not sequential"):
        plot(sn.LowDPredictor(trainer="sequential").fit(vowel, 8000))
