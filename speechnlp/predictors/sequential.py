"""The models of `trainer="sequential"`: RBF networks that add and remove units at every sample."""

from speechnlp.adaptive.sequential_rbf import (
    MAX_UNITS,
    SequentialRBFState,
    init_sequential_rbf_state,
)
from speechnlp.jit.simd import LANES
from speechnlp.predictors.adaptive import AdaptivePredictor
from speechnlp.util.checks import MAX_ORDER, InputError, check_integer

SEQUENTIAL = "sequential"
MAX_UNITS_LIMIT = 4096  # the cost per sample is proportional to `max_units`


class SequentialNetwork(AdaptivePredictor):
    """A network whose units depend on all `order` past samples.

    Training is deterministic. `random_state` is accepted so that all trainers take it.
    """

    refit = AdaptivePredictor.fit

    def __init__(
        self, *, order: int = 12, max_units: int = MAX_UNITS, random_state: int = 0
    ) -> None:
        self.trainer, self.adaptive = SEQUENTIAL, True  # `NetworkPredictor` copies the attributes
        self.order = self._input_count = check_integer("order", order, 1, MAX_ORDER)
        self.max_units = check_integer("max_units", max_units, 0, MAX_UNITS_LIMIT)
        if max_units % LANES:
            raise InputError(f"max_units must be a multiple of {LANES}, not {max_units}")
        self.random_state = check_integer("random_state", random_state, 0)
        self.linear = not max_units

    @property
    def options(self) -> dict[str, object]:
        return {"trainer": self.trainer} | super().options

    @property
    def context(self) -> int:
        return self.order

    @property
    def n_parameters(self) -> int | None:
        """The parameter count without units. A stream's `n_parameters` includes them."""
        return self._init_state(self.rate_).n_parameters() if self.is_fitted else None

    def _init_state(self, rate: int) -> SequentialRBFState:
        return init_sequential_rbf_state(rate, self.order, self._input_count, self.max_units)


class SequentialLowDNetwork(SequentialNetwork):
    """A network whose units depend on the first `max_dimensions` DCT terms of the past samples."""

    def __init__(self, *, max_dimensions: int = 3, **options: int) -> None:
        super().__init__(**options)
        self.max_dimensions = check_integer("max_dimensions", max_dimensions)
        self._input_count = min(self.max_dimensions, self.order)
