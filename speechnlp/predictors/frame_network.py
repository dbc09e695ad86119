"""An RBF network that is fitted to a frame: a delay-embedding front end, and a batch trainer."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.frontend.activity import trim_constant_end
from speechnlp.frontend.design_matrix import (
    FrontEnd,
    augment_with_noise,
    compute_sample_weights,
    has_varying_level,
)
from speechnlp.frontend.normalisation import Normalisation, has_negative_polarity
from speechnlp.frontend.segments import repeat_typical_period
from speechnlp.predictors.embedding import EmbeddingPredictor
from speechnlp.predictors.linear import MAX_FRAME_SECONDS, LPCPredictor
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.rbf.scaling import round_to_grid
from speechnlp.rbf.trainer import Trainer, TrainingState
from speechnlp.util.checks import (
    MAX_RATE,
    Array,
    InputError,
    Signals,
    as_signals,
    check_flag,
    check_integer,
    check_number,
    check_range,
    check_rate,
)

DEFAULT_RECENCY = 8.0
WARM_START_FRACTION = 0.2  # of a reference trainer's iteration limit, in `refit`
GRID_BITS = 24  # training data are rounded, since greedy unit selection amplifies rounding errors


def get_trainer_defaults(trainer_class: type[Trainer]) -> dict[str, Any]:
    """Return the trainer's options with their defaults for speech.

    `input_range` is omitted, since it follows from the front end's normalisation.
    """
    defaults = trainer_class.get_defaults() | dict(trainer_class.SPEECH_DEFAULTS)
    return {name: value for name, value in defaults.items() if name != "input_range"}


class FrameNetwork(EmbeddingPredictor):
    """x̂[t] = f(x[t − 1], x[t − 1 − lag], …), with f a `GaussianNetwork` on normalised samples.

    The keywords are the front-end options in docs/lowd.md.
    """

    scale_range: tuple[float, float] | None = None
    network_: GaussianNetwork

    def __init__(
        self,
        *,
        order: int = 12,
        lag: int = 1,
        normalisation: str | None = None,
        trainer: Trainer,
        frame_seconds: float | None = None,
        hop_seconds: float | None = None,
        recency: float = DEFAULT_RECENCY,
        level_weighting: float = 1.0,
        perturbation: float = 0.0,
        one_period: bool = False,
        random_state: int = 0,
    ) -> None:
        super().__init__(order, lag, normalisation)
        self.trainer, self.batch_trainer = trainer.NAME, trainer
        self.frame_seconds, self.hop_seconds = (
            value if value is None else check_number(name, value, 1e-4, MAX_FRAME_SECONDS)
            for name, value in (("frame_seconds", frame_seconds), ("hop_seconds", hop_seconds))
        )
        self.recency = check_number("recency", recency, 0, 1000)
        self.level_weighting = check_number("level_weighting", level_weighting, 0, 2)
        has_default_weights = (recency, level_weighting) == (DEFAULT_RECENCY, 1)
        if trainer.IS_REFERENCE_IMPLEMENTATION and not has_default_weights:
            raise InputError(
                f"trainer={self.trainer} does not weight its samples, so it requires"
                f" recency={DEFAULT_RECENCY:g} and level_weighting=1; got {recency} and"
                f" {level_weighting}"
            )
        self.perturbation = check_number("perturbation", perturbation, 0, 10)
        self.one_period = check_flag("one_period", one_period)
        self.random_state = check_integer("random_state", random_state, 0)

    @property
    def options(self) -> dict[str, Any]:
        """The options of the front end, then those of the trainer."""
        values = asdict(self.batch_trainer)
        names = get_trainer_defaults(type(self.batch_trainer))
        return super().options | {name: values[name] for name in names}

    @property
    def n_parameters(self) -> int | None:
        return self.network_.n_parameters if self.is_fitted else None

    @property
    def history(self) -> dict[str, np.ndarray]:
        """The training error (NRMS) and the network's size after each training step."""
        self._require_fitted()
        return self.history_

    @property
    def lag_usage(self) -> dict[int, int]:
        """For each delay in samples, the number of units that depend on it."""
        self._require_fitted()
        unit_counts = self.network_.input_mask.sum(axis=0)
        return dict(zip(self.delays.tolist(), unit_counts.tolist(), strict=True))

    def fit(self, signals: Signals, rate: int) -> Self:
        """Train the network, and its linear baseline, on one signal or a list of them."""
        training_signals, rate = as_signals(signals), check_rate(rate)
        self._train(training_signals, rate, self.batch_trainer, None)
        self._fit_baseline(training_signals, rate)
        return self

    def refit(self, signal: ArrayLike, rate: int) -> Self:
        """Train on the next frame. A reference trainer starts from the current network."""
        trainer, initial_network = self.batch_trainer, None
        if self.is_fitted and self.network_.n_units and not trainer.supports_sample_weight:
            trainer = trainer.scale_iteration_limit(WARM_START_FRACTION)
            initial_network = self.network_
        self._train(as_signals(signal), check_rate(rate), trainer, initial_network)
        self.baseline_ = None
        return self

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the fitted model as the arrays that docs/saved-models.md lists."""
        self._require_fitted()
        normalisation = self.front_end_.normalisation
        state: dict[str, ArrayLike] = {**self.network_.to_arrays()}
        state |= {"rate": self.rate_, "window": self.front_end_.window}
        state |= {"offset": normalisation.offset, "scale": normalisation.scale}
        state |= {f"history_{name}": values for name, values in self.history_.items()}
        if self.baseline_:
            state["baseline"] = self.baseline_.coefficients_
        return {name: np.array(value) for name, value in state.items()}

    def set_state(self, state: Mapping[str, np.ndarray]) -> Self:
        """Restore the model from the `get_state` of a predictor with the same options."""
        try:
            network = GaussianNetwork.from_arrays(dict(state))
            scalar_keys = "rate", "offset", "scale", "window"
            rate, offset, scale, window = (np.asarray(state[key]).item() for key in scalar_keys)
        except KeyError as key:
            raise InputError(f"state lacks the array {key}") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"state is corrupt: {error}") from None
        if (shape := network.linear.shape) != (self.order, 1):
            raise InputError(
                f"state has a network with (inputs, outputs) = {shape}, but order={self.order}"
                f" requires ({self.order}, 1)"
            )
        history = {
            key.removeprefix("history_"): np.array(values)
            for key, values in state.items()
            if key.startswith("history_")
        }
        shapes = {values.shape for values in history.values()}
        if not {"error", "units"} <= history.keys() or len(shapes) > 1:
            raise InputError(
                "state needs history_error and history_units, of equal shapes; got the history"
                f" keys {sorted(history)} with shapes {sorted(shapes)}"
            )
        normalisation = Normalisation(check_number("offset", offset), check_number("scale", scale))
        window = check_integer("window", window, 0, MAX_RATE)
        baseline = None
        if "baseline" in state:
            baseline = LPCPredictor(order=np.size(state["baseline"]) - 1, method="covariance")
            baseline.set_state({**state, "coefficients": state["baseline"], "offset": np.array(0)})
        self.rate_ = check_rate(rate)
        self.front_end_ = FrontEnd(self.delays, normalisation, window)
        self.network_, self.history_, self.baseline_ = network, history, baseline
        return self

    def _fit_front_end(self, signals: list[Array], rate: int, is_warm_start: bool) -> FrontEnd:
        """Choose between a running and a fixed normalisation, and fit the latter."""
        method = self.normalisation or self.batch_trainer.NORMALISATION
        # Perturbed training data teach a free run to return to one absolute level, which a running
        # normalisation would hide from the network.
        is_automatic = (
            self.normalisation is None and self.scale_range is None and not self.perturbation
        )
        if method == "running" or (
            is_automatic
            and self.batch_trainer.supports_sample_weight
            and has_varying_level(signals, rate)
        ):
            return self._make_running_front_end(rate)
        if is_warm_start:  # the current network expects the current polarity
            flip = self.front_end_.normalisation.scale < 0
        else:
            flip = has_negative_polarity(np.concatenate(signals))
        normalisation = Normalisation.fit(signals, method, flip=flip)
        if self.scale_range is not None and normalisation.scale:
            normalisation = Normalisation.fit(np.array(self.scale_range), "minmax", flip=flip)
        return FrontEnd(self.delays, normalisation)

    def _train(
        self,
        signals: list[Array],
        rate: int,
        trainer: Trainer,
        initial_network: GaussianNetwork | None,
    ) -> None:
        """Build the weighted regression problem of `signals`, and solve it with `trainer`."""
        if self.one_period:
            signals = [repeat_typical_period(signal, rate) for signal in signals]
        if trainer.supports_sample_weight:
            signals = [trim_constant_end(signal, self.lead_in) for signal in signals]
        front_end = self._fit_front_end(signals, rate, initial_network is not None)
        X, y, row_scales, row_stride = front_end.build_design_matrix(signals)
        X, y = round_to_grid(X, GRID_BITS), round_to_grid(y, GRID_BITS)
        if self.perturbation:
            X, y = augment_with_noise(X, y, self.perturbation, self.random_state)
        if self.perturbation or not trainer.supports_sample_weight:
            sample_weight = np.ones(len(X))
        elif front_end.window:
            # Rows are normalised separately, but the gain is pooled over the original samples.
            sample_weight = row_scales**2 + 1e-4
        else:
            row_rate = rate / row_stride
            sample_weight = compute_sample_weights(y, row_rate, self.recency, self.level_weighting)
        is_minmax = (self.normalisation or trainer.NORMALISATION) == "minmax"
        if (is_minmax or self.scale_range) and "input_range" in trainer.get_defaults():
            trainer = replace(trainer, input_range=(0, 1))  # type: ignore[call-arg]
        state = TrainingState(np.random.default_rng(self.random_state))
        self.network_ = trainer.train(X, y[:, None], sample_weight, state, initial_network).network
        self.history_ = state.history.to_arrays(by_dimension=trainer.ISOTROPIC)
        self.front_end_, self.rate_ = front_end, rate

    def _predict_rows(self, X: Array) -> Array:
        return self.network_.predict(X)[:, 0]

    def _iterate(self, seed: Array, excitation: Array) -> Array:
        normalisation = self.front_end_.normalisation
        if self.front_end_.window or not normalisation.scale:
            return super()._iterate(seed, excitation)
        # With a fixed normalisation, the whole loop runs in compiled code.
        context_samples = normalisation.apply(seed[-self.context :])
        signal = np.concatenate([context_samples, excitation / normalisation.scale])
        self.network_.run_in_place(signal, self.delays)
        return normalisation.invert(signal[self.context :])


class LowDFrameNetwork(FrameNetwork):
    """A `FrameNetwork` with the thesis's option to map a fixed amplitude range to [0, 1]."""

    def __init__(self, *, scale_range: tuple[float, float] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.scale_range = None if scale_range is None else check_range("scale_range", scale_range)
