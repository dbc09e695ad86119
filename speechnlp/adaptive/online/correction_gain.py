"""An adaptive gain from 0 to 1 on the output of the correction network.

The least-squares gain of the corrections c for the errors e is Σ w·c·e / Σ w·c². To weight each
sample as the prediction gain does, c and e are in signal units, and w is the weight that the
fallback mixer gave to the corrected prediction.
"""

from speechnlp.adaptive.rls import TINY
from speechnlp.adaptive.running_normalisation import compute_decay_factor
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record

# Tuned for the prediction gain on LibriSpeech's training speakers, among the settings that cost
# no signal of the benchmark part `harm` more than 0.1 dB.
TIME_CONSTANT_MS = 1000
SATURATION_GAIN = 0.8  # the least-squares gain from which the correction is applied in full
PRIOR_GAIN = 0.5  # the initial gain; the prior has the weight of one sample of typical error
MAX_ERROR = 4.0  # in standard deviations: limits the influence of a click


class CorrectionGainState(Record):
    """The exponentially weighted sums of the least-squares gain, and the last correction."""

    decay: float
    correction: float = 0.0  # in standard deviations of the error
    variance: float = 0.0  # the square of that standard deviation
    correlation: float = 0.0  # Σ w·c·e
    energy: float = 0.0  # Σ w·c²


def init_correction_gain_state(rate: int) -> CorrectionGainState:
    """Return the state before the first sample."""
    return CorrectionGainState(decay=compute_decay_factor(TIME_CONSTANT_MS, rate))


@inlined_kernel
def update_correction_gain(state: CorrectionGainState, error: float, weight: float) -> None:
    """Add the uncorrected `error`, in standard deviations, that the last correction predicted."""
    error = min(max(error, -MAX_ERROR), MAX_ERROR)
    weighted_correction = state.correction * (weight * state.variance)
    state.correlation = state.decay * state.correlation + weighted_correction * error
    state.energy = state.decay * state.energy + weighted_correction * state.correction


@inlined_kernel
def compute_correction_gain(
    state: CorrectionGainState, correction: float, deviation: float
) -> float:
    """Store the next `correction`, in multiples of σ = `deviation`, and return its gain.

    gain = (Σ w·c·e + PRIOR_GAIN·σ²) / (SATURATION_GAIN·Σ w·c² + σ²), clamped to [0, 1].
    """
    state.correction = correction
    state.variance = deviation * deviation + TINY
    numerator = state.correlation + PRIOR_GAIN * state.variance
    return min(max(numerator / (SATURATION_GAIN * state.energy + state.variance), 0.0), 1.0)
