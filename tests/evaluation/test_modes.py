import numpy as np
import pytest
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter
from sklearn.base import BaseEstimator

import speechnlp as sn

RAMP = np.arange(1.0, 1001)
parametrize_modes = pytest.mark.parametrize("mode", ["held-out", "in-sample", "causal"])


class LastSamplePredictor:
    """Predicts x[t − 1] and records its training frames. It has no base class."""

    context, n_parameters = 1, None

    def __init__(self):
        self.training_frames = []

    def fit(self, signals, rate):
        self.training_frames.append(np.array(signals))
        signals[:] = np.nan  # must not modify the caller's samples
        return self

    def predict(self, samples):
        return np.concatenate([[0], samples[:-1]])


class CurrentSampleLeakPredictor(LastSamplePredictor):
    def predict(self, samples):
        return super().predict(samples) + 0.01 * samples


class AdaptiveCurrentSampleLeakPredictor(CurrentSampleLeakPredictor):
    adaptive = True


class GlobalMeanLeakPredictor(LastSamplePredictor):
    def predict(self, samples):
        return super().predict(samples) - samples.mean()


class UnbatchedLPCPredictor(sn.LPCPredictor):
    """Overrides `fit`, which disables the batched implementation."""

    def fit(self, signals, rate):
        return super().fit(signals, rate)


@pytest.mark.parametrize(
    ("mode", "scored", "frame_bounds"),
    [
        ("held-out", slice(340, 400), [(199, 340)]),
        ("in-sample", slice(200, 400), [(199, 300), (299, 400)]),
        ("causal", slice(200, 400), [(99, 200), (199, 300), (299, 400)]),
    ],
)
def test_evaluate_fits_copy_on_frames_of_mode(mode, scored, frame_bounds):
    predictor = LastSamplePredictor()
    result = sn.evaluate(predictor, RAMP, 1000, mode=mode, start=0.2004, end=0.3996)
    assert (result.mode, result.scored, predictor.training_frames) == (mode, scored, [])
    expected_frames = [list(RAMP[start:stop]) for start, stop in frame_bounds]
    assert [list(frame) for frame in result.predictor.training_frames] == expected_frames
    assert np.array_equal(result.residual, np.ones(scored.stop - scored.start))


def test_evaluate_in_sample_lpc_matches_scipy(vowel):
    padded = np.pad(vowel, 300, constant_values=vowel.mean())
    expected = []
    for hop_start in range(300, 1100, 80):
        frame = padded[hop_start - 62 : hop_start + 143]
        windowed = (frame - frame.mean()) * np.hamming(205)
        r = np.correlate(windowed, windowed, "full")[204:217]
        a = np.r_[1, -solve_toeplitz(r[:-1], r[1:])]
        expected.append(lfilter(a, 1, padded - frame.mean())[hop_start : hop_start + 80])
    result = sn.evaluate("lpc", vowel, 8000, mode="in-sample")
    assert np.allclose(result.residual, np.concatenate(expected)[32:], atol=1e-10)


@pytest.mark.parametrize("method", ["autocorrelation", "covariance", "burg"])
@pytest.mark.parametrize("mode", ["in-sample", "causal"])
def test_evaluate_batched_lpc_matches_frame_loop(speech_8k, method, mode):
    batched, unbatched = (
        sn.evaluate(cls(method=method), speech_8k, 8000, mode=mode, start=0.8, end=1.003)
        for cls in (sn.LPCPredictor, UnbatchedLPCPredictor)
    )
    # Only causal `lpc` has a limiter, which can only reduce a prediction.
    is_limited = np.abs(batched.prediction - unbatched.prediction) > 1e-9
    assert is_limited.mean() <= (0.01 if mode == "causal" else 0)
    assert (np.abs(batched.prediction) < np.abs(unbatched.prediction))[is_limited].all()


@pytest.mark.parametrize("spec", ["lpc", "lpc:pitch=true"])
def test_evaluate_causal_residual_is_periodic_for_long_periodic_signal(speech_8k, spec):
    residual = sn.evaluate(spec, np.tile(speech_8k, 3), 8000, mode="causal").residual
    assert np.allclose(residual[32000:63000], residual[64000:95000], atol=1e-12)


def test_evaluate_prediction_is_independent_of_chunk_length(speech_8k, monkeypatch):
    expected = sn.evaluate(LastSamplePredictor(), speech_8k, 8000).prediction
    monkeypatch.setattr("speechnlp.evaluation.modes.PREDICTION_CHUNK_LENGTH", 1000)
    assert np.array_equal(sn.evaluate(LastSamplePredictor(), speech_8k, 8000).prediction, expected)


def test_evaluate_held_out_gain_reaches_theoretical_bound_of_ar_process(ar2):
    signal, _ = ar2
    result = sn.evaluate("lpc:order=2,method=covariance", signal, 8000)
    assert result.gain_db == pytest.approx(10 * np.log10(signal[result.scored].var()), abs=0.15)


