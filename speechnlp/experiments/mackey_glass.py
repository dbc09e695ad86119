"""`speechnlp mackey-glass`: section 3.1 of Chui's thesis, beside its published figures."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from speechnlp.evaluation.measures import compute_nrms
from speechnlp.evaluation.result_rows import group_by
from speechnlp.plot.style import ORIGINAL_LABEL, get_colour
from speechnlp.rbf.estimators import LowDRBFRegressor
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.report.figures import legend, new_figure, title
from speechnlp.report.result import Result
from speechnlp.report.section import Attachment, Picture
from speechnlp.report.table_format import Table
from speechnlp.util.checks import Array, check_integer
from speechnlp.util.progress import track_progress

STEPS_PER_SAMPLE = 10
SPACING = 6  # between a row's inputs
FIRST_ROW = 400  # the start-up transient has died away by then
LENGTH = 13_000
N_LATER = 10
FREE_RUN_STARTS = np.arange(2000, 10_000, 40)
FREE_RUN_STEPS = 150
THRESHOLDS = (0.0001, 0.00015, 0.0002, 0.00025, 0.0003, 0.00035, 0.0004)
DECAYS = (10.0, 20.0, 30.0, 40.0, 50.0, 60.0)
DEFAULT, THESIS, MLP, CONVENTIONAL = "lowd", "lowd:trainer=lms", "MLP", "conventional RBF"
LINEAR = "linear"
# Chui's tables 3.1 and 3.2: τ, network, parameters, training NRMS and iterated steps.
PUBLISHED_RUNS = (
    (17, "LowD RBF", 768, 0.06, None),
    (17, "LowD RBF", 1083, 0.05, None),
    (17, "Gaussian bars", 750, 0.22, None),
    (17, "Gaussian bars", 1461, 0.19, None),
    (17, "Gaussian bars", 4500, 0.06, None),
    (17, "MLP", 171, 0.54, None),
    (17, "MLP", 601, 0.53, None),
    (17, "conventional RBF", 601, 0.30, None),
    (17, "conventional RBF", 1801, 0.03, None),
    (17, "conventional RBF", 3001, 0.02, None),
    (30, "LowD RBF", 952, 0.024, 550),
    (30, "tree-structured", 12720, 0.025, 600),
)
_PUBLISHED_COLUMNS = "tau", "network", "n_parameters", "training_nrms", "horizon"
_INTRO = (
    "The Mackey-Glass equation makes a chaotic series, which is the more complex the longer its"
    " delay τ is. Jones Chui's thesis of 1992 predicts it with LowD, a network of bell-shaped units"
    " (an RBF network). This page repeats that test, beside other networks and a linear fit."
)


def mackey_glass(tau: int, length: int) -> Array:
    """Integrate equation 3.1 from x = 0.8 by fourth-order Runge-Kutta; return x(0), x(1)..."""
    delay = check_integer("tau", tau) * STEPS_PER_SAMPLE
    step = 1 / STEPS_PER_SAMPLE
    values = [0.8]
    slopes: list[float] = []

    def slope(now: float, delayed: float) -> float:
        return 0.2 * delayed / (1 + delayed**10) - 0.1 * now

    for i in range((check_integer("length", length) - 1) * STEPS_PER_SAMPLE):
        x, past = values[i], i - delay
        first = middle = last = 0.8
        if past >= 0:
            first, last = values[past], values[past + 1]
            # Cubic Hermite interpolation keeps the method's order.
            middle = (first + last) / 2 + step * (slopes[past] - slopes[past + 1]) / 8
        k1 = slope(x, first)
        k2 = slope(x + step / 2 * k1, middle)
        k3 = slope(x + step / 2 * k2, middle)
        k4 = slope(x + step * k3, last)
        slopes.append(k1)
        values.append(x + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
    return np.array(values[::STEPS_PER_SAMPLE])


@dataclass(frozen=True)
class Task:
    """Predict x(t + ahead) from x(t), x(t − 6) and so on."""

    tau: int
    ahead: int
    n_inputs: int
    n_rows: int
    test_start: int  # of the thesis's test set
    thesis_options: dict[str, Any]
    max_parameters: int  # for the default trainer: half of the thesis's smaller network

    def rows(self, series: Array, start: int = FIRST_ROW) -> tuple[Array, Array]:
        times = np.arange(start, start + self.n_rows)
        return self.inputs(series, times), series[times + self.ahead]

    def inputs(self, series: Array, times: np.ndarray) -> Array:
        return series[times[:, None] - SPACING * np.arange(self.n_inputs)]

    def error(self, model: Any, series: Array, start: int = FIRST_ROW) -> float:
        """Return the NRMS on the stretch that begins at `start`."""
        rows, targets = self.rows(series, start)
        return compute_nrms(targets, targets - model.predict(rows))

    def later_error(self, model: Any, series: Array, trained_at: int = FIRST_ROW) -> float:
        """Return the median NRMS on ten stretches that follow the training stretch."""
        starts = trained_at + 100 + self.n_rows * np.arange(1, N_LATER + 1)
        return float(np.median([self.error(model, series, int(start)) for start in starts]))

    def thesis_network(self, seed: int, **changes: Any) -> LowDRBFRegressor:
        options: Any = {"input_range": (0, 1.4), "decay": 30.0} | self.thesis_options | changes
        return LowDRBFRegressor(trainer="lms", random_state=seed, **options)

    def default_network(self, seed: int, **changes: Any) -> LowDRBFRegressor:
        options: Any = {"max_parameters": self.max_parameters} | changes
        return LowDRBFRegressor(random_state=seed, **options)


_FAR = {"nodes_per_input": 4, "initial_threshold": 0.0002, "final_threshold": 0.000085}
_NEAR = {"nodes_per_input": 2, "initial_threshold": 0.00005, "final_threshold": 0.00003}
TAU_17 = Task(
    17, 85, n_inputs=4, n_rows=500, test_start=2000, thesis_options=_FAR, max_parameters=384
)
TAU_30 = Task(
    30, 6, n_inputs=6, n_rows=1000, test_start=4000, thesis_options=_NEAR, max_parameters=476
)


@dataclass(frozen=True, eq=False)
class Run:
    """One fitted network on one task."""

    tau: int
    network: str
    n_parameters: int
    training_nrms: float
    test_nrms: float
    later_nrms: float
    targets: Array  # of the test set
    prediction: Array
    history: dict[str, np.ndarray] | None
    iterated_nrms: Array | None  # after 6, 12, 18... steps, over many unseen starts
    swept: tuple[str, float] | None  # the option that this run varies, and its value

    @property
    def horizon(self) -> int | None:
        """For how many steps the iterated prediction keeps its NRMS below 1."""
        if self.iterated_nrms is None:
            return None
        return SPACING * int(np.append(self.iterated_nrms >= 1, True).argmax())

    def row(self) -> dict[str, Any]:
        """Return the figures, as plain values."""
        names = *_PUBLISHED_COLUMNS, "test_nrms", "later_nrms"
        swept = dict([self.swept] if self.swept else [])
        return {"source": "here"} | {name: getattr(self, name) for name in names} | swept


class ConventionalRBF:
    """Round units on every input: k-means centres, widths from their spacing, fitted weights."""

    def __init__(self, n_units: int, seed: int) -> None:
        self.clusters = KMeans(n_units, n_init=1, random_state=seed)

    def fit(self, rows: Array, targets: Array) -> Self:
        centers = self.clusters.fit(rows).cluster_centers_
        widths = 2 * np.sort(cdist(centers, centers), axis=1)[:, 1:11].mean(axis=1)
        sharpness = np.ones_like(centers) / widths[:, None]
        self.units = GaussianNetwork.from_units(centers, sharpness, 1, isotropic=True)
        self.weights = np.linalg.lstsq(self._basis(rows), targets, rcond=1e-6)[0]
        self.n_parameters_ = self.units.n_parameters + 1
        return self

    def predict(self, rows: Array) -> Array:
        return self._basis(rows) @ self.weights

    def _basis(self, rows: Array) -> Array:
        return np.column_stack([self.units.compute_activations(rows.T).T, np.ones(len(rows))])


def iterated_errors(model: Any, task: Task, series: Array) -> Array:
    """Feed the predictions back, and return the NRMS over all starts after each step."""
    rows, errors = task.inputs(series, FREE_RUN_STARTS), []
    for step in range(1, FREE_RUN_STEPS + 1):
        rows = np.column_stack([np.clip(model.predict(rows), -1e3, 1e3), rows[:, :-1]])
        errors.append(
            np.sqrt(np.mean((rows[:, 0] - series[FREE_RUN_STARTS + SPACING * step]) ** 2))
        )
    return np.array(errors) / series[FIRST_ROW:].std()


def measure(
    label: str, model: Any, task: Task, series: Array, swept: tuple[str, float] | None = None
) -> Run:
    """Fit `model` on the task's training rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the MLP stops at its iteration limit
        model.fit(*task.rows(series))
    rows, targets = task.rows(series, task.test_start)
    iterable = task.ahead == SPACING and not swept
    return Run(
        tau=task.tau,
        network=label,
        n_parameters=_size(label, model),
        training_nrms=task.error(model, series),
        test_nrms=task.error(model, series, task.test_start),
        later_nrms=task.later_error(model, series),
        targets=targets,
        prediction=model.predict(rows),
        history=getattr(model, "history_", None),
        iterated_nrms=iterated_errors(model, task, series) if iterable else None,
        swept=swept,
    )


