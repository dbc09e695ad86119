"""Running statistics of the reconstructed signal and its prediction error. Full scale is ±1.

They depend on reconstructed samples only, so the encoder and the decoder compute the same values.
"""

from speechnlp.adaptive.running_normalisation import compute_decay_factor
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record

MIN_STEP = 2.0**-24  # half the quantisation step of 24-bit audio
SILENCE_THRESHOLD = 16 * MIN_STEP  # a lower peak is the idle-channel noise of a mid-rise quantiser
# Time constants. These, and the constants of the quantisers and of noise shaping, were tuned on
# LibriSpeech's training speakers.
FAST_MS, SLOW_MS, PEAK_MS = 0.35, 3, 100


class ErrorStatistics(Record):
    """Peak envelope, and exponential means m ← λm + (1 − λ)·|e| of the quantised error e."""

    fast_decay: float
    slow_decay: float
    peak_decay: float
    fast_mean: float = MIN_STEP
    slow_mean: float = MIN_STEP
    peak: float = 0.0  # decaying peak of the reconstructed samples
    global_peak: float = MIN_STEP  # of all reconstructed samples
    step: float = MIN_STEP  # quantiser step size around zero
    prediction: float = 0.0  # after limiting by the quantiser
    last_sample: float = 0.0  # reconstructed
    sample_count: int = 0


def init_error_statistics(rate: int) -> ErrorStatistics:
    """Return the initial statistics for a sample rate of `rate` Hz."""
    fast, slow, peak = (compute_decay_factor(ms, rate) for ms in (FAST_MS, SLOW_MS, PEAK_MS))
    return ErrorStatistics(fast_decay=fast, slow_decay=slow, peak_decay=peak)


@inlined_kernel
def update_statistics(stats: ErrorStatistics, reconstructed: float) -> None:
    """Update `stats` with one reconstructed sample, which `stats.prediction` predicted."""
    magnitude = abs(reconstructed - stats.prediction) + 1e-30  # avoids subnormals in silence
    stats.fast_mean = magnitude + stats.fast_decay * (stats.fast_mean - magnitude)
    stats.slow_mean = magnitude + stats.slow_decay * (stats.slow_mean - magnitude)
    stats.peak = max(abs(reconstructed), stats.peak_decay * stats.peak, MIN_STEP)
    stats.global_peak = max(stats.global_peak, stats.peak)
    stats.last_sample = reconstructed
    stats.sample_count += 1


@inlined_kernel
def clamp(value: float, limit: float) -> float:
    """Return `value` clamped to [−limit, limit]."""
    return min(max(value, -limit), limit)
