"""The two RBF networks as speech predictors, and the resolution of their `trainer` option."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.predictors.adapter import inherits_fit_and_predict
from speechnlp.predictors.base import BasePredictor
from speechnlp.predictors.frame_network import FrameNetwork, LowDFrameNetwork, get_trainer_defaults
from speechnlp.predictors.search_space import list_frame_options, list_free_run_options
from speechnlp.predictors.sequential import SEQUENTIAL, SequentialLowDNetwork, SequentialNetwork
from speechnlp.predictors.streams import Stream
from speechnlp.rbf.dynamic_trainer import DYNAMIC_TRAINERS
from speechnlp.rbf.lowd_trainer import LOWD_TRAINERS
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.rbf.trainer import Trainer, make_trainer_option_error
from speechnlp.util.checks import Array, Signals, check_choice, prefix_errors

# Causal mode uses each fit on the following samples, so the default of 100 ms would be outdated.
CAUSAL_FRAME_SECONDS, CAUSAL_HOP_SECONDS = 0.03, 0.01


class NetworkPredictor(BasePredictor):
    """An RBF predictor, whose methods are those of the model class that its `trainer` selects.

    A batch trainer selects a `FrameNetwork`, and "sequential" a `SequentialNetwork`. The options
    and the fitted state, such as `order` and `network_`, are attributes of this object.
    """

    TRAINERS: ClassVar[tuple[type[Trainer], ...]]  # the batch trainers, the default first
    FRAME_MODEL: ClassVar[type[FrameNetwork]]
    SEQUENTIAL_MODEL: ClassVar[type[SequentialNetwork]]
    order: int
    trainer: str
    network_: GaussianNetwork

    def __init__(self, *, trainer: str | None = None, **options: Any) -> None:
        options = {k: v.item() if isinstance(v, np.generic) else v for k, v in options.items()}
        # Without `trainer`, the mode chooses it, and causal mode may yet make `max_units` valid.
        self._has_explicit_trainer, self._causal_options = trainer is not None, {}
        if trainer is None:
            trainer = self.TRAINERS[0].NAME
            if "max_units" in options:
                self._causal_options = {"max_units": options.pop("max_units")}
        self._check_options(options, trainer)
        front_end_keywords = self.FRAME_MODEL.get_keywords()
        self._trainer_options = {k: v for k, v in options.items() if k not in front_end_keywords}
        model: FrameNetwork | SequentialNetwork
        if trainer == SEQUENTIAL:
            model = self.SEQUENTIAL_MODEL(**options)
        else:
            (trainer_class,) = (cls for cls in self.TRAINERS if trainer == cls.NAME)
            batch_trainer = trainer_class(
                **get_trainer_defaults(trainer_class) | self._trainer_options
            )
            front_end_options = {k: v for k, v in options.items() if k in front_end_keywords}
            model = self.FRAME_MODEL(trainer=batch_trainer, **front_end_options)
        self._model_class = type(model)
        vars(self).update(vars(model))
        self._fixed_options = {
            name: value
            for name, value in model.options.items()
            if name in ("order", "lag", "trainer") or name not in front_end_keywords
        }

    @property
    def _model(self) -> Any:
        """A view of this object as `_model_class`: the two share one attribute dictionary."""
        view = object.__new__(self._model_class)
        view.__dict__ = self.__dict__
        return view

    @classmethod
    def _check_options(cls, names: Iterable[str], trainer: str) -> None:
        """Raise `InputError` unless `trainer` exists and has every option in `names`."""
        accepted = {
            trainer_class.NAME: [*cls.get_keywords(), *get_trainer_defaults(trainer_class)]
            for trainer_class in cls.TRAINERS
        }
        accepted[SEQUENTIAL] = ["trainer", *cls.SEQUENTIAL_MODEL.get_keywords()]
        check_choice("trainer", trainer, accepted)
        for name in names:
            owners = [owner for owner, owner_names in accepted.items() if name in owner_names]
            if owners and trainer not in owners:
                raise make_trainer_option_error(name, owners[0], trainer)
            check_choice("option", name, dict.fromkeys([*accepted[trainer], *accepted[SEQUENTIAL]]))

    def _reject_causal_options(self) -> None:
        """Raise `InputError` if an option required causal mode to choose the trainer."""
        if self._causal_options:
            with prefix_errors(f"the default trainer outside causal mode is {self.trainer}"):
                self._check_options(self._causal_options, self.trainer)

    @classmethod
    def get_keywords(cls) -> list[str]:
        """Return the front end's keywords, then any that a subclass adds."""
        return list(dict.fromkeys([*cls.FRAME_MODEL.get_keywords(), *super().get_keywords()]))

    @property
    def options(self) -> dict[str, Any]:
        """The value of every option of the front end, of the trainer and of any subclass."""
        return self._model.options | {name: getattr(self, name) for name in super().get_keywords()}

    def get_changed_options(self) -> dict[str, Any]:
        """Return the options that differ from the trainer's defaults, and an explicit `trainer`."""
        defaults = type(self)(trainer=self.trainer).options
        if self._has_explicit_trainer:
            defaults["trainer"] = None
        changed = {name: value for name, value in self.options.items() if value != defaults[name]}
        return changed | self._causal_options

    @property
    def context(self) -> int:
        """The number of past samples that one prediction depends on."""
        return self._model.context

    @property
    def n_parameters(self) -> int | None:
        """The parameter count of the fitted network, or None before `fit`."""
        return self._model.n_parameters

    @property
    def history(self) -> dict[str, np.ndarray]:
        """The training error (NRMS) and the network's size after each step of a batch trainer."""
        return self._model.history

    @property
    def lag_usage(self) -> dict[int, int]:
        """For each delay in samples, the number of a batch trainer's units that depend on it."""
        return self._model.lag_usage

    @property
    def stream(self) -> Callable[[], Stream]:
        """The method that starts a stream from the fitted state; only for trainer="sequential"."""
        return self._model.stream

    def fit(self, signals: Signals, rate: int) -> Self:
        """Train the network.

        Parameters
        ----------
        signals : array_like or list of array_like
            One signal of shape (n,), or several, at any level.
        rate : int
            The sample rate in hertz.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If a signal is empty or not finite, or if `max_units` was given without its trainer.
        """
        self._reject_causal_options()
        self._model_class.fit(self._model, signals, rate)  # `_model.fit` may be a user's wrapper
        return self

    def refit(self, signal: ArrayLike, rate: int) -> Self:
        """Like `fit`, for the next frame. The papers' trainers start from the current network."""
        self._reject_causal_options()
        self._model_class.refit(self._model, signal, rate)
        return self

    def predict(self, samples: ArrayLike) -> Array:
        """Predict each sample from the samples before it.

        Parameters
        ----------
        samples : array_like, shape (n,)
            The signal, at the sample rate of the fit.

        Returns
        -------
        ndarray, shape (n,)
            The one-step predictions, in the units of `samples`.

        Raises
        ------
        InputError
            If the predictor is not fitted, or `samples` is empty or not finite.
        """
        return self._model_class.predict(self._model, samples)

    def _iterate(self, seed: Array, excitation: Array) -> Array:
        return self._model._iterate(seed, excitation)

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the fitted model as the arrays that docs/saved-models.md lists."""
        return self._model.get_state()

    def set_state(self, state: Mapping[str, np.ndarray]) -> Self:
        """Restore the model from the `get_state()` of a predictor with the same options."""
        self._model.set_state(state)
        return self

    def has_independent_frames(self) -> bool:
        """Tell whether the trainer is a batch one whose `refit` ignores the previous network."""
        return self.trainer != SEQUENTIAL and self._model.batch_trainer.supports_sample_weight

    def to_causal_form(self) -> Self:
        """Return the predictor with the defaults of causal mode.

        The default trainer is then "sequential", unless a subclass overrides `fit` or `predict`.
        The least-squares trainers default to shorter frames.
        """
        if not self._has_explicit_trainer and inherits_fit_and_predict(self, NetworkPredictor):
            options = self._trainer_options | self.get_changed_options()
            with prefix_errors(f"the default trainer in causal mode is {SEQUENTIAL}"):
                return type(self)(trainer=SEQUENTIAL, **options)
        predictor = copy(self)
        if self.has_independent_frames():
            model = predictor._model
            model.frame_seconds = model.frame_seconds or CAUSAL_FRAME_SECONDS
            model.hop_seconds = model.hop_seconds or CAUSAL_HOP_SECONDS
        return predictor

    def linear_part(self) -> NetworkPredictor | None:
        """Return the linear ablation: the predictor with its linear term and no RBF units.

        Returns
        -------
        Predictor or None
            An unfitted predictor. None if the trainer has no weighted linear term.
        """
        if self.trainer == SEQUENTIAL:  # both networks have the same linear term
            return DynamicPredictor(trainer=SEQUENTIAL, order=self.order, max_units=0)
        if self._model.batch_trainer.supports_sample_weight and self.options["linear_term"]:
            return self.with_options(max_parameters=self.order + 1)
        return None

    def trial_variants(self, rate: int, period: float | None) -> list[Self]:
        """Return variants to try for a sustained free run.

        Parameters
        ----------
        rate : int
            The sample rate in hertz.
        period : float or None
            The pitch period in samples, or None for an unvoiced segment.

        Returns
        -------
        list of Predictor
            Unfitted predictors, the likeliest to sustain first. Empty for trainer="sequential".
        """
        if self.trainer == SEQUENTIAL:
            return []
        variants = list_free_run_options(self._model.batch_trainer, self.options, rate, period)
        return [self.with_options(**changes) for changes in variants]

    def frame_variants(self, rate: int, period: float) -> list[Self]:
        """Return variants to try for one frame of `resynthesize`.

        Parameters
        ----------
        rate : int
            The sample rate in hertz.
        period : float
            The pitch period in samples.

        Returns
        -------
        list of Predictor
            Unfitted predictors. For trainer="sequential", only one with unchanged options.
        """
        if self.trainer == SEQUENTIAL:
            return [self.with_options()]
        variants = list_frame_options(self._model.batch_trainer, self.options, period)
        return [self.with_options(**changes) for changes in variants]


class LowDPredictor(NetworkPredictor):
    """A LowD RBF network: a sum of isotropic Gaussian units that each depend on a few past samples.

    Parameters
    ----------
    order : int, default 12
        The number of past samples that form the network's input.
    lag : int, default 1
        The spacing of those samples.
    trainer : {"ols", "sequential", "lms"}, optional
        "ols" fits a frame by orthogonal least squares, "sequential" adapts at every sample, and
        "lms" is the algorithm of [1]_. The default is "sequential" in causal mode, and otherwise
        "ols".
    scale_range : (float, float), optional
        The amplitude range to map to [0, 1], in the signal's units.
    **options
        The other options of the front end and of the trainer, which docs/lowd.md lists.

    Raises
    ------
    InputError
        If an option is unknown, is out of range, or belongs to another trainer.

    References
    ----------
    .. [1] Jones Chui, "Function Approximation in High-Dimensional Spaces Using Lower-Dimensional
       Gaussian RBF Networks", MPhil thesis, 1992.

    Examples
    --------
    >>> tone = np.sin(0.3 * np.arange(800)) ** 3
    >>> model = sn.LowDPredictor(order=4).fit(tone, 8000)
    >>> bool(np.std((tone - model.predict(tone))[4:]) < 0.01)
    True
    """

    TRAINERS = LOWD_TRAINERS
    FRAME_MODEL = LowDFrameNetwork
    SEQUENTIAL_MODEL = SequentialLowDNetwork


class DynamicPredictor(NetworkPredictor):
    """A dynamic RBF network: a sum of Gaussian units with a separate width for each past sample.

    Parameters
    ----------
    order : int, default 12
        The number of past samples that form the network's input.
    lag : int, default 1
        The spacing of those samples.
    trainer : {"lm", "sequential", "gd"}, optional
        "lm" fits a frame by Levenberg-Marquardt, "sequential" adapts at every sample, and "gd" is
        the gradient descent of [1]_. The default is "sequential" in causal mode, and otherwise
        "lm".
    **options
        The other options of the front end and of the trainer, which docs/dynamic.md lists.

    Raises
    ------
    InputError
        If an option is unknown, is out of range, or belongs to another trainer.

    References
    ----------
    .. [1] Somwang Arisariyawong and Siam Charoenseang, "Dynamic Self-organized Learning for
       Optimizing the Complexity Growth of Radial Basis Function Neural Networks".

    Examples
    --------
    >>> sn.DynamicPredictor(trainer="gd", max_epochs=20).options["max_epochs"]
    20
    """

    TRAINERS = DYNAMIC_TRAINERS
    FRAME_MODEL = FrameNetwork
    SEQUENTIAL_MODEL = SequentialNetwork
