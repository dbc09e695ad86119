"""Exponentially weighted recursive least squares by QR decomposition (QR-RLS).

The correlation matrix of the regressors is stored as Uᵀ·D·U, with U unit upper triangular, and
updated by square-root-free Givens rotations. Unlike the conventional recursion on the inverse
matrix, this cannot lose positive definiteness, and it also yields every lower-order prediction.
"""

from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.running_normalisation import (
    OffsetState,
    init_offset_state,
    subtract_running_mean,
)
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record, get_field_view
from speechnlp.jit.sample_loop import register_update
from speechnlp.jit.simd import clear
from speechnlp.util.checks import Array

# Tuned on LibriSpeech's training speakers, for the mean gain at 8 and 16 kHz.
DEFAULT_ORDER, DEFAULT_HEADROOM, DEFAULT_RESET_THRESHOLD = 40, 1.3, 1.0
BASE_MEMORY, MEMORY_PER_ORDER = 64, 2  # in samples: the best memory hardly depends on the rate

MIN_SILENCE_SAMPLES = 32
ENERGY_FLOOR = 1e-20  # on D, relative to the squared peak: bounds the unexcited modes of a tone
TINY = 1e-280  # keeps divisors above zero, and decaying sums out of the slow subnormal range
SAMPLES_PER_COEFFICIENT = 3  # with fewer, the solution is ill-conditioned
# A squared error of this many times the recent error energy resets the order at any amplitude.
UNCONDITIONAL_RESET_RATIO = 1e5
# Otherwise a reset needs an error of about this fraction of the peak: after a smaller one, a low
# order predicts worse than the ill-conditioned full order.
RESET_PEAK_FRACTION = 0.5


class LimiterState(Record):
    """The settings, and the statistics that limit the order and magnitude of the prediction."""

    forgetting: float
    headroom: float  # maximum ratio of a prediction to `peak`
    reset_threshold: float  # the option `shock`
    remove_offset: bool
    samples_since_reset: float = 0.0  # saturates, and counts down while the regressors are zero
    sample_count: int = 0  # of the current signal
    peak: float = 0.0
    error_energy: float = 0.0  # exponentially weighted sum of the squared a priori errors
    prediction: float = 0.0  # without the offset


class RLSState(NamedTuple):
    """The state of one QR-RLS predictor."""

    factor: Array  # (order, order + 1): U above the diagonal, then the rotated target column
    energies: Array  # (order,): the diagonal of D
    history: Array  # (order,): past samples, newest first
    rows: Array  # (2, order + 1): regressors and target of the current and of the next sample
    limiter: LimiterState
    offset: OffsetState
    next_prediction: Array  # (1,)

    def get_persistent_state(self) -> dict[str, np.ndarray]:
        """Return views of the arrays that persist between signals, by saved-model key."""
        return {
            "factor": self.factor,
            "energies": self.energies,
            "evidence": get_field_view(self.limiter, "samples_since_reset"),
            "forgetting": get_field_view(self.limiter, "forgetting"),
            "headroom": get_field_view(self.limiter, "headroom"),
            "shock": get_field_view(self.limiter, "reset_threshold"),
        }

    def n_parameters(self) -> int:
        """Return the filter order."""
        return len(self.history)

    def get_diagnostics(self) -> dict[str, float]:
        """Return no diagnostics."""
        return {}


def init_rls_state(
    rate: int,
    order: int,
    forgetting: float | None = None,
    headroom: float = DEFAULT_HEADROOM,
    shock: float = DEFAULT_RESET_THRESHOLD,
    remove_offset: bool = True,
) -> RLSState:
    """Return the state before the first sample. The options are those of `RLSPredictor`."""
    if forgetting is None:
        forgetting = 1 - 1 / (BASE_MEMORY + MEMORY_PER_ORDER * order)
    return RLSState(
        factor=np.zeros((order, order + 1)),
        energies=np.zeros(order),
        history=np.zeros(order),
        rows=np.zeros((2, order + 1)),
        limiter=LimiterState(
            forgetting=forgetting,
            headroom=headroom,
            reset_threshold=shock,
            remove_offset=remove_offset,
        ),
        offset=init_offset_state(rate, max(order, MIN_SILENCE_SAMPLES)),
        next_prediction=np.zeros(1),
    )