def repeat_mackey_glass(*, seed: int = 0, quick: bool = False) -> Result:
    """Repeat the experiments of Chui's thesis on the Mackey-Glass series.

    Parameters
    ----------
    seed : int
    quick : bool
        Use small models and short runs, as a smoke test.

    Returns
    -------
    Result

    Examples
    --------
    >>> {row["source"] for row in sn.repeat_mackey_glass(quick=True).rows()} == {"here", "thesis"}
    True
    """
    series = {task.tau: mackey_glass(task.tau, LENGTH) for task in (TAU_17, TAU_30)}
    runs = [
        measure(label, model, task, series[task.tau], swept)
        for label, model, task, swept in track_progress(list(_plan(seed, quick)), "Mackey-Glass")
    ]
    published = [
        {"source": "thesis"} | dict(zip(_PUBLISHED_COLUMNS, row, strict=True))
        for row in PUBLISHED_RUNS
    ]
    main, swept = [run for run in runs if not run.swept], [run for run in runs if run.swept]
    lowd = [run for run in main if run.network in (THESIS, DEFAULT)]

    def attachments() -> Iterator[Attachment]:
        caption = (
            "An unseen stretch of each series with LowD's predictions, and their errors below."
        )
        yield Picture("predictions", caption, _predictions(lowd))
        caption = (
            "The error and the size of both LowD networks during training, in periods or rounds"
            " of its algorithm. A 2D node is a unit that reads two inputs."
        )
        yield Picture("growth", caption, _growth(lowd))
        caption = (
            "The error at τ = 30 when a LowD network is fed its own output, over 200 unseen"
            " starts. The horizon ends at the level line."
        )
        yield Picture("iterated", caption, _iterated(lowd))
        caption = (
            "The size and the error of the thesis's network, as two of its settings vary. The table"
            " of the sweeps explains them."
        )
        yield Picture("sweeps", caption, _sweeps(swept))

    rows = [run.row() for run in main] + published
    scores = "n_parameters", "training_nrms", "test_nrms", "later_nrms", "horizon"
    tables = [
        Table(
            [row for row in rows if row["tau"] == task.tau],
            ("network", "source", *scores),
            f"τ = {task.tau}, predicted {task.ahead} steps ahead.",
        )
        for task in (TAU_17, TAU_30)
    ]
    columns = "tau", "initial_threshold", "decay", *scores
    return Result(
        "mackey_glass",
        "Can the thesis's Mackey-Glass results be repeated?",
        _INTRO,
        _answer(main, quick),
        tables,
        [run.row() for run in runs] + published,
        attachments,
        [Table([run.row() for run in swept], columns, "The sweeps of the thesis's network")],
        facts={"settings": {"seed": seed, "quick": quick}},
        method=[
            "The series is dx/dt = 0.2·x(t − τ) / (1 + x(t − τ)¹⁰) − 0.1·x(t), integrated from"
            " x = 0.8 by fourth-order Runge-Kutta with a step of 0.1.",
            *(
                f"At τ = {task.tau}, a model reads {task.n_inputs} values, {SPACING} steps apart,"
                f" and is trained on {task.n_rows} points."
                for task in (TAU_17, TAU_30)
            ),
        ],
    )


