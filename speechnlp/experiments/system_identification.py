"""`speechnlp system-identification`: section 5 of Arisariyawong and Charoenseang's paper.

A dynamic network finds a sum of Gaussians, first a static one and then one that changes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from speechnlp.evaluation.result_rows import Row
from speechnlp.plot.style import ORIGINAL_LABEL, get_colour
from speechnlp.rbf.estimators import DynamicRBFRegressor
from speechnlp.report.figures import legend, new_figure, title
from speechnlp.report.result import Result
from speechnlp.report.section import Attachment, Picture
from speechnlp.report.sentences import listing
from speechnlp.report.table_format import Table
from speechnlp.util.checks import Array
from speechnlp.util.progress import track_progress

INPUTS = np.linspace(0, 1, 121)[:, None]
# Each Gaussian's centre and σ², by rising centre; all have height 1.
STATIC = ((0.3, 0.01), (0.5, 0.02), (0.7, 0.01))
CHANGED = ((0.1, 0.01), *STATIC, (0.9, 0.02))
PHASES = ((STATIC, 190), (CHANGED, 210), (STATIC, 200))  # and their epochs
SSE_GOAL = 0.005
VARIANTS = (("gd", True), ("gd", False), ("lm", True), ("lm", False))  # trainer, prune
# Arisariyawong and Charoenseang's table 1: each unit's centre and σ².
PUBLISHED_UNITS = {
    "published, pruning": ((0.2944, 0.0089), (0.5030, 0.0346), (0.7066, 0.0086)),
    "published, no pruning": ((0.3098, 0.0115), (0.5020, 0.0128), (0.6919, 0.0110)),
}
_INTRO = (
    "Arisariyawong and Charoenseang's dynamic RBF network adds bell-shaped units as it learns, and"
    " prunes those that it no longer needs. This page repeats their test on a system that is a"
    " sum of 3, then 5, then 3 such bells. Rows with trainer=gd use their trainer, and the others"
    " ours."
)
_LEAST_SSE = 1e-12  # where the logarithmic axis ends

Gaussians = tuple[tuple[float, float], ...]


@dataclass(frozen=True, eq=False)
class Identification:
    """The final units, by rising centre, and the course of the training."""

    label: str
    style: dict[str, Any]  # of its lines
    centers: Array
    variances: Array  # σ²
    weights: Array
    fitted: Array  # the output on INPUTS
    units: np.ndarray  # by epoch
    sse: Array  # by epoch
    phase_ends: tuple[int, ...]  # the epochs after which the system changes or the run ends


def system(gaussians: Gaussians) -> Array:
    """Equations 15 and 16, on INPUTS."""
    centers, variances = np.transpose(gaussians)
    return np.exp(-((INPUTS - centers) ** 2) / variances).sum(axis=1)


def identify_static(trainer: str, prune: bool, seed: int) -> Identification:
    targets = system(STATIC)
    model = DynamicRBFRegressor(
        trainer=trainer, prune=prune, random_state=seed, **_goal(trainer, targets)
    ).fit(INPUTS, targets)
    sse = model.history_["error"] ** 2 * _energy(targets)
    return _describe(model, sse, (len(sse),))


def identify_changing(trainer: str, prune: bool, seed: int, speed: int = 1) -> Identification:
    """Call `partial_fit` once an epoch; `speed` divides the length of each phase."""
    model = DynamicRBFRegressor(trainer=trainer, prune=prune, random_state=seed)
    sse, ends = [], []
    for gaussians, epochs in PHASES:
        targets = system(gaussians)
        model.set_params(**_goal(trainer, targets))
        for _ in range(epochs // speed):
            errors = targets - model.partial_fit(INPUTS, targets).predict(INPUTS)
            sse.append(errors @ errors)
        ends.append(len(sse))
    return _describe(model, np.array(sse), tuple(ends))


def repeat_system_identification(*, seed: int = 0, quick: bool = False) -> Result:
    """Repeat Arisariyawong and Charoenseang's experiments on sums of Gaussians.

    Parameters
    ----------
    seed : int
    quick : bool
        Make the phases 20 times shorter, as a smoke test.

    Returns
    -------
    Result

    Examples
    --------
    >>> rows = sn.repeat_system_identification(quick=True).rows()
    >>> [row["units"] for row in rows if row["network"] == "dynamic" and "units" in row]
    [3, 5, 3]
    """
    static, changing = [], []
    for trainer, prune in track_progress(VARIANTS, "System identification"):
        static.append(identify_static(trainer, prune, seed))
        changing.append(identify_changing(trainer, prune, seed, 20 if quick else 1))
    found = {each.label: tuple(zip(each.centers, each.variances, strict=True)) for each in static}
    units: list[Row] = [
        {"system": "static", "network": label, "centre": float(centre), "variance": float(variance)}
        for label, gaussians in ({"true": STATIC} | PUBLISHED_UNITS | found).items()
        for centre, variance in gaussians
    ]
    phases: list[Row] = [
        {"system": "changing", "network": each.label, "epoch": end}
        | {"units": int(each.units[end - 1]), "squared_error": float(each.sse[end - 1])}
        for each in changing
        for end in each.phase_ends
    ]
    theirs, theirs_unpruned, ours, ours_unpruned = (
        listing([str(each.units[end - 1]) for end in each.phase_ends]) for each in changing
    )
    answer = [
        f"With pruning, our trainer has {ours} units in turn, and the paper's has {theirs}.",
        f"Without pruning, ours has {ours_unpruned} units, and the paper's has {theirs_unpruned}.",
        "This quick run has short phases, so do not quote it."
        if quick
        else "These counts come from one seed, and other seeds can give others.",
    ]

    def attachments() -> Iterator[Attachment]:
        caption = "The static function (grey), each network's fit, and its single units (dotted)."
        yield Picture("static_units", caption, _units(static))
        caption = (
            "Size and error while learning the static function. The level line is the paper's goal."
        )
        yield Picture("static", caption, _course(static, "Epoch (gd) or round"))
        caption = (
            "The same for the changing system, whose errors are drawn down to 10⁻¹². It has two"
            " more bells between the vertical lines."
        )
        yield Picture("changing", caption, _course(changing, "Epoch"))

    return Result(
        "system_identification",
        "Does a dynamic network find the right number of units?",
        _INTRO,
        answer,
        [Table(phases, list(phases[0])[1:], "The changing system at the end of each phase.")],
        units + phases,
        attachments,
        [Table(units, list(units[0])[1:], "The units of the static function; variance is σ²")],
        facts={"settings": {"seed": seed, "quick": quick}},
        method=[
            f"Each function is a sum of Gaussians exp(−(x − centre)² / σ²), at {len(INPUTS)} points"
            " from 0 to 1. The static one has three. The changing one gains two more for its second"
            " phase, while one network trains on through all three phases."
        ],
    )


def _energy(targets: Array) -> float:
    return float(targets.var() * len(targets))


def _goal(trainer: str, targets: Array) -> dict[str, float]:
    """Return the paper's goal as an NRMS, for the paper's trainer."""
    return {"error_goal": float(np.sqrt(SSE_GOAL / _energy(targets)))} if trainer == "gd" else {}


def _describe(model: DynamicRBFRegressor, sse: Array, ends: tuple[int, ...]) -> Identification:
    name, dashes = ("dynamic:trainer=gd", ":") if model.trainer == "gd" else ("dynamic", "-")
    label = name if model.prune else f"{name}{',' if model.trainer == 'gd' else ':'}prune=false"
    style = {
        "color": get_colour(name),
        "label": label,
        "linestyle": dashes if model.prune else "--",
    }
    order = np.argsort(model.centers_[:, 0])
    return Identification(
        label=label,
        style=style | {"linewidth": 1.1},
        centers=model.centers_[order, 0],
        variances=model.widths_[order, 0] ** 2,
        weights=model.weights_[order],
        fitted=model.predict(INPUTS),
        units=model.history_["units"],
        sse=sse,
        phase_ends=ends,
    )


def _units(results: Sequence[Identification]) -> Any:
    figure, axes = new_figure(2, len(results) // 2, height=4.2, sharex=True, sharey=True)
    for panel, result in zip(axes.flat, results, strict=True):
        panel.plot(INPUTS, system(STATIC), color=get_colour(ORIGINAL_LABEL), linewidth=3, alpha=0.3)
        panel.plot(INPUTS, result.fitted, **result.style)
        bumps = result.weights * np.exp(-((INPUTS - result.centers) ** 2) / result.variances)
        panel.plot(INPUTS, bumps, **result.style | {"linestyle": ":"})
        title(panel, result.label)
        panel.set(xlabel="x", ylabel="y")
        panel.label_outer()
    return figure


def _course(results: Sequence[Identification], step_name: str) -> Any:
    figure, ((units,), (errors,)) = new_figure(2, height=4.6, sharex=True)
    for result in results:
        epochs = np.arange(1, len(result.sse) + 1)
        units.step(epochs, result.units, where="post", **result.style)
        errors.semilogy(epochs, np.maximum(result.sse, _LEAST_SSE), **result.style)
    errors.axhline(SSE_GOAL, color=get_colour(ORIGINAL_LABEL), linestyle=":")
    for change in results[0].phase_ends[:-1]:
        for panel in (units, errors):
            panel.axvline(change, color=get_colour(ORIGINAL_LABEL), linewidth=0.6)
    units.set(ylabel="Units (count)", ylim=(0, None))
    units.yaxis.get_major_locator().set_params(integer=True)
    errors.set(xlabel=step_name, ylabel="Sum of squared errors")
    legend(figure)
    return figure
