"""Predictors that adapt at every sample.

The coefficients and statistics from `fit` persist; the past samples do not. Every call starts a
new signal from the fitted state, and leaves that state unchanged.
"""

from collections.abc import Mapping
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.adaptive.online import config
from speechnlp.adaptive.online.ablation import AblationState, init_ablation_state
from speechnlp.adaptive.online.config import OnlineConfig
from speechnlp.adaptive.online.correction_network import WEIGHT_NAMES, Weights
from speechnlp.adaptive.online.pipeline import OnlineState, init_online_state
from speechnlp.adaptive.rls import (
    DEFAULT_HEADROOM,
    DEFAULT_ORDER,
    DEFAULT_RESET_THRESHOLD,
    RLSState,
    init_rls_state,
)
from speechnlp.adaptive.sequential_rbf import SequentialRBFState
from speechnlp.predictors.base import BasePredictor
from speechnlp.predictors.streams import CompiledStream
from speechnlp.util.checks import (
    MAX_ORDER,
    Array,
    InputError,
    Signals,
    as_signal,
    as_signals,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_rate,
)

AdaptiveState = RLSState | OnlineState | AblationState | SequentialRBFState


class AdaptivePredictor(BasePredictor):
    """Base class of the predictors whose state a compiled kernel updates sample by sample."""

    adaptive = True
    persistent_state_: dict[str, np.ndarray]
    peak_: float  # of the training signals; it limits a free run

    def _init_state(self, rate: int) -> AdaptiveState:
        """Return the kernel state before the first sample."""
        raise NotImplementedError

    def _configure(self, rate: int, state: Mapping[str, ArrayLike] | None) -> None:
        """Set the hyperparameters that are not options: from a saved `state`, or the defaults."""

    def _restore_state(self, rate: int, arrays: Mapping[str, np.ndarray]) -> AdaptiveState:
        """Return a new kernel state that holds copies of the persistent `arrays`."""
        state = self._init_state(rate)
        for name, array in arrays.items():
            state.get_persistent_state()[name][...] = array
        return state

    def fit(self, signals: Signals, rate: int) -> Self:
        """Adapt to the signals in order, from a cold start.

        Parameters
        ----------
        signals : array_like or list of array_like
            One or more mono signals. Digital silence causes no adaptation, so fitting on zeros
            only sets the rate.
        rate : int
            Sample rate in Hz.

        Returns
        -------
        Self
            The fitted predictor.

        Raises
        ------
        InputError
            If a signal is empty, not 1-D or not finite, or if `rate` is out of range.
        """
        rate = check_rate(rate)
        self._configure(rate, None)
        arrays: dict[str, np.ndarray] = {}
        peak = 0.0
        for signal in as_signals(signals):
            state = self._restore_state(rate, arrays)
            stream = CompiledStream(state, peak)
            stream.predict(signal)
            arrays, peak = state.get_persistent_state(), stream.peak
        self.rate_, self.persistent_state_, self.peak_ = rate, arrays, peak
        return self

    def stream(self) -> CompiledStream:
        """Start a new signal from the fitted state.

        Returns
        -------
        Stream
            Accepts the signal in chunks of any size, and adapts a copy of the fitted state.

        Raises
        ------
        InputError
            If the predictor is not fitted.
        """
        self._require_fitted()
        return CompiledStream(self._restore_state(self.rate_, self.persistent_state_), self.peak_)

    def predict(self, samples: ArrayLike) -> Array:
        """Predict each sample from the preceding ones, adapting a copy of the fitted state.

        Parameters
        ----------
        samples : array_like, shape (n,)
            A mono signal at the fitted rate.

        Returns
        -------
        ndarray, shape (n,)
            The a priori prediction of each sample.

        Raises
        ------
        InputError
            If the predictor is not fitted, or if `samples` is empty, not 1-D or not finite.
        """
        return self.stream().predict(as_signal(samples))

    def _iterate(self, seed: Array, excitation: Array) -> Array:
        stream = self.stream()
        stream.predict(seed)
        return stream.iterate(excitation)

    def get_state(self) -> dict[str, np.ndarray]:
        """Return a copy of the fitted state.

        Returns
        -------
        dict of str to ndarray
            `rate`, `peak` and the adapted arrays, under the keys of a saved model.

        Raises
        ------
        InputError
            If the predictor is not fitted.
        """
        self._require_fitted()
        scalars = {"rate": np.array(self.rate_), "peak": np.array(self.peak_)}
        return scalars | {name: array.copy() for name, array in self.persistent_state_.items()}

    def set_state(self, state: Mapping[str, ArrayLike]) -> Self:
        """Restore a fitted state.

        Parameters
        ----------
        state : mapping of str to array_like
            The result of `get_state` of a predictor with the same options.

        Returns
        -------
        Self
            The fitted predictor.

        Raises
        ------
        InputError
            If an array is missing, or has the wrong shape, dtype or range.
        """
        saved_rate = _get_finite_array(state, "rate")
        if saved_rate.shape != ():
            raise InputError(f"state['rate'] must be a scalar, not of shape {saved_rate.shape}")
        rate = check_rate(saved_rate.item())
        self._configure(rate, state)
        arrays = self._init_state(rate).get_persistent_state() | {"peak": np.zeros(())}
        for name, array in arrays.items():
            saved = _get_finite_array(state, name)
            if (saved.shape, saved.dtype) != (array.shape, array.dtype):
                raise InputError(
                    f"state[{name!r}] must be {array.dtype} of shape {array.shape} for these"
                    f" options, not {saved.dtype} of shape {saved.shape}"
                )
            is_signed = name.endswith(("factor", "factors"))
            if not is_signed and saved.min() < 0:
                raise InputError(f"state[{name!r}] must be non-negative, but holds {saved.min():g}")
            array[...] = saved
        self.rate_, self.peak_, self.persistent_state_ = rate, float(arrays.pop("peak")), arrays
        return self


