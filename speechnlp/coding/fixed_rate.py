"""Fixed-rate quantisation: a Lloyd-Max quantiser with a backward-adaptive scale factor.

As in G.726, the base scale factor adapts from the indices alone and has a leak, so a decoder's copy
reconverges after channel errors. The predictor's state does not. One index every 20 ms therefore
carries a parity bit, and after a parity failure the decoder limits its output permanently.

If the predictor also predicts its RMS error, as the correction network of `online` does, that value
(`network_rms`) replaces the base scale factor until a parity failure. The peak envelope is
`stats.peak`, the decaying maximum of the reconstructed magnitudes.
"""

from functools import cache
from math import gamma
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from speechnlp.adaptive.running_normalisation import compute_decay_factor
from speechnlp.coding.distribution import portable_exp, portable_log
from speechnlp.coding.error_statistics import MIN_STEP, SILENCE_THRESHOLD, ErrorStatistics, clamp
from speechnlp.coding.range_coder import RangeCoder, code_raw_bits
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record
from speechnlp.util.checks import Array
from speechnlp.util.defaults import TELEPHONE_RATE

DEGREES_OF_FREEDOM = 11  # of the Student's t model of the prediction error
# Time constants of `ScaleAdapter`. The first two are at 8 kHz, and are constant in samples.
FAST_MS, SLOW_MS, ENVELOPE_MS = 0.3, 2.5, 10
MIN_PARITY_INTERVAL = 80  # samples; bounds the cost of parity at low sample rates
LOADING_FACTOR = 1.27  # scale factor over the mean magnitude of the selected levels
LEAK, LEAK_TARGET_LOG_SCALE = 0.02, -5.0  # β and ln s₀ in ln s ← (1 − β)·ln s + β·ln s₀
# `network_rms` may differ from the base scale factor by this ratio. It may raise the scale factor
# only up to the peak envelope divided by the same ratio.
MAX_NETWORK_SCALE_RATIO = 3.0
ATTACK_FACTOR = 1.15  # multiplies the magnitude of an outermost level in the scale adaptation
HEADROOM = 1.1  # maximum of |prediction| over the peak envelope
# A glottal pulse can reverse a full-amplitude signal in one sample, which only a correction network
# predicts. Without one, `_extend_outer_level` uses these factors to reduce the overload.
MAX_OUTER_EXTENSION, REPEAT_GAIN, REPEAT_DISTANCE_FRACTION = 1.5, 1.3, 0.7
# At 2 bits, the prediction is halved when the peak envelope is this multiple of the mean |error|.
PREDICTION_SHRINKAGE, NETWORK_PREDICTION_SHRINKAGE = 2.7, 1.5
PARITY_INTERVAL_SECONDS = 0.02
# After a channel error: the maximum of |output| over `envelope`, and the factor on the prediction.
DESYNC_OUTPUT_LIMIT, DESYNC_PREDICTION_LEAK = 4.0, 0.95


class ScaleAdapter(Record):
    """Exponential means of the selected levels' magnitude, and the state of the parity check."""

    fast_decay: float
    slow_decay: float
    envelope_decay: float
    bits_per_sample: int
    parity_interval: int  # in samples
    fast_mean: float = MIN_STEP
    slow_mean: float = MIN_STEP
    envelope: float = MIN_STEP  # decaying peak of `slow_mean`
    last_index: int = -1
    fast_start: bool = True  # after silence, smoothing is bypassed while the quantiser overloads
    desynchronised: bool = False  # a packet was lost or corrupted


class FixedRateState(NamedTuple):
    """The state of the fixed-rate quantiser."""

    levels: Array  # ascending reconstruction levels, for an error of unit variance
    scaled_levels: Array  # the levels for the current sample
    adapter: ScaleAdapter


def init_fixed_rate_state(bits_per_sample: int, rate: int) -> FixedRateState:
    """Return the initial state for a sample rate of `rate` Hz."""
    # An overload must end within a few samples at any rate, so these two do not depend on `rate`.
    fast_decay = compute_decay_factor(FAST_MS, TELEPHONE_RATE)
    slow_decay = compute_decay_factor(SLOW_MS, TELEPHONE_RATE)
    adapter = ScaleAdapter(
        fast_decay=fast_decay,
        slow_decay=slow_decay,
        envelope_decay=compute_decay_factor(ENVELOPE_MS, rate),
        bits_per_sample=bits_per_sample,
        parity_interval=max(round(PARITY_INTERVAL_SECONDS * rate), MIN_PARITY_INTERVAL),
    )
    levels = compute_lloyd_max_levels(bits_per_sample)
    return FixedRateState(levels, np.zeros(2**bits_per_sample), adapter)


@cache
def compute_lloyd_max_levels(bits: int) -> Array:
    """Return the 2**bits levels of minimum mean squared error for Student's t of unit variance."""
    nu, levels = DEGREES_OF_FREEDOM, (np.arange(2 ** (bits - 1)) + 0.5) * 8 / 2**bits
    density_at_zero = gamma((nu + 1) / 2) / gamma(nu / 2) / np.sqrt(nu * np.pi)
    while True:  # Lloyd's iteration: thresholds are midpoints, and levels are cell centroids
        thresholds = np.concatenate([[0], (levels[1:] + levels[:-1]) / 2, [np.inf]])
        tail_moments = density_at_zero * nu / (nu - 1) * (1 + thresholds**2 / nu) ** ((1 - nu) / 2)
        previous_levels, levels = levels, np.diff(tail_moments) / np.diff(stdtr(nu, -thresholds))
        if np.abs(levels - previous_levels).max() < 1e-8:
            break
    levels = np.rint(levels * np.sqrt(1 - 2 / nu) * 1024) / 1024  # rounded for portability
    return np.concatenate([-levels[::-1], levels])


