"""The base class of the built-in predictors: options, fitted state and free runs."""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.util.checks import MAX_PEAK, MAX_SAMPLES, Array, InputError, as_signal, check_integer


@cache
def _get_keyword_defaults(cls: Any) -> dict[str, Any]:
    """Return each constructor keyword's default; with `**options`, those of the base class too."""
    if cls.__init__ is object.__init__:
        return {}
    _, *parameters = signature(cls.__init__).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}
    forwards_options = len(defaults) < len(parameters)
    return (_get_keyword_defaults(cls.__mro__[1]) if forwards_options else {}) | defaults


def run_feedback_loop(
    predict: Callable[[Array], Array], seed: Array, excitation: Array, limit: float = MAX_PEAK
) -> Array:
    """Return the free run y[t] = f(y[t − 1], …, y[t − len(seed)]) + excitation[t].

    `predict` gets `len(seed) + 1` samples, and the last element of its result is f. After the first
    output whose magnitude reaches `limit`, the remaining ones are NaN.
    """
    signal, context = np.concatenate([seed, excitation]), len(seed)
    for t in range(context, len(signal)):
        signal[t] += predict(signal[t - context : t + 1].copy())[-1]
        if not abs(signal[t]) < limit:  # `predict` may reject such input
            signal[t + 1 :] = np.nan
            break
    return signal[context:]


class BasePredictor:
    """Options and free runs of a built-in predictor.

    A subclass's constructor validates each keyword and stores it as an attribute of the same name.
    Its `fit` sets `rate_`, and its `_iterate` implements the free run.
    """

    rate_: int  # the sample rate of the last fit, in hertz
    pretrained = False  # true for a loaded model
    # Options from which the constructor derived other state, so that `fit` would ignore a change.
    _fixed_options: Mapping[str, object] = frozendict()

    def __setattr__(self, name: str, value: object) -> None:
        if name in self._fixed_options and value != self._fixed_options[name]:
            raise AttributeError(
                f"{name} cannot be changed after construction; use with_options({name}={value!r})"
            )
        super().__setattr__(name, value)

    @property
    def context(self) -> int:
        """The number of past samples that one prediction depends on."""
        raise NotImplementedError

    @property
    def is_fitted(self) -> bool:
        """Whether it has a model to predict with."""
        return hasattr(self, "rate_")

    @classmethod
    def get_keywords(cls) -> list[str]:
        """Return the constructor's keywords, with those that it forwards to its base class."""
        return list(_get_keyword_defaults(cls))  # type: ignore[arg-type]

    @property
    def options(self) -> dict[str, Any]:
        """The value of every constructor keyword."""
        return {name: getattr(self, name) for name in self.get_keywords()}

    def get_changed_options(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        defaults = _get_keyword_defaults(type(self))  # type: ignore[arg-type]
        return {
            name: value
            for name, value in self.options.items()
            if not np.array_equal(value, defaults[name])
        }

    def with_options(self, **changes: object) -> Self:
        """Return an unfitted predictor of the same class, with `changes` applied to its options."""
        return type(self)(**(self.get_changed_options() | changes))

    def iterate(
        self, seed: ArrayLike, n_samples: int, excitation: ArrayLike | None = None
    ) -> Array:
        """Run the predictor on its own output: y[t] = f(y[t − 1], y[t − 2], …) + excitation[t].

        Parameters
        ----------
        seed : array_like, shape (m,)
            The samples before the free run; m must be at least `context`.
        n_samples : int
            The number of samples to generate.
        excitation : array_like, shape (n_samples,), optional
            Added to each prediction before it is fed back, in the units of `seed`. Zero by default.

        Returns
        -------
        ndarray, shape (n_samples,)
            The samples that follow `seed`.

        Raises
        ------
        InputError
            If the predictor is not fitted, `seed` is too short, or `excitation` has another length.
        """
        self._require_fitted()
        seed = as_signal(seed, "seed")
        check_integer("n_samples", n_samples, 0, MAX_SAMPLES)
        if len(seed) < self.context:
            raise InputError(
                f"seed has {len(seed)} samples, but needs at least context={self.context}"
            )
        if excitation is None:
            return self._iterate(seed, np.zeros(n_samples))
        excitation = as_signal(excitation, "excitation", allow_empty=True)
        if len(excitation) != n_samples:
            raise InputError(
                f"excitation has {len(excitation)} samples, but must have n_samples={n_samples}"
            )
        return self._iterate(seed, excitation)

    def _iterate(self, seed: Array, excitation: Array) -> Array:
        """Return the free run of validated arguments."""
        raise NotImplementedError

    def _require_fitted(self) -> None:
        if not self.is_fitted:
            raise InputError("the predictor is not fitted; call fit(signals, rate) first")

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self.get_changed_options().items())
        return f"{type(self).__name__}({', '.join(options)})"
