"""The interface between predictors and the rest of the package.

A *frame-based* predictor estimates a model in `fit` and applies it in `predict`. An *adaptive*
predictor updates its model at every sample. `causal.FrameStream` runs the first kind as a stream,
so sample-by-sample code depends only on streams. Either kind may be `pretrained`, and is then
never fitted.

Besides the four members of `Predictor`, a class may declare the attributes of `adapter.Traits` and
these methods:

iterate(seed, n_samples, excitation=None)
    Return the free run that follows `seed`, with `excitation[t]` added to each output before it is
    fed back. The default, in `causal.run_free`, calls `predict` for every sample.
refit(signal, rate)
    Fit each frame after the first, with a warm start from the previous model. The default is `fit`.
stream()
    Return an object with `predict(chunk)`, and optionally `peek()`, that starts from the fitted
    state of an adaptive predictor. The default reprocesses all earlier samples for every chunk.
"""

from typing import Protocol, Self, runtime_checkable

from numpy.typing import ArrayLike

from speechnlp.util.checks import Array, Signals

REQUIRED_MEMBERS = "context", "n_parameters", "fit", "predict"


@runtime_checkable
class Predictor(Protocol):
    """A one-step-ahead predictor, x̂[t] = f(x[t − 1], …, x[t − context]).

    Any class with these four members satisfies the protocol; it need not inherit from it.

    Examples
    --------
    >>> isinstance(sn.make_predictor("lpc"), sn.Predictor)
    True
    """

    @property
    def context(self) -> int:
        """The receptive field: the number of past samples that one prediction depends on."""

    @property
    def n_parameters(self) -> int | None:
        """The parameter count of one fitted model, or None if it is unknown."""

    def fit(self, signals: Signals, rate: int) -> Self:
        """Estimate one model from the training signals.

        Parameters
        ----------
        signals : array_like or list of array_like
            One signal of shape (n,), or several. No training example spans two signals.
        rate : int
            The sample rate in hertz.

        Returns
        -------
        self
        """

    def predict(self, samples: ArrayLike) -> Array:
        """Predict each sample one step ahead.

        Parameters
        ----------
        samples : array_like, shape (n,)
            The signal, in the units of the training signals.

        Returns
        -------
        ndarray, shape (n,)
            Element t depends only on the model and on `samples[:t]`.
        """


class Regressor(Protocol):
    """The members of a scikit-learn regressor that `RegressorPredictor` uses."""

    def get_params(self, deep: bool = True) -> dict[str, object]: ...

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self: ...

    def predict(self, X: ArrayLike) -> ArrayLike: ...


# The type of every public `predictor` parameter. A string is a specification such as "lpc:order=8".
type PredictorLike = Predictor | Regressor | str
