"""The per-sample loop that all compiled predictors share.

A predictor's state is a named tuple of arrays and records. `state.next_prediction[0]` is its
prediction of the next sample. `update_state(state, sample)` consumes that sample and computes the
following prediction; numba dispatches it on the state's class at compile time.
"""

from collections.abc import Callable
from typing import Protocol

from numba import types
from numba.extending import overload

from speechnlp.jit.compiler import INLINED_KERNEL_OPTIONS, Kernel, loop_kernel
from speechnlp.util.checks import Array

PREDICT = 0  # maps samples to one-step predictions
ITERATE = 1  # maps an excitation to samples, which are fed back (a free run)


class PredictorState(Protocol):
    """The state of a compiled predictor between two samples."""

    @property
    def next_prediction(self) -> Array:
        """The prediction at index 0, then any correction network's model of the error."""

    def n_parameters(self) -> int:
        """Return the model's maximum parameter count so far."""

    def get_diagnostics(self) -> dict[str, float]:
        """Return the current values of the internal quantities that can be plotted over time."""


def update_state(state: PredictorState, sample: float) -> None:
    """Call the function registered for the class of `state`. Only a kernel can call this."""
    raise NotImplementedError


def register_update(state_class: type) -> Callable[[Kernel], Kernel]:
    """Return a decorator that registers a function as `update_state` for `state_class`.

    The function is compiled with the options of an `inlined_kernel`.
    """

    def register(function: Kernel) -> Kernel:
        @overload(update_state, jit_options=INLINED_KERNEL_OPTIONS, strict=False)
        def select_implementation(state: types.Type, sample: types.Type) -> Kernel | None:
            return function if getattr(state, "instance_class", None) is state_class else None

        return function

    return register


@loop_kernel
def run_sample_loop(
    state: PredictorState, mode: int, values: Array, lower_bounds: Array, upper_bounds: Array
) -> None:
    """Update `state` once per element of `values`, and overwrite `values` with the output.

    PREDICT: sample = values[t], and the output is its prediction. The bounds are not read.
    ITERATE: sample = clip(prediction, lower_bounds[t], upper_bounds[t]) + values[t] is the output.
    """
    for t in range(len(values)):
        value, prediction = values[t], state.next_prediction[0]
        if mode == PREDICT:
            sample, values[t] = value, prediction
        else:
            sample = values[t] = min(max(prediction, lower_bounds[t]), upper_bounds[t]) + value
        update_state(state, sample)
