"""Gap interpolation by Janssen's method, on a warped time axis that holds F0 constant.

A fixed predictor cannot span a gap while F0 changes. So time is warped for each of several chirp
rates, and the gap is solved as in one iteration of Janssen's method. The results are averaged,
with most weight on the warps that make the speech most predictable. Later rounds draw chirp rates
from those weights, and let each change across the gap.
"""

from functools import cache

import numpy as np
from scipy.special import softmax

from speechnlp.frontend.framing import slice_with_padding
from speechnlp.jit.compiler import kernel
from speechnlp.restoration.evidence import autocorrelate_filter
from speechnlp.restoration.fits import dot, fit_filters
from speechnlp.util.checks import Array

CHIRP_RATES = np.sinh(np.linspace(-2.2, 2.2, 13))  # relative change of F0 per second
CHIRP_RATE_SLOPES = np.linspace(-4, 4, 13)[np.arange(13) * 5 % 13]  # in the same unit; shuffled
STEP_SIZES = 1.0, 0.9, 0.5  # of the update in each round
ORDER_SECONDS = 0.016
SIDE_SECONDS = 0.04
MAX_RATE = 16_000  # above half of this rate, the initial estimate is unchanged
SCORING_RATE = 4000  # warps are scored on the strong, low harmonics
INVERSE_TEMPERATURE = 8  # of the softmax that turns the scores into weights
SINC_ZEROS = 6  # zero crossings on each side
SINC_PHASES = 512  # table rows per sample


def interpolate_gap(estimate: Array, rate: int, start: int, stop: int) -> Array:
    """Return refined values for `estimate[start:stop]`, which holds an initial estimate."""
    margin = round(3 * SIDE_SECONDS * rate)
    window = slice_with_padding(estimate, start - margin, stop + margin).copy()
    gap = slice(margin, len(window) - margin)
    chirp_rates, slopes = CHIRP_RATES, np.zeros_like(CHIRP_RATES)
    quantiles = (np.arange(len(CHIRP_RATE_SLOPES)) + 0.5) / len(CHIRP_RATE_SLOPES)
    # Across a gap longer than its sides, the model would mostly be refitted to its own output.
    for step_size in STEP_SIZES[: 2 if stop - start > SIDE_SECONDS * rate else None]:
        update, weights = _solve_warps(window, rate, gap, chirp_rates, slopes)
        window[gap] += step_size * update
        chirp_rates = np.sort(chirp_rates[weights.cumsum().searchsorted(quantiles)])
        slopes = CHIRP_RATE_SLOPES
    return window[gap]


def _solve_warps(
    signal: Array, rate: int, gap: slice, chirp_rates: Array, slopes: Array
) -> tuple[Array, Array]:
    """Return the weighted mean update of `signal[gap]`, and the weight of each warp.

    Warp i has the chirp rate `chirp_rates[i]` at the gap's centre, which changes linearly by
    ±`slopes[i]` towards the ends of the analysis window.
    """
    step = max(1, rate / MAX_RATE)  # input samples per warped sample
    half = (gap.stop - gap.start + 1) / 2
    gap_length = max(1, round(2 * half / step) - 1)
    side = round(SIDE_SECONDS * rate / step)
    order = max(1, round(ORDER_SECONDS * rate / step))
    # Counted from the gap's centre. Each warp maps the known samples at its edges to themselves.
    uniform = (np.arange(gap_length + 2 * side) - side + 1) * 2 * half / (gap_length + 1) - half
    chirps = chirp_rates[:, None] + slopes[:, None] * uniform / uniform[-1]
    times = gap.start - 1 + half + uniform + chirps / (2 * rate) * (uniform**2 - half**2)
    warped = _resample_rows(signal[None], times, _make_sinc_table(step))
    updates = _solve_gaps(warped, fit_filters(warped, order)[0], side, gap_length)
    edges = slice(side - 1, side + gap_length + 1)
    targets = np.arange(gap.start, gap.stop)
    indices = np.array(
        [np.interp(targets, row[edges], np.arange(-1, gap_length + 1)) for row in times]
    )

    factor = max(1, round(rate / step / SCORING_RATE))
    coarse = np.tile(np.arange(0.0, warped.shape[1], factor), (len(warped), 1))
    decimated = _resample_rows(warped, coarse, _make_sinc_table(factor))
    errors = fit_filters(decimated, order // factor)[1]
    weights = softmax(-INVERSE_TEMPERATURE * np.log(errors))
    return weights @ _resample_rows(updates, indices, _make_sinc_table(1)), weights


@cache
def _make_sinc_table(decimation: float) -> Array:
    """Return (phases + 1, taps): a Hann-windowed sinc with its cutoff at Nyquist / `decimation`."""
    half = round(SINC_ZEROS * decimation)
    offsets = np.arange(1 - half, half + 1) - np.linspace(0, 1, SINC_PHASES + 1)[:, None]
    table = np.sinc(offsets / decimation) * np.cos(np.pi / 2 * offsets / half) ** 2
    return table / table.sum(axis=1, keepdims=True)


@kernel
def _resample_rows(signals: Array, times: Array, table: Array) -> Array:
    """Interpolate row i of `signals` at the fractional indices `times[i]`, with a sinc `table`.

    A single row of `signals` serves all rows of `times`. Samples outside a signal are 0.
    """
    output = np.empty(times.shape)
    phase_count, tap_count = table.shape
    length = signals.shape[1]
    for row in range(len(times)):
        signal = signals[min(row, len(signals) - 1)]
        for i in range(times.shape[1]):
            integer_part = int(np.floor(times[row, i]))
            phase = int((times[row, i] - integer_part) * (phase_count - 1) + 0.5)
            first = integer_part + 1 - tap_count // 2
            total = 0.0
            for k in range(max(0, -first), min(tap_count, length - first)):
                total += table[np.uintp(phase), np.uintp(k)] * signal[np.uintp(first + k)]
            output[row, i] = total
    return output


@kernel
def _solve_gaps(signals: Array, filters: Array, start: int, length: int) -> Array:
    """Minimise each row's residual energy over signals[:, start:start + length], in place.

    Return the updates (n, length). Row i uses the A(z) in `filters[i]`. The normal equations are
    Toeplitz, and are solved by Levinson's recursion.
    """
    updates, order = np.zeros((len(signals), length)), filters.shape[1] - 1
    for row in range(len(signals)):
        signal, update = signals[row], updates[row]
        b = autocorrelate_filter(filters[row])
        symmetric = np.concatenate((b[:0:-1], b))
        lags = np.zeros(length + order + 1)
        for lag in range(order + 1):
            lags[len(lags) - 1 - lag] = b[lag]  # reversed, so that the sums run forwards
        forward, backward, error = np.zeros(length + 1), np.zeros(length + 1), b[0]
        forward[0] = backward[length] = 1.0
        for n in range(length):
            recent, reverse = lags[len(lags) - 1 - n :], backward[length - n :]
            if n:
                reflection = min(max(-dot(forward[:n], recent) / error, -1 + 1e-12), 1 - 1e-12)
                for k in range(n + 1):
                    f, r = forward[k], reverse[k]
                    forward[k], reverse[k] = f + reflection * r, r + reflection * f
                error *= 1 - reflection**2
            gain = -(dot(symmetric, signal[start + n - order :]) + dot(update[:n], recent)) / error
            for k in range(n + 1):
                update[k] += gain * reverse[k]
        for n in range(length):
            signal[start + n] += update[n]
    return updates
