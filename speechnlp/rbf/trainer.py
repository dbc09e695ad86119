"""The base class of the four trainers. A trainer is a frozen dataclass of its public options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from speechnlp.rbf.history import History
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.rbf.scaling import Scaling
from speechnlp.util.checks import Array, InputError, check_choice, check_integer
from speechnlp.util.threads import disable_blas_threads


class TrainingTask(NamedTuple):
    """The scaled inputs of one training call."""

    X: Array  # (n_samples, n_inputs)
    y: Array  # (n_samples, n_outputs)
    sample_weight: Array  # (n_samples,)
    initial_network: GaussianNetwork  # has no units unless this is a warm start
    max_parameters: int


class TrainingResult(NamedTuple):
    network: GaussianNetwork
    stop_reason: str


@dataclass
class TrainingState:
    """Mutable state that persists across training steps and `partial_fit` calls."""

    rng: np.random.Generator
    history: History = field(default_factory=History)
    step_size: float = 0.0  # of `GDTrainer`; 0 before its first epoch
    loss_at_failed_pruning: float = np.inf  # of `GDTrainer`, when it last found no removable unit


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """Scales the data, trains a network on them, and converts it back to the original scale."""

    NAME: ClassVar[str]  # the value of the `trainer` option
    ISOTROPIC: ClassVar[bool]  # whether a unit has one width, rather than one per input
    DEFAULT_MAX_PARAMETERS: ClassVar[int]
    SPEECH_DEFAULTS: ClassVar[Mapping[str, Any]] = {}  # option defaults that a predictor overrides
    IS_REFERENCE_IMPLEMENTATION: ClassVar[bool] = True  # whether it implements a source paper
    NORMALISATION: ClassVar[str] = "standard"  # a predictor's default signal normalisation

    max_parameters: int | None = None

    def __post_init__(self) -> None:
        if self.max_parameters is not None:
            check_integer("max_parameters", self.max_parameters)

    @classmethod
    def get_defaults(cls) -> dict[str, Any]:
        """Return the default value of every option, keyed by name."""
        return {option.name: option.default for option in fields(cls)}

    @property
    def parameter_limit(self) -> int:
        """`max_parameters`, or the trainer's default if that is None."""
        return int(self.max_parameters or self.DEFAULT_MAX_PARAMETERS)

    @property
    def supports_sample_weight(self) -> bool:
        """Whether a predictor should weight the samples; true for regularised least squares."""
        return False

    def scale_iteration_limit(self, factor: float) -> Self:
        """Return a trainer whose epoch limit, if any, is multiplied by `factor` (at least 1)."""
        return self

    def train(
        self,
        X: Array,
        y: Array,
        sample_weight: Array,
        state: TrainingState,
        initial_network: GaussianNetwork | None = None,
    ) -> TrainingResult:
        """Fit `y`, (n_samples, n_outputs), from `X`, (n_samples, n_inputs), and update `state`.

        The units of `initial_network`, which is at the scale of the data, serve as a warm start.
        """
        n_outputs = y.shape[1]
        if self.parameter_limit < n_outputs:
            raise InputError(
                f"max_parameters must be at least the number of outputs, {n_outputs}; "
                f"got {self.parameter_limit}"
            )
        network = GaussianNetwork.make_empty(X.shape[1], n_outputs, isotropic=self.ISOTROPIC)
        if not np.ptp(y, axis=0).any():
            bias_only = replace(network, bias=y[0].copy())
            state.history.record_step(bias_only, 0, 0)
            return TrainingResult(bias_only, "constant target")
        scaling = self._fit_scaling(X, y)
        if initial_network is not None:
            network = network.append_units(scaling.scale_network(initial_network))
        # The reference implementations train no bias, but unscaling an output offset adds one.
        gains_bias = self.IS_REFERENCE_IMPLEMENTATION * scaling.output_offset.any()
        max_parameters = self.parameter_limit - gains_bias * n_outputs
        X, y = scaling.scale_data(X, y)
        task = TrainingTask(X, y, sample_weight, network, max_parameters)
        with disable_blas_threads():
            network, stop_reason = self._train_scaled(task, state)
        return TrainingResult(scaling.unscale_network(network), stop_reason)

    def _fit_scaling(self, X: Array, y: Array) -> Scaling:
        """Return the scaling that this trainer's thresholds and widths assume."""
        raise NotImplementedError

    def _train_scaled(self, task: TrainingTask, state: TrainingState) -> TrainingResult:
        """Train on scaled data, and record the steps in `state.history`."""
        raise NotImplementedError


def choose_trainer(
    trainer_classes: Sequence[type[Trainer]], name: object, options: Mapping[str, object]
) -> type[Trainer]:
    """Return the class whose NAME is `name`; reject `options` that only another class accepts."""
    classes_by_name = {trainer_class.NAME: trainer_class for trainer_class in trainer_classes}
    selected = classes_by_name[check_choice("trainer", name, classes_by_name)]
    for other in trainer_classes:
        exclusive_options = other.get_defaults().keys() - selected.get_defaults().keys()
        if conflicts := options.keys() & exclusive_options:
            raise make_trainer_option_error(min(conflicts), other.NAME, selected.NAME)
    return selected


def make_trainer_option_error(
    option: str, required_trainer: str, selected_trainer: str
) -> InputError:
    """Return the error for an `option` of `required_trainer` that `selected_trainer` lacks."""
    return InputError(
        f"{option} is not an option of trainer={selected_trainer}; "
        f"set trainer={required_trainer} to use it"
    )