@inlined_kernel
def code_fixed_rate_sample(
    state: FixedRateState,
    coder: RangeCoder,
    stats: ErrorStatistics,
    network_rms: float,
    sample: float,
) -> float:
    """Encode or decode `sample`, adapt the scale factor, and return the reconstructed sample.

    `network_rms` is the RMS error that the correction network predicts, or 0 without a network.
    Sets `stats.prediction` and `stats.step` to the values used.
    """
    levels, scaled_levels, adapter = state.levels, state.scaled_levels, state.adapter
    max_index = len(state.levels) - 1
    mean_magnitude = (adapter.fast_mean + adapter.slow_mean) / 2
    log_scale = (1 - LEAK) * portable_log(mean_magnitude) + LEAK * LEAK_TARGET_LOG_SCALE
    scale = base_scale = min(LOADING_FACTOR * portable_exp(log_scale), 1.0) + MIN_STEP
    if network_rms and not adapter.desynchronised:
        max_scale = min(
            base_scale * MAX_NETWORK_SCALE_RATIO,
            max(base_scale, stats.peak / MAX_NETWORK_SCALE_RATIO),
        )
        scale = min(max(network_rms, base_scale / MAX_NETWORK_SCALE_RATIO), max_scale)

    # Shrink the prediction by 1 / (1 + r²), r proportional to mean |error| / (bits · peak), to
    # avoid quantiser overload when the predictor is unstable.
    shrinkage = NETWORK_PREDICTION_SHRINKAGE if network_rms else PREDICTION_SHRINKAGE
    error_to_peak_ratio = (
        shrinkage
        * (stats.fast_mean + stats.slow_mean)
        / adapter.bits_per_sample
        / (stats.peak + MIN_STEP)
    )
    prediction = clamp(stats.prediction, HEADROOM * stats.peak) / (
        1 + error_to_peak_ratio * error_to_peak_ratio
    )
    if adapter.fast_start:
        prediction = 0.0
    if adapter.desynchronised:
        prediction = clamp(
            DESYNC_PREDICTION_LEAK * prediction, DESYNC_OUTPUT_LIMIT * adapter.envelope
        )
    for i in range(max_index + 1):
        scaled_levels[i] = scale * levels[i]
    # The index's low bit repeats the 2⁻⁴⁵ bit of the last reconstructed sample, which differs
    # between encoder and decoder once their states have diverged.
    carries_parity = stats.sample_count % adapter.parity_interval == 0
    parity = int(abs(stats.last_sample) * 2.0**45) & 1
    # Parity may force an outer level, so those levels are not extended on a parity sample.
    if not (network_rms or carries_parity):
        scaled_levels[0] = -_extend_outer_level(
            scaled_levels[max_index], prediction, adapter.last_index == 0
        )
        scaled_levels[max_index] = _extend_outer_level(
            scaled_levels[max_index], -prediction, adapter.last_index == max_index
        )

    index, error = 0, sample - prediction
    while index < max_index and 2 * error > scaled_levels[index] + scaled_levels[index + 1]:
        index += 1
    if carries_parity and index & 1 != parity:
        index += 1 if index == 0 or (index < max_index and error > scaled_levels[index]) else -1
    index = adapter.last_index = int(code_raw_bits(coder, index, adapter.bits_per_sample))
    adapter.desynchronised = adapter.desynchronised or (carries_parity and index & 1 != parity)

    is_outermost = index in (0, max_index)
    magnitude = base_scale * abs(levels[index]) * (ATTACK_FACTOR if is_outermost else 1.0)
    adapter.fast_start = is_outermost and (adapter.fast_start or stats.peak < SILENCE_THRESHOLD)
    if adapter.fast_start:
        adapter.fast_mean = adapter.slow_mean = magnitude
    adapter.fast_mean = magnitude + adapter.fast_decay * (adapter.fast_mean - magnitude)
    adapter.slow_mean = magnitude + adapter.slow_decay * (adapter.slow_mean - magnitude)
    adapter.envelope = max(adapter.slow_mean, adapter.envelope_decay * adapter.envelope)
    stats.prediction, stats.step = prediction, 2 * scale * levels[max_index // 2 + 1]
    return clamp(
        prediction + scaled_levels[index],
        DESYNC_OUTPUT_LIMIT * adapter.envelope if adapter.desynchronised else 1.0,
    )


@inlined_kernel
def _extend_outer_level(level: float, distance_to_zero: float, is_repeated: bool) -> float:
    """Return the magnitude of an outermost level, extended to bring the reconstruction towards 0.

    `distance_to_zero` is measured from the prediction, in the direction of the level. A level that
    the previous sample also selected (`is_repeated`) is enlarged first.
    """
    if is_repeated:
        level = max(REPEAT_GAIN * level, REPEAT_DISTANCE_FRACTION * distance_to_zero)
    return min(max(level, distance_to_zero), MAX_OUTER_EXTENSION * level)