class RLSPredictor(AdaptivePredictor):
    """Linear prediction by exponentially weighted recursive least squares (QR-RLS).

    At every sample, the coefficients minimise Σ λᵏ·e[t − k]², where λ is `forgetting`. While that
    problem is ill-conditioned, the prediction uses a lower order, which rises by one every three
    samples.

    Parameters
    ----------
    order : int, default 40
        Number of past samples in a prediction, from 1 to 512.
    forgetting : float, optional
        Forgetting factor λ per sample, in (0, 1]. The default is 1 − 1/N, for a memory of
        N = 64 + 2·order samples.
    headroom : float, default 1.3
        Maximum ratio of a prediction to the recent peak of the signal; at least 1.
    shock : float, default 1.0
        Threshold for resetting the order to 1, as at an onset or a click; above 0. The order is
        reset when e² > shock · (E + (peak / 2)²), where E is the exponentially weighted energy of
        the earlier errors. It is also reset when e² > 10⁵·E.
    remove_offset : bool, default True
        Whether to subtract a running mean with a time constant of 300 ms before predicting.

    Raises
    ------
    InputError
        If an option is outside its range.

    References
    ----------
    .. [1] S. Haykin, *Adaptive Filter Theory*.
    .. [2] W. M. Gentleman, "Least squares computations by Givens transformations without square
       roots".

    Examples
    --------
    >>> tone = np.sin(0.3 * np.arange(800))
    >>> error = tone - sn.RLSPredictor().fit(np.zeros(1), 8000).predict(tone)
    >>> bool(error[400:].std() < 1e-3)
    True
    """

    linear = True

    def __init__(
        self,
        *,
        order: int = DEFAULT_ORDER,
        forgetting: float | None = None,
        headroom: float = DEFAULT_HEADROOM,
        shock: float = DEFAULT_RESET_THRESHOLD,
        remove_offset: bool = True,
    ) -> None:
        self.order = check_integer("order", order, 1, MAX_ORDER)
        if forgetting is not None:
            forgetting = check_number("forgetting", forgetting, 0, 1, exclude_low=True)
        self.forgetting = forgetting
        self.headroom = check_number("headroom", headroom, 1)
        self.shock = check_number("shock", shock, 0, exclude_low=True)
        self.remove_offset = check_flag("remove_offset", remove_offset)

    @property
    def context(self) -> int:
        """The number of past samples in a prediction, `order`."""
        return self.order

    @property
    def n_parameters(self) -> int:
        """The number of coefficients, `order`."""
        return self.order

    def _init_state(self, rate: int) -> RLSState:
        options = self.forgetting, self.headroom, self.shock, self.remove_offset
        return init_rls_state(rate, self.order, *options)


