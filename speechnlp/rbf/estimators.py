"""The two RBF networks as scikit-learn regressors, whose options are their trainers' fields."""

from dataclasses import make_dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.inspection import permutation_importance
from sklearn.utils.validation import check_is_fitted, validate_data

from speechnlp.rbf.dynamic_trainer import DYNAMIC_TRAINERS
from speechnlp.rbf.history import compute_mean_variance
from speechnlp.rbf.lowd_trainer import LOWD_TRAINERS
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.rbf.trainer import Trainer, TrainingState, choose_trainer
from speechnlp.util.checks import Array, InputError, as_signal, check_flag, check_integer

MAX_IMPORTANCE_SAMPLES = 2000
# The permutation importance that an input must exceed to be relevant is the sum of two terms, tuned
# on sums and products of three inputs among thirty.
OVERFITTING_FACTOR = 15  # times MSE · ln(n) / n: the importance that fitting noise can produce
MIN_RELATIVE_IMPORTANCE = 1e-4  # times the target variance


def _make_options_class(trainers: tuple[type[Trainer], ...], **extra_defaults: object) -> Any:
    """Return a base class whose constructor names every option, as scikit-learn requires."""
    defaults = (
        {"trainer": trainers[0].NAME} | trainers[0].get_defaults() | trainers[1].get_defaults()
    )
    defaults |= extra_defaults | {"warm_start": False, "random_state": 0}
    fields = [(name, Any, default) for name, default in defaults.items()]
    return make_dataclass(
        "Options", fields, namespace={"TRAINERS": trainers}, kw_only=True, eq=False, repr=False
    )


class RBFRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """The base of both regressors: validates the data and options, and runs the trainer."""

    TRAINERS: ClassVar[tuple[type[Trainer], ...]]  # the default, then the reference implementation
    network_: GaussianNetwork

    def fit(self, X: ArrayLike, y: ArrayLike, precision: ArrayLike | None = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array_like, shape (n_samples, n_inputs)
            Training inputs.
        y : array_like, shape (n_samples,) or (n_samples, n_outputs)
            Training targets.
        precision : array_like, shape (n_samples,), optional
            Positive sample weights, proportional to the inverse noise variances. Only the
            trainers "ols" and "lm" accept them.

        Returns
        -------
        self
            The fitted regressor.

        Raises
        ------
        ValueError
            If `X` or `y` has an invalid shape or is not finite.
        InputError
            If an option or `precision` is invalid, or does not apply to the selected trainer.
        """
        trainer = self._make_trainer()
        resume = check_flag("warm_start", self.warm_start) and hasattr(self, "network_")
        X, y = self._validate_training_data(X, y, resume)
        sample_weight = np.ones(len(X)) if precision is None else as_signal(precision, "precision")
        if len(sample_weight) != len(X):
            raise InputError(
                f"precision must have one value per sample, {len(X)}; got {len(sample_weight)}"
            )
        if sample_weight.min() <= 0:
            raise InputError(f"precision must be positive; got a minimum of {sample_weight.min()}")
        if precision is not None and trainer.IS_REFERENCE_IMPLEMENTATION:
            raise InputError(
                f"precision requires trainer={self.TRAINERS[0].NAME}; got trainer={trainer.NAME}"
            )
        self._reset_training_state()
        return self._run_trainer(trainer, X, y, sample_weight, resume)

    def predict(self, X: ArrayLike) -> Array:
        """Compute the network's outputs.

        Parameters
        ----------
        X : array_like, shape (n_samples, n_inputs)
            Inputs.

        Returns
        -------
        ndarray, shape (n_samples,) or (n_samples, n_outputs)
            Predictions, with as many dimensions as the training targets.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If the regressor is not fitted.
        ValueError
            If `X` has an invalid shape or is not finite.
        """
        check_is_fitted(self)
        outputs = self.network_.predict(validate_data(self, X, reset=False, dtype=np.float64))
        return outputs[:, 0] if self._y_is_1d else outputs

    @property
    def n_parameters_(self) -> int:
        """The number of centre coordinates, widths, weights, linear coefficients and biases."""
        return self.network_.n_parameters

    @property
    def centers_(self) -> Array:
        """The centres, (n_units, n_inputs); NaN where a unit ignores an input."""
        return np.where(self.network_.input_mask, self.network_.centers, np.nan)

    @property
    def widths_(self) -> Array:
        """σ in exp(−Σ(x − c)²/σ²), (n_units, n_inputs); infinite where a unit ignores an input."""
        with np.errstate(divide="ignore"):
            return 1 / self.network_.sharpness

    @property
    def weights_(self) -> Array:
        """The output weights: (n_units,), or (n_units, n_outputs) if `y` was 2-D."""
        return self.network_.weights[:, 0] if self._y_is_1d else self.network_.weights

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """The training NRMS ("error") and the network's size, with one element per step."""
        return self._training_state.history.to_arrays(by_dimension=self.network_.tied)

    def _make_trainer(self) -> Trainer:
        """Build the selected trainer; reject a non-default option of the other trainer."""
        options = self.get_params()
        defaults = self.TRAINERS[0].get_defaults() | self.TRAINERS[1].get_defaults()
        changed_options = {
            name: options[name] for name in defaults if np.any(options[name] != defaults[name])
        }
        trainer_class = choose_trainer(self.TRAINERS, self.trainer, changed_options)
        return trainer_class(**{name: options[name] for name in trainer_class.get_defaults()})

    def _validate_training_data(
        self, X: ArrayLike, y: ArrayLike, resume: bool
    ) -> tuple[Array, Array]:
        """Return `X` and `y` as 2-D float64 arrays. If `resume`, they must match the network."""
        inputs, y_checked = validate_data(
            self, X, y, reset=not resume, dtype=np.float64, multi_output=True, y_numeric=True
        )
        targets = np.asarray(y_checked, dtype=np.float64).reshape(len(inputs), -1)
        for name, values in (("X", inputs), ("y", targets)):
            as_signal(values.ravel(), name)  # rejects values whose squares could overflow
        n_outputs = targets.shape[1]
        if resume and n_outputs != len(self.network_.bias):
            raise InputError(
                f"y has {n_outputs} outputs, but must have {len(self.network_.bias)}"
                " to continue training"
            )
        self._y_is_1d = y_checked.ndim == 1
        return inputs, targets

    def _reset_training_state(self) -> None:
        """Seed the random generator, and clear the history and the replay buffer."""
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        elif not isinstance(seed, np.random.Generator | None):
            check_integer("random_state", seed, 0)
        self._training_state = TrainingState(np.random.default_rng(seed))
        self._replay_buffer: tuple[Array, ...] = ()  # the latest (X, y) of `partial_fit`

    def _run_trainer(
        self, trainer: Trainer, X: Array, y: Array, sample_weight: Array, resume: bool
    ) -> Self:
        initial_network = self.network_ if resume else None
        result = trainer.train(X, y, sample_weight, self._training_state, initial_network)
        self.network_ = result.network
        self.stop_reason_ = result.stop_reason
        return self


class LowDRBFRegressor(RBFRegressor, _make_options_class(LOWD_TRAINERS)):  # type: ignore[misc]
    """An RBF network of isotropic Gaussian units on small subsets of the inputs.

    The prediction is b + a·x + Σₖ wₖ·exp(−Σᵢ (xᵢ − cₖᵢ)² / σₖ²), where i ranges over the active
    inputs of unit k. An option that is marked with one trainer must keep its default with the
    other. docs/lowd.md describes both algorithms.

    Parameters
    ----------
    trainer : {"ols", "lms"}, default "ols"
        "ols" selects units by regularised orthogonal least squares. "lms" is the algorithm of
        [1]_, which has no linear term.
    max_parameters : int, optional
        Upper bound on `n_parameters_`. The default is 600 for "ols" and 4000 for "lms".
    regularize : bool, default True
        ("ols") If False, run only the greedy search, and minimise the training error.
    shrinkage : float, default 0
        ("ols") Robustness to distribution shift. Shrinks the wide units towards the linear model,
        and penalises the greedy search.
    linear_term : bool, default True
        ("ols") Include a·x, if it fits in `max_parameters`.
    sharp_units : bool, default True
        ("ols") Run the greedy search, in addition to the ridge fit of wide units.
    fill_gaps : bool, default True
        ("ols") Retrain a network that is large for its data on additional samples, which a
        Gaussian process labels.
    candidates : int, default 200
        ("ols") Number of wide units in the ridge fit, at most 2000.
    max_dimensions : int, default 3
        ("ols") Maximum number of active inputs per unit.
    nodes_per_input : int, default 2
        ("lms") Number of units created per input, initially and at every split: m in [1]_.
    input_range : (float, float), optional
        ("lms") Range over which new centres are spaced; the data are then not scaled. By default,
        inputs and targets are scaled to [0, 1].
    sigma_max, sigma_min : float, optional
        ("lms") Initial and minimum σ of new units, in exp(−d²/2σ²). The defaults are the input
        range divided by 2m, and `sigma_max` / 4.
    decay : float, default 20
        ("lms") The units of split j have σ = max(sigma_max·exp(−j / decay), sigma_min).
    learning_rate : float, default 0.025
        ("lms") LMS step size α, in (0, 1].
    tolerance : float, default 0.01
        ("lms") Relative change in loss between epochs, at or below which a unit is split or pruned.
    initial_threshold, final_threshold : float, default 0.00025 and 0.000115
        ("lms") Values of the loss ½·mean(e²) that end the growth phase and the pruning phase.
        Pruning continues while the loss is above `final_threshold`, even down to one unit.
    max_periods : int, default 450
        ("lms") Maximum number of epochs.
    warm_start : bool, default False
        Start `fit` from the units of the fitted network.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        Seed or source of the random draws.

    Attributes
    ----------
    network_ : GaussianNetwork
        The fitted network at the scale of the data, including its linear term and bias.
    n_parameters_ : int
        Its parameter count.
    centers_, widths_ : ndarray, shape (n_units, n_inputs)
        c and σ; NaN and infinite, respectively, where a unit ignores an input.
    weights_ : ndarray, shape (n_units,) or (n_units, n_outputs)
        w.
    history_ : dict of ndarray
        Per training step: "error" (normalised RMS error), "parameters", "units", and the unit
        counts by dimension, "units_1d", "units_2d" and so on.
    stop_reason_ : str
        The condition that ended training.
    relevant_inputs_ : ndarray of int
        Indices of the inputs whose permutation importance on the training data exceeds what
        overfitting can explain.

    References
    ----------
    .. [1] Jones Chui, "Function Approximation in High-Dimensional Spaces Using Lower-Dimensional
       Gaussian RBF Networks", MPhil thesis, The Chinese University of Hong Kong, 1992.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (300, 5))
    >>> sn.LowDRBFRegressor(max_parameters=40).fit(X, np.sin(3 * X[:, 2])).relevant_inputs_
    array([2])
    """

    def fit(self, X: ArrayLike, y: ArrayLike, precision: ArrayLike | None = None) -> Self:
        """Train the network, and compute `relevant_inputs_`.

        Parameters
        ----------
        X : array_like, shape (n_samples, n_inputs)
            Training inputs.
        y : array_like, shape (n_samples,) or (n_samples, n_outputs)
            Training targets.
        precision : array_like, shape (n_samples,), optional
            Positive sample weights, proportional to the inverse noise variances. Requires
            ``trainer="ols"``.

        Returns
        -------
        self
            The fitted regressor.

        Raises
        ------
        ValueError
            If `X` or `y` has an invalid shape or is not finite.
        InputError
            If an option or `precision` is invalid, or does not apply to the selected trainer.
        """
        super().fit(X, y, precision)
        X, y = self._validate_training_data(X, y, True)
        indices = self._training_state.rng.permutation(len(X))[:MAX_IMPORTANCE_SAMPLES]
        X, y = X[indices], y[indices]

        def compute_negative_mse(model: RBFRegressor, X: Array, y: Array) -> float:
            return -float(np.mean((y - model.network_.predict(X)) ** 2))

        importances = permutation_importance(
            self, X, y, scoring=compute_negative_mse, n_repeats=1, random_state=0
        )
        mse = -compute_negative_mse(self, X, y)
        overfitting_bound = mse * OVERFITTING_FACTOR * np.log(len(X)) / len(X)
        threshold = overfitting_bound + MIN_RELATIVE_IMPORTANCE * compute_mean_variance(y)
        self.relevant_inputs_ = np.flatnonzero(importances.importances_mean > threshold)
        return self


class DynamicRBFRegressor(RBFRegressor, _make_options_class(DYNAMIC_TRAINERS, memory=50)):  # type: ignore[misc]
    """An RBF network of Gaussian units with one width per input, which adds and prunes units.

    The prediction is b + a·x + Σₖ wₖ·exp(−Σᵢ (xᵢ − cₖᵢ)² / σₖᵢ²). An option that is marked with one
    trainer must keep its default with the other. The thresholds of "gd" apply to inputs scaled to
    [0, 1] and targets scaled to a peak of 1. docs/dynamic.md describes both algorithms.

    Parameters
    ----------
    trainer : {"lm", "gd"}, default "lm"
        "lm" selects units by regularised orthogonal least squares, and refines them by
        Levenberg-Marquardt. "gd" is the gradient descent of [1]_, which has no linear term.
    max_parameters : int, optional
        Upper bound on `n_parameters_`. The default is 1200 for "lm" and 500 for "gd".
    prune : bool, default True
        Allow the removal of units.
    regularize : bool, default True
        ("lm") If False, run only the greedy search, and minimise the training error.
    shrinkage : float, default 0
        ("lm") Robustness to distribution shift. Shrinks the wide units towards the linear model,
        and penalises the greedy search.
    linear_term : bool, default True
        ("lm") Include a·x, if it fits in `max_parameters`.
    sharp_units : bool, default True
        ("lm") Run the greedy search, in addition to the ridge fit of wide units.
    fill_gaps : bool, default True
        ("lm") Retrain a network that is large for its data on additional samples, which a
        Gaussian process labels.
    candidates : int, default 200
        ("lm") Number of wide units in the ridge fit, at most 2000.
    learning_rate : float, default 0.5
        ("gd") The initial step size is `learning_rate` / n_samples.
    error_goal : float, default 0.0125
        ("gd") Normalised RMS error at which training stops.
    min_error : float, default 0.02
        ("gd") Error magnitude that a sample must exceed to become a centre: e_min in [1]_.
    stall_percent : float, default 0.2
        ("gd") Decrease in loss per epoch, in per cent, below which a unit is pruned or added: ε_R.
    min_distance : float, default 0.03
        ("gd") Distance from every centre that a new centre must exceed: ε_n.
    min_output : float, default 0.05
        ("gd") A unit is pruned if its output is below this fraction of the largest unit output on
        every sample: δ_r.
    max_weight_variance : float, default 0.02
        ("gd") A unit is tentatively pruned if ‖w − mean(w)‖² / (n_units − 1) exceeds this: δ_HOWV.
    max_epochs : int, default 200
        ("gd") Maximum number of epochs, of ten gradient steps each.
    memory : int, default 50
        Size of the replay buffer of `partial_fit`, in samples.
    warm_start : bool, default False
        Start `fit` from the units of the fitted network.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        Seed or source of the random draws.

    Attributes
    ----------
    network_ : GaussianNetwork
        The fitted network at the scale of the data, including its linear term and bias.
    n_parameters_ : int
        Its parameter count.
    centers_, widths_ : ndarray, shape (n_units, n_inputs)
        c and σ.
    weights_ : ndarray, shape (n_units,) or (n_units, n_outputs)
        w.
    history_ : dict of ndarray
        Per training step: "error" (normalised RMS error), "parameters" and "units".
    stop_reason_ : str
        The condition that ended training.

    References
    ----------
    .. [1] Somwang Arisariyawong and Siam Charoenseang, "Dynamic Self-organized Learning for
       Optimizing the Complexity Growth of Radial Basis Function Neural Networks".

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)[:, None]
    >>> sn.DynamicRBFRegressor().fit(x, np.exp(-((x[:, 0] - 0.3) ** 2) / 0.01)).centers_.round(3)
    array([[0.3]])
    """

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Adapt the network to one batch, and append one step to `history_`.

        A batch of fewer than `memory` samples is extended to that size with the latest samples of
        earlier calls. A call is one epoch of "gd", or a complete warm-started fit of "lm".

        Parameters
        ----------
        X : array_like, shape (n_samples, n_inputs)
            Inputs of the batch.
        y : array_like, shape (n_samples,) or (n_samples, n_outputs)
            Targets of the batch.

        Returns
        -------
        self
            The updated regressor.

        Raises
        ------
        ValueError
            If `X` or `y` has an invalid shape or is not finite.
        InputError
            If an option is invalid, or `y` has a different number of outputs than the network.
        """
        trainer = self._make_trainer().scale_iteration_limit(0)  # the minimum, one epoch
        buffer_size = check_integer("memory", self.memory)
        resume = hasattr(self, "network_")
        X, y = self._validate_training_data(X, y, resume)
        if not resume:
            self._reset_training_state()
        if self._replay_buffer and len(X) < buffer_size:
            X_buffered, y_buffered = self._replay_buffer
            X = np.concatenate([X_buffered, X])[-buffer_size:]
            y = np.concatenate([y_buffered, y])[-buffer_size:]
        self._replay_buffer = X[-buffer_size:].copy(), y[-buffer_size:].copy()
        n_previous_steps = len(self._training_state.history.errors)
        self._run_trainer(trainer, X, y, np.ones(len(X)), resume)
        self._training_state.history.discard_intermediate_steps(n_previous_steps)
        return self
