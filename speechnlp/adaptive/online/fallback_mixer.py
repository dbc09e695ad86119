"""A convex combination of the primary prediction with that of a low-order fallback RLS filter.

The primary prediction is the output of all preceding stages. The float64 fallback dominates where
its recent loss is lower, as on pure tones, whose prediction float32 rounding limits.
"""

from speechnlp.adaptive.rls import TINY, RLSState
from speechnlp.adaptive.running_normalisation import VARIANCE_MS, compute_decay_factor
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record

FALLBACK_ORDER = 16
LOSS_MS = 40  # time constant of the losses
INITIAL_LOSS = 2.0  # of the primary prediction, which converges more slowly than the fallback
SQUARINGS = 6  # fallback weight / primary weight = (primary loss / fallback loss) ** 2⁶
MAX_LOSS_RATIO = 10.0  # keeps that power finite


class MixerState(Record):
    """The last prediction and the exponentially weighted loss of both inputs."""

    energy_decay: float
    loss_decay: float
    primary_prediction: float = 0.0
    fallback_prediction: float = 0.0
    primary_loss: float = INITIAL_LOSS
    fallback_loss: float = 0.0
    error_energy: float = 0.0  # of both inputs together
    primary_weight: float = 0.0  # in the last output, from 0 to 1


def get_fallback_options(rate: int) -> dict[str, float]:
    """Return RLS options for stationary signals: 15 ms of memory, high limiter and reset levels."""
    return {"forgetting": 1 - 1 / max(0.015 * rate, FALLBACK_ORDER), "headroom": 10.0, "shock": 1e5}


def init_mixer_state(rate: int) -> MixerState:
    """Return the state before the first sample."""
    return MixerState(
        energy_decay=compute_decay_factor(VARIANCE_MS, rate),
        loss_decay=compute_decay_factor(LOSS_MS, rate),
    )


@inlined_kernel
def mix_with_fallback(
    state: MixerState, fallback: RLSState, sample: float, prediction: float
) -> float:
    """Update the losses with `sample`, and mix the next primary `prediction` with the fallback's.

    `fallback` must already have been updated with `sample`.
    """
    primary_error = sample - state.primary_prediction
    fallback_error = sample - state.fallback_prediction
    primary_squared = primary_error * primary_error
    fallback_squared = fallback_error * fallback_error
    # While the signal has been constant, the only error is its offset, which neither can predict.
    is_constant = fallback.limiter.remove_offset and fallback.offset.sample_count <= 1
    if primary_squared + fallback_squared > 0 and not is_constant:
        # L ← λL + e²/E. Without the recent error energy E, one loud onset would dominate L.
        energy = state.energy_decay * state.error_energy + primary_squared + fallback_squared
        state.primary_loss = state.loss_decay * state.primary_loss + primary_squared / energy
        state.fallback_loss = state.loss_decay * state.fallback_loss + fallback_squared / energy
        state.error_energy = energy
    state.primary_prediction, state.fallback_prediction = prediction, fallback.next_prediction[0]

    weight_ratio = min(state.primary_loss / (state.fallback_loss + TINY), MAX_LOSS_RATIO)
    for _ in range(SQUARINGS):
        weight_ratio *= weight_ratio
    state.primary_weight = 1 / (1 + weight_ratio)
    return state.fallback_prediction + (prediction - state.fallback_prediction) / (1 + weight_ratio)