class OnlinePredictor(AdaptivePredictor):
    """A cascade of kernel regression, RLS ensembles and a pretrained RBF network.

    Kernel regression over fractional pitch lags estimates the coming waveform. RLS ensembles
    predict from that estimate and from the past samples, and a further ensemble combines them.
    The network corrects the result, which is then mixed with that of a low-order fallback RLS
    filter. Of the built-in predictors, this one has the highest prediction gain on speech.

    Parameters
    ----------
    effort : {"normal", "best"}, default "normal"
        `"best"` adds higher orders, longer lags and a larger network, and is slower.
    stages : {"all", "memory", "pitch", "short-term"}, default "all"
        `"memory"` omits the network. `"pitch"` also replaces the kernel regression with linear
        long-term predictors, and `"short-term"` keeps only short-term linear prediction.

    Raises
    ------
    InputError
        If `effort` or `stages` is not one of its choices.

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("one.wav"), rate=8000)
    >>> online, rls = (sn.evaluate(name, samples, rate) for name in (sn.OnlinePredictor(), "rls"))
    >>> online.gain_db > rls.gain_db
    True
    """

    config_: OnlineConfig
    weights_: Weights | None  # of the correction network
    runs_ablations = False  # whether its streams also run the ablations of that network

    def __init__(self, *, effort: str = "normal", stages: str = "all") -> None:
        self.effort = check_choice("effort", effort, config.CONFIGS)
        self.stages = check_choice("stages", stages, config.STAGES)

    @property
    def context(self) -> int:
        """The number of samples in 24 ms at the fitted rate, or at 8 kHz before `fit`."""
        return ceil(config.PITCH_MAX_LAG_MS * (self.rate_ if self.is_fitted else 8000) / 1000)

    @property
    def n_parameters(self) -> int:
        """The number of RLS coefficients, stored samples and weights; at 8 kHz before `fit`."""
        fitted = self if self.is_fitted else self.with_options().fit(np.zeros(1), 8000)
        return fitted._init_state(fitted.rate_).n_parameters()

    def make_ablation_variants(self) -> list[Self]:
        """Return the predictors that split the prediction gain by stage.

        Returns
        -------
        list of OnlinePredictor
            Unfitted predictors with `stages` of "all", "short-term" and "pitch". The list is
            empty unless this predictor has `stages="all"`.
        """
        if self.stages != "all":
            return []
        variants = [self.with_options(stages=stages) for stages in ("all", "short-term", "pitch")]
        for variant in variants:  # all three, so that one kernel is compiled; no prediction changes
            variant.runs_ablations = True
        return variants

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the fitted state, the configuration and the network's weights.

        Returns
        -------
        dict of str to ndarray
            `rate`, `peak`, the adapted arrays, `design`, `design_options` and any `stage_*`
            weights, as in a saved model.

        Raises
        ------
        InputError
            If the predictor is not fitted.
        """
        state = super().get_state() | config.config_to_arrays(self.config_)
        return state | {f"stage_{name}": array for name, array in (self.weights_ or {}).items()}

    def _configure(self, rate: int, state: Mapping[str, ArrayLike] | None) -> None:
        if state is None:
            self.config_ = config.select_config(self.effort, self.stages)
            self.weights_ = config.load_pretrained_weights(self.effort, self.stages, rate)
            return
        weights = None
        if any(f"stage_{name}" in state for name in WEIGHT_NAMES):
            weights = {name: _get_finite_array(state, f"stage_{name}") for name in WEIGHT_NAMES}
        experts, options = (_get_finite_array(state, key) for key in ("design", "design_options"))
        self.config_, self.weights_ = config.arrays_to_config(experts, options), weights

    def _init_state(self, rate: int) -> AdaptiveState:
        state = init_online_state(rate, self.config_, self.weights_)
        return init_ablation_state(state, rate) if self.runs_ablations else state


def _get_finite_array(state: Mapping[str, ArrayLike], key: str) -> np.ndarray:
    """Return `state[key]` as an array; raise `InputError` unless it exists and is finite."""
    if key not in state:
        raise InputError(f"state lacks the required array {key!r}")
    array = np.asarray(state[key])
    if array.dtype.kind not in "biuf":
        raise InputError(f"state[{key!r}] must hold real numbers, not {array.dtype}")
    if not np.isfinite(array).all():
        raise InputError(f"state[{key!r}] must be finite, but holds NaN or an infinite value")
    return array
