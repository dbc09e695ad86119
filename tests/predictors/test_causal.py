"""Streams of every kind of predictor give the predictions of causal mode."""

import subprocess
import sys
from copy import copy
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import speechnlp as sn


class Integrator:
    """A user's adaptive predictor without `stream()`."""

    context, n_parameters, adaptive = 1, 1, True

    def fit(self, signals, rate):
        return self

    def predict(self, samples):
        return np.cumsum(np.append(0, samples[:-1])) / 100


class StreamingIntegrator(Integrator):
    def stream(self):
        return RunningSum()


class RunningSum:
    total = 0.0

    def predict(self, chunk):
        sums = np.cumsum(np.append(self.total, chunk))
        self.total = sums[-1]
        return sums[:-1] / 100


PREDICTORS = [
    "lpc", "lpc:pitch=true", "lpc:method=burg,frame_seconds=0.1", "rls", "online", "lowd",
    "dynamic", "lowd:trainer=ols,hop_seconds=0.05", "lowd:trainer=lms,max_periods=5",
    Ridge(), Integrator(), StreamingIntegrator(),
]  # fmt: skip


@pytest.mark.parametrize(
    "predictor", PREDICTORS, ids=lambda p: p if isinstance(p, str) else type(p).__name__
)
@settings(max_examples=6)
@given(
    boundaries=st.lists(st.integers(0, 1399), max_size=6), padding=st.sampled_from([0, 1, 2, 333])
)
def test_stream_matches_causal_mode_for_any_chunks(speech_8k, predictor, boundaries, padding):
    samples = np.pad(speech_8k[6000:7400], (padding, 0))
    stream, predictions = sn.stream(predictor, 8000), []
    for start, stop in pairwise(sorted({0, 1, *boundaries, len(samples)})):
        peeked = stream.peek()
        predictions.append(stream.predict(samples[start:stop]))
        assert predictions[-1][0] == pytest.approx(peeked, abs=1e-12)
    result = sn.evaluate(predictor, samples, 8000, mode="causal")
    np.testing.assert_allclose(
        np.concatenate(predictions)[result.scored], result.prediction, atol=1e-12
    )


def test_replay_stream_reports_its_cost_in_a_command(command, short_wav_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "user_module", sys.modules[__name__])
    arguments = (
        "code",
        short_wav_path,
        "--end",
        0.05,
        "--bitrate",
        16,
        "--out",
        short_wav_path.parent / "out",
        "-p",
    )
    assert "no stream()" not in command.run(*arguments, "user_module.StreamingIntegrator").err
    assert "Integrator has no stream()" in command.run(*arguments, "user_module.Integrator").err


def test_evaluate_causal_pitch_lpc_predicts_pulse_train():
    pulses = 1.0 * (np.arange(4000) % 70 == 0) + np.random.default_rng(0).normal(0, 1e-3, 4000)
    gains = [
        sn.evaluate(spec, pulses, 8000, mode="causal").gain_db for spec in ("lpc:pitch=true", "lpc")
    ]
    assert gains[0] > gains[1] + 4


BUILT_IN = ["lpc", "lpc:method=covariance", "lpc:pitch=true", "rls", "lowd", "dynamic", "online"]


@pytest.mark.parametrize("spec", BUILT_IN)
def test_stream_iterate_stays_within_headroom(speech_8k, spec):
    stream, peak = sn.stream(spec, 8000), 0
    for chunk in np.split(speech_8k[4000:20_000], 16):
        stream.predict(chunk)
        peak = max(peak, np.abs(chunk).max())
        stream_copy = copy(stream)
        for _ in range(2):  # its own output must not raise the limit
            assert np.abs(stream_copy.iterate(np.zeros(1500))).max() <= 1.5 * peak


def test_stream_iterate_inverts_its_residual(speech_8k):
    residual = speech_8k[:7000] - sn.stream("rls", 8000).predict(speech_8k[:7000])
    assert np.allclose(sn.stream("rls", 8000).iterate(residual), speech_8k[:7000], atol=1e-6)


@pytest.mark.parametrize("spec", ["lpc", "rls", "lowd:trainer=ols", StreamingIntegrator()])
def test_stream_copy_has_independent_state(vowel, spec):
    stream = sn.stream(spec, 8000)
    stream.predict(vowel[:400])
    assert np.array_equal(copy(stream).predict(vowel[400:]), stream.predict(vowel[400:]))


def test_stream_loads_kernel_before_first_chunk():
    script = (
        "import speechnlp as sn; from speechnlp.jit.sample_loop import run_sample_loop;"
        "sn.stream('lpc', 8000); print(len(run_sample_loop.signatures))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"1"


@pytest.mark.parametrize("spec", ["dynamic:trainer=gd,max_epochs=20", "lowd:trainer=lms", Ridge()])
def test_frame_stream_excludes_digital_silence_from_training(speech_8k, spec):
    speech = speech_8k[6400:8000]
    prediction = sn.stream(spec, 8000).predict(np.r_[speech, np.zeros(8000), speech])
    np.testing.assert_allclose(prediction[-1300:], prediction[300:1600], atol=1e-9)


@pytest.mark.parametrize("spec", ["lpc", "lpc:method=covariance", "lpc:pitch=true"])
def test_evaluate_causal_lpc_residual_stays_below_signal_peak(spec):
    samples, rate = sn.read_audio(sn.bundled("arctic_a0009.wav"))
    residual = sn.evaluate(spec, samples, rate, mode="causal").residual
    assert np.abs(residual).max() < np.abs(samples).max()