def _plan(seed: int, quick: bool) -> Iterator[tuple[str, Any, Task, tuple[str, float] | None]]:
    short: dict[str, Any] = {"max_periods": 20} if quick else {}
    small: dict[str, Any] = {"max_parameters": 60} if quick else {}
    stride = 5 if quick else 1
    for task in (TAU_17, TAU_30):
        yield THESIS, task.thesis_network(seed, **short), task, None
        yield DEFAULT, task.default_network(seed, **small), task, None
        yield LINEAR, LinearRegression(), task, None
        for layers in ((10, 10), (100,))[::stride]:
            limit = 20 if quick else 2000
            mlp = MLPRegressor(
                hidden_layer_sizes=layers, activation="tanh", solver="lbfgs", tol=1e-9,
                max_iter=limit, random_state=seed,
            )  # fmt: skip
            yield MLP, make_pipeline(StandardScaler(), mlp), task, None
        for units in (100, 300, 500)[::stride]:
            yield CONVENTIONAL, ConventionalRBF(units, seed), task, None
    for value in THRESHOLDS[::stride]:
        model = TAU_17.thesis_network(seed, initial_threshold=value, final_threshold=7e-5, **short)
        yield THESIS, model, TAU_17, ("initial_threshold", value)
    for value in DECAYS[::stride]:
        yield THESIS, TAU_30.thesis_network(seed, decay=value, **short), TAU_30, ("decay", value)


