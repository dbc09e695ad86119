"""Predictors that apply a regression function to a normalised delay embedding."""

from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn.base import clone

from speechnlp.frontend.design_matrix import FrontEnd
from speechnlp.frontend.embedding import get_embedding_delays
from speechnlp.frontend.normalisation import NORMALISATIONS, RUNNING_WINDOW_SECONDS, Normalisation
from speechnlp.predictors.base import BasePredictor, run_feedback_loop
from speechnlp.predictors.linear import LPCPredictor
from speechnlp.predictors.protocol import Regressor
from speechnlp.util.checks import (
    MAX_ORDER,
    Array,
    Signals,
    as_signal,
    as_signals,
    check_choice,
    check_rate,
)


class EmbeddingPredictor(BasePredictor):
    """x̂[t] = f(x[t − 1], x[t − 1 − lag], …) on normalised samples, with f in `_predict_rows`."""

    front_end_: FrontEnd
    baseline_: LPCPredictor | None  # the linear predictor that was fitted to the same signals

    def __init__(self, order: int, lag: int, normalisation: str | None) -> None:
        self.delays = get_embedding_delays(order, lag)
        self.order, self.lag, self.lead_in = int(order), int(lag), int(self.delays[-1])
        if normalisation is not None:
            check_choice("normalisation", normalisation, (*NORMALISATIONS, "running"))
        self.normalisation = normalisation
        self._fixed_options = {"order": self.order, "lag": self.lag}

    @property
    def context(self) -> int:
        return self.front_end_.context if self.is_fitted else self.lead_in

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
        self._require_fitted()
        return self.front_end_.predict(self._predict_rows, as_signal(samples))

    def _make_running_front_end(self, rate: int) -> FrontEnd:
        """Return a front end that normalises each row by the samples before its target."""
        window = max(round(RUNNING_WINDOW_SECONDS * rate), 2 * self.lead_in)
        return FrontEnd(self.delays, Normalisation(0, 1), window)

    def _fit_baseline(self, signals: list[Array], rate: int) -> None:
        """Fit covariance LPC with the same maximum delay, on the standardised `signals`."""
        baseline = LPCPredictor(order=min(self.lead_in, MAX_ORDER), method="covariance")
        self.baseline_ = baseline.fit([Normalisation.fit(x).apply(x) for x in signals], rate)

    def _predict_rows(self, X: Array) -> Array:
        """Return f for each row of the normalised design matrix `X` (n, order)."""
        raise NotImplementedError

    def _iterate(self, seed: Array, excitation: Array) -> Array:
        predict_last = partial(self.front_end_.predict, self._predict_rows, start=self.context)
        limit = 1e30 * (abs(self.front_end_.normalisation.scale) or 1)  # trees use float32
        return run_feedback_loop(predict_last, seed[-self.context :], excitation, limit)


class RegressorPredictor(EmbeddingPredictor):
    """Any scikit-learn regressor as a speech predictor.

    Parameters
    ----------
    regressor : estimator
        An unfitted regressor, which is cloned for each fit.
    order : int, default 12
        The number of past samples that form its input.
    lag : int, default 1
        The spacing of those samples.
    normalisation : {"standard", "minmax", "peak", "running"}, default "standard"
        Scale the training signals to unit variance, to [0, 1] or to unit peak, or standardise each
        row by the samples before its target.

    Raises
    ------
    InputError
        If `order`, `lag` or `normalisation` is invalid.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> sn.RegressorPredictor(Ridge(), order=4, lag=2).context
    7
    """

    def __init__(
        self,
        regressor: Regressor,
        *,
        order: int = 12,
        lag: int = 1,
        normalisation: str = "standard",
    ) -> None:
        super().__init__(order, lag, normalisation)
        self.regressor = regressor

    @property
    def n_parameters(self) -> int | None:
        return getattr(self.regressor_, "n_parameters_", None) if self.is_fitted else None

    def fit(self, signals: Signals, rate: int) -> Self:
        """Fit a clone of the regressor to the delay embedding of the training signals.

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
            If a signal is empty or not finite, or none is longer than the context.
        """
        training_signals, rate = as_signals(signals), check_rate(rate)
        if self.normalisation == "running":
            front_end = self._make_running_front_end(rate)
        else:
            normalisation = Normalisation.fit(training_signals, str(self.normalisation))
            front_end = FrontEnd(self.delays, normalisation)
        X, y, *_ = front_end.build_design_matrix(training_signals)
        self.regressor_: Regressor = clone(self.regressor).fit(X, y)
        self._fit_baseline(training_signals, rate)
        self.front_end_, self.rate_ = front_end, rate
        return self

    def _predict_rows(self, X: Array) -> Array:
        return np.ravel(self.regressor_.predict(X))
