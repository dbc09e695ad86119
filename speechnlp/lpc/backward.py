"""Backward-adaptive LPC: each hop is predicted by a model fitted on the preceding frame.

The solvers are compiled without fastmath here, so that a decoder reproduces its encoder's
predictions bit for bit.
"""

from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.running_normalisation import compute_decay_factor
from speechnlp.frontend.framing import make_window
from speechnlp.jit.compiler import allocating_kernel, compile_without_fastmath, inlined_kernel
from speechnlp.jit.records import Record
from speechnlp.jit.sample_loop import register_update
from speechnlp.lpc.analysis import analyse_frames, get_method_flags
from speechnlp.lpc.long_term import (
    N_TAPS,
    OUT_OF_SAMPLE_RIDGE,
    PITCH_FRAME_SECONDS,
    fit_long_term,
    get_lag_range,
)
from speechnlp.util.checks import Array

# Tuned on LibriSpeech's training speakers, for the mean gain at 8 and 16 kHz.
HEADROOM = 1.1
PEAK_DECAY_MS = 50
MIN_PEAK = 1e-280  # keeps the decaying peak out of the slow subnormal range

_analyse_frames_exact = compile_without_fastmath(analyse_frames)
_fit_long_term_exact = compile_without_fastmath(fit_long_term)


class Limiter(Record):
    """Bounds |prediction − offset| by `HEADROOM` times the decaying peak of |sample − offset|.

    A filter fitted on a quiet frame can otherwise greatly overshoot the next onset.
    """

    decay: float  # per sample
    peak: float = 0.0


class Counters(Record):
    """The integer state of the predictor, in samples."""

    write_index: int  # of the next sample in `history`
    samples_until_fit: int
    n_samples: int = 0  # processed so far
    lag: int = 2  # of the long-term predictor; 2 is the smallest lag with causal taps


class BackwardLPCState(NamedTuple):
    """The state of a backward-adaptive LPC predictor."""

    history: Array  # oldest first, up to `write_index`; when full, its upper half is shifted down
    residual: Array  # the short-term residual of `history` under the current model
    window: Array
    coefficients: Array  # (1, order + 1)
    offset: Array  # (1,): the mean of the last frame
    pitch_taps: Array  # see `fit_long_term`
    counters: Counters
    limiter: Limiter
    method_flags: tuple[bool | None, ...]  # see `get_method_flags`
    hop_length: int
    lag_range: tuple[int, int]
    pitch_frame_length: int  # the samples that the long-term predictor is fitted on; 0 disables it
    next_prediction: Array

    def n_parameters(self) -> int:
        """Return the number of coefficients, plus any long-term taps and their lag."""
        return self.coefficients.size - 1 + (N_TAPS + 1 if self.pitch_frame_length else 0)

    def get_diagnostics(self) -> dict[str, float]:
        """Return an empty dict: this predictor reports no diagnostics."""
        return {}


def init_backward_state(
    rate: int, order: int, method: str, pitch: bool, framing: tuple[int, int, int]
) -> BackwardLPCState:
    """Return the initial state. `framing` is (frame, hop, first hop), as lengths in samples."""
    frame_length, hop_length, first_hop_length = framing
    window = make_window("hamming" if method == "autocorrelation" else "rectangular", frame_length)
    pitch_frame_length = min(frame_length, max(1, round(PITCH_FRAME_SECONDS * rate))) * pitch
    history_length = max(frame_length, pitch_frame_length + get_lag_range(rate)[1] + 2 + order)
    return BackwardLPCState(
        history=np.zeros(2 * history_length),
        residual=np.zeros(2 * history_length),
        window=np.rint(window * 2**32) / 2**32,  # cos differs in its last bits between libraries
        coefficients=np.eye(1, order + 1) - np.eye(1, order + 1, 1),  # x̂[t] = x[t − 1]
        offset=np.zeros(1),
        pitch_taps=np.zeros(N_TAPS + 1),
        counters=Counters(write_index=history_length, samples_until_fit=first_hop_length),
        limiter=Limiter(decay=compute_decay_factor(PEAK_DECAY_MS, rate)),
        method_flags=get_method_flags(method),
        hop_length=hop_length,
        lag_range=get_lag_range(rate),
        pitch_frame_length=pitch_frame_length,
        next_prediction=np.zeros(1),
    )


@register_update(BackwardLPCState)
def update_backward_state(state: BackwardLPCState, sample: float) -> None:
    """Append `sample`, refit the model if it completes a hop, and predict the next sample."""
    history, residual, counters = state.history, state.residual, state.counters
    history_length = len(history) // 2
    if counters.n_samples == 0:
        history.fill(sample)
        state.offset[0] = sample
    if counters.write_index == len(history):
        for t in range(history_length):
            history[t] = history[history_length + t]
            residual[t] = residual[history_length + t]
        counters.write_index = history_length
    history[counters.write_index] = sample
    if state.pitch_frame_length:
        residual[counters.write_index] = sample - _predict_short_term(state, counters.write_index)
    counters.write_index += 1
    counters.n_samples += 1
    counters.samples_until_fit -= 1
    if counters.samples_until_fit == 0:
        counters.samples_until_fit = state.hop_length
        if counters.n_samples > state.coefficients.size:
            _refit_model(state, *state.method_flags)
    prediction = _predict_short_term(state, counters.write_index)
    if state.pitch_frame_length:  # x̂[t] −= Σⱼ bⱼ·r[t − lag − j], for j = −1, 0, 1
        for tap in range(1, N_TAPS + 1):
            index = counters.write_index - counters.lag + 2 - tap
            prediction -= state.pitch_taps[tap] * residual[index]
    limiter, offset = state.limiter, state.offset[0]
    limiter.peak = max(abs(sample - offset), limiter.decay * limiter.peak, MIN_PEAK)
    limit = HEADROOM * limiter.peak
    state.next_prediction[0] = min(max(prediction, offset - limit), offset + limit)


@inlined_kernel
def _predict_short_term(state: BackwardLPCState, t: int) -> float:
    """Return x̂[t] = m − Σₖ aₖ·(x[t − k] − m), where m is the mean of the last frame."""
    offset, total = state.offset[0], 0.0
    for k in range(state.coefficients.size - 1, 0, -1):
        total -= state.coefficients[0, np.uintp(k)] * (state.history[np.uintp(t - k)] - offset)
    return offset + total


@allocating_kernel
def _refit_model(
    state: BackwardLPCState, use_covariance: bool | None, use_burg: bool | None
) -> None:
    """Fit A(z) on the latest frame, and then any long-term predictor on the new residual."""
    stop, window = state.counters.write_index, state.window
    length = min(len(window), state.counters.n_samples)
    if length < len(window):  # before the first full frame, subsample the window to fit
        window = np.empty(length)
        for t in range(length):
            window[t] = state.window[t * len(state.window) // length]
    state.coefficients.fill(0)
    frame, starts = state.history[stop - length : stop], np.zeros(1, np.int64)
    outputs = state.coefficients, np.empty(1), state.offset
    _analyse_frames_exact(frame, starts, window, use_covariance, use_burg, True, *outputs)
    if state.pitch_frame_length:
        start = stop - state.pitch_frame_length
        for t in range(start - state.lag_range[1] - 1, stop):
            state.residual[t] = state.history[t] - _predict_short_term(state, t)
        state.counters.lag = _fit_long_term_exact(
            state.residual, start, stop, state.lag_range, OUT_OF_SAMPLE_RIDGE, state.pitch_taps
        )