def _size(label: str, model: Any) -> int:
    if label == MLP:
        return sum(array.size for array in model[-1].coefs_ + model[-1].intercepts_)
    return model.coef_.size + 1 if label == LINEAR else model.n_parameters_


def _answer(runs: Sequence[Run], quick: bool) -> list[str]:
    """Say how the thesis's figure repeats, and who wins on unseen stretches."""
    thesis = next(run for run in runs if (run.network, run.tau) == (THESIS, TAU_17.tau))
    published = min(row[3] for row in PUBLISHED_RUNS if row[:2] == (TAU_17.tau, "LowD RBF"))
    far, near = (min(group, key=lambda run: run.later_nrms) for group in _by_tau(runs))
    return [
        f"At τ = {thesis.tau}, the thesis's algorithm has a training error (NRMS) of"
        f" {thesis.training_nrms:.2g} here, and of {published} in the thesis.",
        f"On unseen stretches, {far.network} has the least error at τ = {far.tau}"
        f" ({far.later_nrms:.3f}), and {near.network} at τ = {near.tau} ({near.later_nrms:.3f}).",
        "This quick run has small models, so do not quote it."
        if quick
        else "These figures come from one seed, and the thesis reports training errors only.",
    ]


def _by_tau(runs: Sequence[Run]) -> list[list[Run]]:
    return list(group_by(runs, lambda run: run.tau).values())


def _style(label: str) -> dict[str, Any]:
    dashes = ":" if label == THESIS else "-"
    return {"color": get_colour(label), "label": label, "linestyle": dashes, "linewidth": 1.1}


def _predictions(runs: Sequence[Run]) -> Any:
    figure, axes = new_figure(2, 2, height=4.2, sharex="col")
    for (series, errors), group in zip(axes.T, _by_tau(runs), strict=True):
        series.plot(group[0].targets, **_style(ORIGINAL_LABEL) | {"linewidth": 2.5})
        for run in group:
            series.plot(run.prediction, **_style(run.network))
            errors.plot(run.targets - run.prediction, **_style(run.network))
        title(series, f"τ = {group[0].tau}")
        errors.set_xlabel("Time (steps)")
    axes[0, 0].set_ylabel("x")
    axes[1, 0].set_ylabel("Error")
    legend(figure)
    return figure


def _growth(runs: Sequence[Run]) -> Any:
    figure, axes = new_figure(2, len(runs), height=4.2, sharex="col", sharey="row")
    for (errors, sizes), run in zip(axes.T, runs, strict=True):
        history = run.history or {}
        errors.semilogy(history["error"], **_style(run.network))
        counts = {name[6:].upper(): history[name] for name in history if name.startswith("units_")}
        shades = [str(0.85 * 0.68**dimension) for dimension in range(len(counts))]
        steps, labels = range(len(history["error"])), [f"{name} nodes" for name in counts]
        sizes.stackplot(steps, *counts.values(), labels=labels, colors=shades)
        sizes.set_xlabel("Period" if run.network == THESIS else "Round")
        title(errors, f"τ = {run.tau}")
    axes[0, 0].set_ylabel("Training NRMS")
    axes[1, 0].set_ylabel("Nodes (count)")
    legend(figure)
    return figure


def _iterated(runs: Sequence[Run]) -> Any:
    figure, ((panel,),) = new_figure()
    for run in runs:
        if run.iterated_nrms is not None:
            steps = SPACING * np.arange(1, len(run.iterated_nrms) + 1)
            panel.plot(steps, run.iterated_nrms, **_style(run.network))
    panel.axhline(1, color=get_colour(ORIGINAL_LABEL), linestyle=":")
    panel.set(xlabel="Steps ahead", ylabel="NRMS", ylim=(0, 2))
    legend(figure)
    return figure


def _sweeps(runs: Sequence[Run]) -> Any:
    figure, axes = new_figure(2, 2, height=4.2, sharex="col")
    for (sizes, errors), group in zip(axes.T, _by_tau(runs), strict=True):
        options, values = zip(*(run.swept for run in group if run.swept), strict=True)
        style = {"color": get_colour(THESIS), "marker": "."}
        sizes.plot(values, [run.n_parameters for run in group], **style)
        errors.plot(values, [run.training_nrms for run in group], label="training", **style)
        errors.plot(values, [run.test_nrms for run in group], label="test", linestyle=":", **style)
        errors.set(xlabel=options[0], ylim=(0, 1.1 * errors.get_ylim()[1]))
        errors.locator_params(axis="x", nbins=4)
        title(sizes, f"τ = {group[0].tau}")
    axes[0, 0].set_ylabel("Parameters (count)")
    axes[1, 0].set_ylabel("NRMS")
    legend(figure)
    return figure