@register_update(RLSState)
def update_rls(state: RLSState, sample: float) -> None:
    """Adapt to `sample`, and set `state.next_prediction`. Digital silence predicts itself."""
    is_active, centred = True, sample
    if state.limiter.remove_offset:
        is_active, centred = subtract_running_mean(state.offset, sample)
    state.next_prediction[0] = _update_and_predict(state, centred) if is_active else sample
    if is_active and state.limiter.remove_offset:
        state.next_prediction[0] += state.offset.value


@inlined_kernel
def _update_and_predict(state: RLSState, sample: float) -> float:
    """Rotate the row that ends in `sample` into U and D, and return the next prediction.

    Gentleman's rotations: dᵢ ← λdᵢ + w·xᵢ², xⱼ ← xⱼ − xᵢ·uᵢⱼ, uᵢⱼ ← uᵢⱼ + w·xᵢ·xⱼ/dᵢ, after
    which w is multiplied by λ·(previous dᵢ)/dᵢ.
    """
    factor, energies, history, rows = state.factor, state.energies, state.history, state.rows
    limiter, order, forgetting = state.limiter, len(history), state.limiter.forgetting

    row_peak, carry = abs(sample), sample
    for i in range(order):
        rows[0, i], rows[1, i] = history[i], carry
        history[i], carry = carry, history[i]
        row_peak = max(row_peak, abs(carry))
    rows[0, order], rows[1, order] = sample, 0.0
    peak = max(row_peak, forgetting * limiter.peak)

    # After a warm start, the zeros that precede the signal enter neither the update nor the
    # prediction.
    count = limiter.sample_count
    weight = 0.0 if limiter.samples_since_reset > count and count < order else 1.0
    error = sample - limiter.prediction
    if weight:
        error_energy, min_error = limiter.error_energy, RESET_PEAK_FRACTION * peak
        should_reset = error * error > min(
            UNCONDITIONAL_RESET_RATIO * error_energy,
            limiter.reset_threshold * (error_energy + min_error * min_error),
        )
        elapsed = 1 if should_reset else limiter.samples_since_reset + (1 if row_peak > 0 else -1)
        limiter.samples_since_reset = min(max(elapsed, 0.0), SAMPLES_PER_COEFFICIENT * order)
    limiter.error_energy = forgetting * limiter.error_energy + error * error + TINY

    # One pass rotates row 0 into the factor, and forward-substitutes row 1 through the result.
    floor = ENERGY_FLOOR * peak * peak + TINY
    prediction, samples_since_reset = 0.0, limiter.samples_since_reset
    for i in range(order):
        pivot, next_pivot = rows[0, i], rows[1, i]
        decayed_energy = max(forgetting * energies[i], floor)
        energies[i] = decayed_energy + weight * pivot * pivot
        weight_per_energy = weight / energies[i]
        gain, weight = weight_per_energy * pivot, weight_per_energy * decayed_energy
        for k in range(order - i):
            j = np.uintp(i + 1 + k)  # unsigned, to skip the handling of negative indices
            rows[0, j] -= pivot * factor[i, j]
            factor[i, j] += gain * rows[0, j]
            rows[1, j] -= next_pivot * factor[i, j]
        if SAMPLES_PER_COEFFICIENT * i < samples_since_reset and i <= count:
            prediction = -rows[1, order]  # of order i + 1

    if not np.isfinite(rows[1, order]):  # overflow, if the memory is far shorter than the order
        prediction = limiter.samples_since_reset = 0.0
        clear(factor)
        clear(energies)
    limit = limiter.headroom * peak
    limiter.prediction = min(max(prediction, -limit), limit)
    limiter.peak = peak
    limiter.sample_count += 1
    return limiter.prediction
