"""The long-term (pitch) predictor: three taps around one lag of the short-term residual."""

import numpy as np

from speechnlp.jit.compiler import kernel
from speechnlp.lpc.correlation import correlate
from speechnlp.lpc.filtering import predict_hops
from speechnlp.lpc.solvers import solve_normal_equations
from speechnlp.util.checks import Array

N_TAPS = 3
MIN_PITCH_HZ = 60
MAX_PITCH_HZ = 500
PITCH_FRAME_SECONDS = 0.0125  # frame by frame, the fit uses this part of the frame nearest the hop
# Ridge penalties, relative to the residual energy. Consecutive pitch periods differ, so the taps
# that predict unseen samples are shrunk by about half.
OUT_OF_SAMPLE_RIDGE = 1.0
IN_SAMPLE_RIDGE = 0.01


def get_lag_range(rate: int) -> tuple[int, int]:
    """Return the minimum and maximum pitch lag in samples. The taps extend 1 beyond either."""
    min_lag = max(2, int(rate / MAX_PITCH_HZ))
    return min_lag, max(min_lag, int(rate / MIN_PITCH_HZ))


@kernel
def fit_long_term(
    residual: Array, start: int, stop: int, lag_range: tuple[int, int], ridge: float, taps: Array
) -> int:
    """Fit the pitch predictor to `residual[start:stop]`, and return its lag.

    The lag maximises the energy reduction of a one-tap predictor with a positive gain. `taps` is
    then set by ridge regression to [1, b₋₁, b₀, b₁], the coefficients of the prediction-error
    filter at delays 0, lag − 1, lag and lag + 1. `start` must exceed the maximum of `lag_range`.
    """
    min_lag, max_lag = lag_range
    r = np.zeros(max_lag + 1)
    correlate(residual, start, stop, r)
    lag, max_reduction, delayed_energy = min_lag, 0.0, r[0]
    for delay in range(1, max_lag + 1):
        delayed_energy += residual[start - delay] ** 2 - residual[stop - delay] ** 2
        if delay >= min_lag and r[delay] > 0:
            reduction = r[delay] / (delayed_energy + ridge * r[0]) * r[delay]
            if reduction > max_reduction:
                lag, max_reduction = delay, reduction
    phi = np.zeros((N_TAPS + 1, N_TAPS + 1))
    for i in range(N_TAPS + 1):
        for j in range(i, N_TAPS + 1):
            delay_i = np.uintp(lag + i - 2 if i else 0)
            delay_j = np.uintp(lag + j - 2 if j else 0)
            total = ridge * r[0] if i == j > 0 else 0.0
            for t in range(np.uintp(start), np.uintp(stop)):
                total += residual[t - delay_i] * residual[t - delay_j]
            phi[i, j] = total
    taps[:] = 0.0
    taps[0] = 1.0
    solve_normal_equations(phi, taps)
    return lag


@kernel
def predict_hops_with_pitch(
    padded: Array,
    coefficients: Array,
    offsets: Array,
    layout: tuple[int, int, int, int, int],
    lag_range: tuple[int, int],
    ridge: float,
    prediction: Array,
) -> None:
    """Like `predict_hops`, with a long-term predictor fitted for each hop.

    `layout` is (hop_length, segment_length, fit_start, fit_stop, hop_start). For hop i, the
    short-term residual of `segment_length` samples is computed from `padded[i·hop_length:]`. The
    last three values index that residual.
    """
    hop_length, segment_length, fit_start, fit_stop, hop_start = layout
    order = coefficients.shape[1] - 1
    short_term, residual = np.empty(segment_length), np.empty(segment_length)
    taps = np.empty(N_TAPS + 1)
    bounds = np.zeros(2, np.int64)
    bounds[1] = segment_length
    for i in range(len(coefficients)):
        segment = padded[i * hop_length :]
        predict_hops(segment, coefficients[i : i + 1], offsets[i:], bounds, short_term)
        for t in range(segment_length):
            residual[t] = segment[np.uintp(t + order)] - short_term[t]
        lag = fit_long_term(residual, fit_start, fit_stop, lag_range, ridge, taps)
        for t in range(min(hop_length, len(prediction) - i * hop_length)):
            total = short_term[hop_start + t]
            for tap in range(1, N_TAPS + 1):
                total -= taps[tap] * residual[hop_start + t - lag + 2 - tap]
            prediction[i * hop_length + t] = total
