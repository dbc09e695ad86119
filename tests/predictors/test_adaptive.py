"""Streaming, free runs and saved state of `RLSPredictor` and `OnlinePredictor`."""

import pickle
import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechnlp.predictors.adaptive import OnlinePredictor, RLSPredictor
from speechnlp.util.checks import InputError

PREDICTORS = [
    RLSPredictor(),
    OnlinePredictor(),
    OnlinePredictor(effort="best"),
    OnlinePredictor(stages="pitch"),
    OnlinePredictor(stages="short-term"),
]
SPLIT_INDICES = st.lists(st.integers(0, 800), max_size=8).map(sorted)


@pytest.fixture(scope="module", params=PREDICTORS, ids=repr)
def fitted(request, speech_8k):
    return request.param.with_options().fit(speech_8k[4000:6000], 8000)


def apply_in_chunks(method, values, split_indices):
    return np.concatenate([method(chunk) for chunk in np.split(values, split_indices)])


@given(split_indices=SPLIT_INDICES)
def test_stream_in_chunks_is_bit_identical_to_predict(fitted, vowel, split_indices):
    assert np.array_equal(
        apply_in_chunks(fitted.stream().predict, vowel, split_indices), fitted.predict(vowel)
    )


@pytest.mark.parametrize("copy", [deepcopy, lambda stream: pickle.loads(pickle.dumps(stream))])
def test_stream_copy_continues_identically(fitted, vowel, copy):
    stream = fitted.stream()
    stream.predict(vowel[:300])
    assert np.array_equal(copy(stream).predict(vowel[300:]), stream.predict(vowel[300:]))


def test_stream_uses_constant_memory(fitted, vowel):
    stream = fitted.stream()
    tracemalloc.start()
    traced_bytes = []
    for _ in range(
        6
    ):  # a leak grows in every round, whereas the caches of numba and Python saturate
        for _ in range(40):
            stream.predict(vowel)
        traced_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    # A stream that retained its chunks would add 40 vowels in every round.
    assert np.diff(traced_bytes).min() < vowel.nbytes


def test_stream_rejects_invalid_chunks_and_unfitted_predictor(fitted):
    with pytest.raises(InputError, match="1-D"):
        fitted.stream().predict(np.zeros((4, 2)))
    with pytest.raises(InputError, match="NaN"):
        fitted.stream().predict([np.nan])
    with pytest.raises(InputError, match="not fitted"):
        fitted.with_options().stream()


def test_iterate_equals_clamped_prediction_of_its_output(fitted, vowel):
    seed = vowel[: fitted.context]
    run, limit = fitted.iterate(seed, 5000), 1.5 * max(fitted.peak_, np.abs(seed).max())
    assert np.array_equal(fitted.predict(np.r_[seed, run])[len(seed) :].clip(-limit, limit), run)


def test_iterate_with_residual_excitation_reconstructs_signal(fitted, vowel):
    residual = vowel - fitted.predict(vowel)
    np.testing.assert_allclose(
        fitted.iterate(vowel[:400], 60, residual[400:460]), vowel[400:460], atol=1e-4
    )


def test_fit_reduces_initial_error_and_ignores_silence(fitted, vowel):
    unadapted, after_silence = (fitted.with_options().fit(np.zeros(n), 8000) for n in (1, 3000))
    assert np.array_equal(unadapted.predict(vowel), after_silence.predict(vowel))
    adapted = fitted.with_options().fit([vowel, vowel[:100]], 8000)
    errors = [(vowel - predictor.predict(vowel))[:100].std() for predictor in (adapted, unadapted)]
    assert errors[0] < errors[1]


def test_set_state_restores_identical_predictions(fitted, vowel, tmp_path):
    np.savez(tmp_path / "state.npz", **fitted.get_state())
    with np.load(tmp_path / "state.npz", allow_pickle=False) as state:
        loaded = fitted.with_options().set_state(state)
    assert np.array_equal(loaded.predict(vowel), fitted.predict(vowel))


def test_set_state_rejects_invalid_arrays_and_tolerates_extreme_values(fitted, vowel):
    state = fitted.get_state()
    for name, array in state.items():
        missing = {key: value for key, value in state.items() if key != name}
        for damaged in missing, state | {name: array[None]}, state | {name: array * np.nan}:
            with pytest.raises(InputError, match=name):
                fitted.with_options().set_state(damaged)
        if name not in ("rate", "design", "design_options"):
            extreme = state | {name: np.full_like(array, np.finfo(array.dtype).max)}
            assert np.isfinite(fitted.with_options().set_state(extreme).predict(vowel[:100])).all()
