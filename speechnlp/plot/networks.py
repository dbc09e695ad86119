"""Plots of a fitted network: its RBF centres, its size during training and its prediction map."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from speechnlp.frontend.framing import frame
from speechnlp.plot.style import FOREGROUND_COLOUR, get_axes
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.protocol import Predictor
from speechnlp.util.checks import InputError

MAX_PLOTTED_UNITS = 12
GRID_SIZE = 41  # points per axis of `learned_map`
MAX_TRAJECTORY_SAMPLES = 4000  # a longer trajectory would hide the contours


def units(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the centres of the 12 RBF units of largest absolute output weight.

    Each centre is a line over the inputs that its unit uses, styled by the sign of the weight.
    For a predictor, input k is the kth most recent sample, so a centre is a time-reversed segment
    of normalised waveform.

    Parameters
    ----------
    model : LowDPredictor, DynamicPredictor, LowDRBFRegressor or DynamicRBFRegressor
        A fitted model, with any trainer except "sequential".
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `model` is not such a model.

    Examples
    --------
    >>> model = sn.make_predictor("lowd").fit(np.sin(0.3 * np.arange(400)) ** 3, 8000)
    >>> sn.plot.units(model).get_ylabel()
    'Centre'
    """
    _check_fitted_network(model)
    ax, network = get_axes(ax), model.network_
    weights, used_labels = network.weights[:, 0], set()
    for unit in np.argsort(-np.abs(weights))[:MAX_PLOTTED_UNITS]:
        inputs, is_positive = np.flatnonzero(network.input_mask[unit]), weights[unit] > 0
        label = f"{'raises' if is_positive else 'lowers'} the output"
        ax.plot(
            inputs + 1,
            network.centers[unit, inputs],
            "o-" if is_positive else "s--",
            markersize=3.5,
            color="#D55E00" if is_positive else "#0072B2",
            linewidth=1,
            alpha=0.75,
            label=None if label in used_labels else label,
        )
        used_labels.add(label)
    ax.set(xlabel="Input (1 is the latest sample)", ylabel="Centre")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if used_labels:
        ax.legend(fontsize="small")
    return ax


def growth(model: Any, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot the number of RBF units after each training step.

    Parameters
    ----------
    model : LowDPredictor, DynamicPredictor, LowDRBFRegressor or DynamicRBFRegressor
        A fitted model, with any trainer except "sequential".
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.
    **style
        Line properties for `ax.plot`, such as `color` and `label`. Markers are drawn only for at
        most 40 steps.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `model` is not such a model.

    Examples
    --------
    >>> model = sn.make_predictor("lowd:trainer=lms").fit(np.sin(0.3 * np.arange(400)), 8000)
    >>> int(sn.plot.growth(model).lines[-1].get_ydata()[0])
    24
    """
    _check_fitted_network(model)
    ax, counts = get_axes(ax), model.history_["units"]
    style = {"color": FOREGROUND_COLOUR, "marker": "o", "markersize": 4, **style}
    style.setdefault("drawstyle", "steps-post")
    if len(counts) > 40:
        style["marker"] = ""
    ax.plot(np.arange(1, len(counts) + 1), counts, **style)
    ax.set(xlabel="Training step", ylabel="Gaussian units")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return ax


def learned_map(model: Predictor, samples: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot the prediction as contours over the first two principal components of the context.

    The projected trajectory of the signal is drawn on top. For a long signal, that is the 4000
    consecutive samples of largest energy in the plane. A linear predictor has straight contours.

    Parameters
    ----------
    model : Predictor
        A fitted predictor that is not adaptive, with a context of at least 2 samples.
    samples : array_like
        The mono signal, whose context vectors define the principal components.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. A colour bar is added to their figure.

    Raises
    ------
    InputError
        If `model` is adaptive or has a context below 2, or if `samples` is not a finite mono
        signal of at least `model.context` samples.

    Examples
    --------
    >>> tone = np.sin(0.3 * np.arange(400)) ** 3
    >>> sn.plot.learned_map(sn.make_predictor("lowd").fit(tone, 8000), tone).get_xlabel()
    'First component of the past'
    """
    if get_traits(model).adaptive:
        raise InputError(f"model must be non-adaptive, but {type(model).__name__} is adaptive")
    if model.context < 2:
        raise InputError(f"model.context must be at least 2, not {model.context}")
    ax, contexts = get_axes(ax), frame(samples, frame_length=model.context, hop_length=1)
    mean = contexts.mean(axis=0)
    # In batches, so that the centred copies of the overlapping contexts stay small.
    batches = np.array_split(contexts, 1 + len(contexts) // MAX_TRAJECTORY_SAMPLES)
    scatter = np.zeros((model.context, model.context))
    for batch in batches:
        scatter += (batch - mean).T @ (batch - mean)
    components = np.linalg.svd(scatter)[2][:2]
    trajectory = np.concatenate([(batch - mean) @ components.T for batch in batches])
    grid = np.meshgrid(
        *(np.linspace(-1.2, 1.2, GRID_SIZE) * extent for extent in np.abs(trajectory).max(axis=0))
    )
    grid_contexts = mean + np.column_stack([values.ravel() for values in grid]) @ components
    # Predict all in one call: concatenate the contexts, each followed by a dummy target sample.
    grid_signal = np.pad(grid_contexts, ((0, 0), (0, 1))).ravel()
    predictions = model.predict(grid_signal)[model.context :: model.context + 1]
    surface = predictions.reshape(GRID_SIZE, GRID_SIZE)
    contours = ax.contourf(*grid, surface, levels=14, cmap="cividis")
    cumulative_energy = np.cumsum(np.append(0, np.sum(trajectory**2, axis=1)))
    length = min(MAX_TRAJECTORY_SAMPLES, len(trajectory))
    start = np.argmax(cumulative_energy[length:] - cumulative_energy[:-length])
    ax.plot(*trajectory[start : start + length].T, color="white", linewidth=0.7)
    ax.figure.colorbar(contours, ax=ax, label="Prediction")
    ax.grid(False)
    ax.set(xlabel="First component of the past", ylabel="Second component")
    return ax


def _check_fitted_network(model: object) -> None:
    if not hasattr(model, "network_"):
        raise InputError(
            f"model must be a fitted RBF network whose trainer is not sequential; got {model!r}"
        )