def test_evaluate_runs_adaptive_predictor_causally_on_same_scored_samples(vowel):
    held_out_rls = sn.evaluate("rls", vowel, 8000, mode="held-out")
    held_out_lpc = sn.evaluate("lpc", vowel, 8000, mode="held-out")
    assert (held_out_rls.mode, held_out_rls.scored) == ("causal, last 30 %", held_out_lpc.scored)
    full_rls = sn.evaluate("rls", vowel, 8000, mode="in-sample")
    assert full_rls.mode == "causal"
    offset = held_out_lpc.scored.start - full_rls.scored.start
    assert np.array_equal(held_out_rls.prediction, full_rls.prediction[offset:])


def test_evaluate_limits_history_before_selection(speech_8k):
    class LengthRecordingPredictor(LastSamplePredictor):
        adaptive = True
        max_length = 0

        def predict(self, samples):
            type(self).max_length = max(self.max_length, len(samples))
            return super().predict(samples)

    samples = np.tile(speech_8k, 10)
    sn.evaluate(LengthRecordingPredictor(), samples, 8000, mode="causal", start=37, end=38)
    assert LengthRecordingPredictor.max_length == 4 * 8000


@pytest.mark.parametrize("base_class", [sn.LPCPredictor, sn.RLSPredictor, sn.LowDPredictor])
@parametrize_modes
def test_evaluate_uses_overridden_predict_of_subclass(vowel, base_class, mode):
    class ZeroPredictor(base_class):
        def predict(self, samples):
            return np.zeros(len(samples))

    assert sn.evaluate(ZeroPredictor(), vowel, 8000, mode=mode).gain_db == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (np.ones((2, 900)), {}, r"1-D.*\(2, 900\)"),
        ([], {}, "empty"),
        (np.r_[RAMP, np.nan], {}, "NaN at sample 1000"),
        (RAMP * 1j, {}, "real numbers"),
        (np.full(900, 0.1), {}, "constant"),
        (RAMP[:11], {}, "11 samples.*12"),
        (RAMP, {"start": 2}, "start 2 s lies outside"),
        (RAMP, {"end": 1.5}, "end 1.5 s lies outside"),
        (RAMP, {"start": 0.5, "end": 0.2}, "must come after"),
        (RAMP, {"start": np.nan}, "start must be"),
        (RAMP, {"mode": "heldout"}, "did you mean 'held-out'"),
    ],
)
def test_evaluate_rejects_invalid_input(samples, options, message):
    with pytest.raises(sn.InputError, match=message):
        sn.evaluate("lpc", samples, 1000, **options)


def test_evaluate_rejects_invalid_predictor():
    class NaNPredictor(LastSamplePredictor):
        def predict(self, samples):
            return samples * np.nan

    with pytest.raises(sn.InputError, match="NaNPredictor must be finite; got NaN"):
        sn.evaluate(NaNPredictor(), RAMP, 1000)
    with pytest.raises(sn.InputError, match="lacks context"):
        sn.evaluate(object(), RAMP, 1000)


@pytest.mark.parametrize(
    "spec", ["lpc:method=covariance", "lowd:trainer=ols", "dynamic:trainer=lm"]
)
def test_evaluate_rejects_order_above_frame_length(speech_8k, spec):
    with pytest.raises(sn.InputError, match=r"order 300 .* (205|240) of a frame"):
        sn.evaluate(sn.make_predictor(spec, order=300), speech_8k, 8000, mode="causal")


@pytest.mark.parametrize(
    "predictor_class",
    [CurrentSampleLeakPredictor, GlobalMeanLeakPredictor, AdaptiveCurrentSampleLeakPredictor],
)
@parametrize_modes
def test_evaluate_rejects_noncausal_predictor(speech_8k, predictor_class, mode):
    with pytest.raises(sn.InputError, match="is not causal"):
        sn.evaluate(predictor_class(), speech_8k[6000:9000], 8000, mode=mode)


def test_evaluation_html_contains_gain_and_mode(vowel):
    result = sn.evaluate("lpc", vowel, 8000)
    assert f">{result.gain_db:.4g}</td>" in result._repr_html_()
    assert "held-out" in result._repr_html_()


def test_score_rejects_user_predictor_fitted_at_another_rate(vowel):
    predictor = LastSamplePredictor()
    predictor.rate_ = 16000
    with pytest.raises(sn.InputError, match="fitted at 16000 Hz"):
        sn.score(predictor, vowel, 8000, mode="held-out")


def test_make_predictor_does_not_wrap_predictor_derived_from_base_estimator():
    class EstimatorPredictor(BaseEstimator):
        def __init__(self):
            self.context = self.n_parameters = 1

        def fit(self, signals, fs):
            return self

        predict = LastSamplePredictor.predict

    assert isinstance(sn.make_predictor(EstimatorPredictor), EstimatorPredictor)
