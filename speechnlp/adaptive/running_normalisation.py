"""Causal DC removal, scaling and sample weighting for the adaptive predictors.

A normalised value is one that has been divided by `NormaliserState.scale`, which keeps its square
within the range of float32.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record

RATE_RANGE = (4000, 96_000)  # Hz; the rate is clamped to it when converting times to samples
ERROR_FLOOR = 1e-12  # relative to the squared peak: the resolution of float32
MAX_PEAK_TO_SCALE_RATIO = 1e7  # in either direction, so that float32 can square a sample
SILENCE_THRESHOLD = 1e-200  # far enough above the smallest float64 to be a divisor
# Relative tolerance for equal samples: silence that is rebuilt from a residual has rounding errors.
EQUALITY_TOLERANCE = 1e-9

# Tuned at 8 kHz on two ARCTIC speakers and two speakers of digits. The first four are the time
# constants of the error variance, the ensemble's error sums, the peak and the running mean.
VARIANCE_MS, MIX_MS, PEAK_MS, OFFSET_MS = 5, 8, 50, 300
RIDGE = 0.05  # diagonal loading per sample, relative to the weighted error variance
CURRENT_ERROR_WEIGHT = 0.2  # of a sample's squared error in the variance that weights the sample
HEADROOM = 1.5  # maximum ratio of a prediction to the recent peak


class SampleKind(IntEnum):
    """The classification of a sample by `normalise_sample`."""

    SILENT = 0
    ACTIVE = 1
    RESCALED = 2  # active, and it changed the scale, which invalidates every normalised value


class OffsetState(Record):
    """A running mean (DC offset) that is frozen during digital silence."""

    decay: float
    min_silence_samples: int  # the number of repeated samples that counts as digital silence
    value: float = 0.0
    last_sample: float = 0.0
    repeat_count: int = 0  # consecutive repetitions of `last_sample`
    sample_count: int = 0  # samples included in the mean


class NormaliserState(Record):
    """Running estimates of the offset, the signal peak and the prediction error variance."""

    offset: OffsetState
    variance_decay: float
    mix_decay: float
    peak_decay: float
    scale: float = 0.0  # the amplitude that is normalised to 1; 0 before the first active sample
    peak: float = 0.0  # exponentially decaying peak of |sample − offset|
    variance: float = 0.0  # of the normalised prediction error


class UpdateParameters(NamedTuple):
    """The parameters of one weighted least-squares update."""

    weight: float  # sample weight
    ridge: float  # added to every diagonal element of D
    error_decay: float  # of the error sums that determine the mixing weights
    limit: float  # maximum magnitude of the next normalised prediction


def get_samples_per_ms(rate: int) -> float:
    """Return the samples per millisecond at `rate` (Hz), clamped to RATE_RANGE."""
    return min(max(rate, RATE_RANGE[0]), RATE_RANGE[1]) / 1000


def compute_decay_factor(time_constant_ms: float, rate: int) -> float:
    """Return the per-sample decay 1 − 1/N, where N is `time_constant_ms` in samples."""
    return 1 - 1 / (time_constant_ms * get_samples_per_ms(rate))


def init_offset_state(rate: int, min_silence_samples: int) -> OffsetState:
    """Return an empty running mean with a time constant of OFFSET_MS."""
    decay = compute_decay_factor(OFFSET_MS, rate)
    return OffsetState(decay=decay, min_silence_samples=min_silence_samples)


def init_normaliser_state(rate: int, min_silence_samples: int) -> NormaliserState:
    """Return the state before the first sample."""
    return NormaliserState(
        offset=init_offset_state(rate, min_silence_samples),
        variance_decay=compute_decay_factor(VARIANCE_MS, rate),
        mix_decay=compute_decay_factor(MIX_MS, rate),
        peak_decay=compute_decay_factor(PEAK_MS, rate),
    )


@inlined_kernel
def subtract_running_mean(offset: OffsetState, sample: float) -> tuple[bool, float]:
    """Update the mean; return whether `sample` is active, and `sample` minus the previous mean.

    A sample is inactive in digital silence, where adaptation would only decay the statistics.
    """
    tolerance = EQUALITY_TOLERANCE * (abs(sample) + abs(offset.value))
    is_repeat = abs(sample - offset.last_sample) <= tolerance
    offset.repeat_count = offset.repeat_count + 1 if is_repeat else 0
    offset.last_sample = sample
    if offset.sample_count == 0 and sample != 0:
        offset.sample_count, offset.value = 1, sample
    centred = sample - offset.value
    is_active = offset.repeat_count < offset.min_silence_samples and (
        abs(centred) > SILENCE_THRESHOLD or offset.sample_count > 1
    )
    if is_active:  # m ← m + (x − m)·max(1/n, 1 − λ): a cumulative mean, then an exponential one
        offset.sample_count += 1
        offset.value += centred * max(1 / offset.sample_count, 1 - offset.decay)
    return is_active, centred


@inlined_kernel
def reset_stale_mean(offset: OffsetState) -> None:
    """After a level drop, give the mean the weight of two samples if |mean| > 2·|last sample|."""
    if abs(offset.value) > 2 * abs(offset.last_sample):
        offset.sample_count = 2  # a count of 1 denotes a signal that has been constant so far


@inlined_kernel
def normalise_sample(
    state: NormaliserState, sample: float, prediction: float
) -> tuple[SampleKind, float, UpdateParameters]:
    """Return the kind of `sample`, (sample − offset) / scale, and the parameters of its update.

    `prediction` is the prediction of `sample`, in the same unit.
    """
    is_active, centred = subtract_running_mean(state.offset, sample)
    if not is_active or max(abs(centred), state.peak) <= SILENCE_THRESHOLD:
        return SampleKind.SILENT, 0.0, UpdateParameters(0.0, 0.0, 0.0, 0.0)
    kind, error = SampleKind.ACTIVE, sample - prediction
    state.peak = max(abs(centred), state.peak_decay * state.peak)
    max_ratio = MAX_PEAK_TO_SCALE_RATIO
    if not state.scale / max_ratio < state.peak < state.scale * max_ratio:
        kind, error = SampleKind.RESCALED, centred
        state.scale, state.variance = state.peak, 0.0
    peak, error = state.peak / state.scale, error / state.scale

    # σ² ← λσ² + (1 − λ)·e². The weight 1/σ gave more gain on speech than uniform weights or the
    # maximum-likelihood weight 1/σ².
    squared_error = error * error + ERROR_FLOOR * peak * peak
    weight = 1 / np.sqrt(state.variance + CURRENT_ERROR_WEIGHT * (squared_error - state.variance))
    state.variance = squared_error + state.variance_decay * (state.variance - squared_error)
    ridge = RIDGE * weight * state.variance
    update = UpdateParameters(weight, ridge, state.mix_decay, HEADROOM * peak)
    return kind, centred / state.scale, update


@inlined_kernel
def denormalise_prediction(
    state: NormaliserState, prediction: float, update: UpdateParameters
) -> float:
    """Clamp a normalised `prediction` to ±`update.limit`, and restore the scale and the offset."""
    return state.offset.value + state.scale * min(max(prediction, -update.limit), update.limit)
