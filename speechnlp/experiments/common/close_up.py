"""Sounds and figures of one comparison, which predict, gain and noise share."""

from collections.abc import Iterable, Iterator, Mapping

from speechnlp import plot
from speechnlp.evaluation.comparison import Comparison, Score
from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.measures import MEASURES
from speechnlp.plot.networks import MAX_PLOTTED_UNITS
from speechnlp.plot.style import ORIGINAL_LABEL, format_legend_label, get_colour, get_line_style
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.networks import NetworkPredictor
from speechnlp.predictors.protocol import Predictor
from speechnlp.report.figures import legend, new_figure, shared_labels, title
from speechnlp.report.section import Attachment, Picture, Take, players
from speechnlp.util.checks import Array

_KEYS = "predictor", "trainer", "mode", "order"
GAINS = *_KEYS, *MEASURES, "n_parameters", "fell_back"
MARGINS = *_KEYS, "gain_db", "margin_db", "linear_fit_gain_db", "fell_back"


def labelled(comparison: Comparison) -> dict[str, Score]:
    """Return the scores that were asked for, under labels that tell their orders apart."""
    labels = [score.labelled_predictor.label for score in comparison.requested]
    return {
        label
        if labels.count(label) == 1
        else f"{label},order={score.labelled_predictor.order}": score
        for label, score in zip(labels, comparison.requested, strict=True)
    }


def beside_baselines(comparison: Comparison) -> dict[str, Score]:
    """Return the same, and then their baselines."""
    shown = labelled(comparison)
    for baseline in filter(None, [score.baseline for score in shown.values()]):
        shown.setdefault(baseline.labelled_predictor.label, baseline)
    return shown


def linear_labels(candidates: Iterable[LabelledPredictor]) -> set[str]:
    """Return the labels of those that are quoted by their gain, and not by their margin."""
    return {each.label for each in candidates if each.is_linear and not each.frozen}


def fitted_here(comparison: Comparison) -> dict[str, Predictor]:
    """Return the models that were asked for, and that the comparison itself has fitted."""
    scores = labelled(comparison).items()
    return {
        label: each.evaluation.predictor
        for label, each in scores
        if not each.labelled_predictor.frozen
    }


def close_up(name: str, what: str, comparison: Comparison) -> Iterator[Attachment]:
    """Yield the waveforms and the players of the predictors that were asked for, and baselines."""
    shown, trial = beside_baselines(comparison), comparison.split
    figure, axes = new_figure(len(shown), height=0.9 + 1.05 * len(shown), sharex=True, sharey=True)
    for panel, (label, score) in zip(axes.flat, shown.items(), strict=True):
        plot.prediction(score.evaluation, ax=panel, color=get_colour(label), legend=False)
        title(panel, label, f": {score.evaluation.gain_db:.1f} dB {score.evaluation.mode}")
    shared_labels(figure, axes)
    caption = (
        f"The signal (grey) and each predictor's residual (in colour), on {what}. The residual is"
        " the signal less its prediction."
    )
    yield Picture(f"{name}.waveforms", caption, figure)
    takes = [Take(ORIGINAL_LABEL, "", {"": trial.signal[trial.scored]})] + [
        Take(
            label, f"gains {each.evaluation.gain_db:.1f} dB", {"residual": each.evaluation.residual}
        )
        for label, each in shown.items()
    ]
    heading = f"What each predictor missed on {what}. All share one volume, so quieter is better."
    yield players(heading, trial.rate, takes)


def networks(
    name: str, what: str, fitted: Mapping[str, Predictor], samples: Array
) -> Iterator[Picture]:
    """Yield what the networks among the predictors learned, if they have any units."""
    grown = _with_units(fitted)
    if not grown:
        return
    figure, ((panel,),) = new_figure(height=2.8)
    for label, model in grown.items():
        plot.growth(model, ax=panel, label=format_legend_label(label), **get_line_style(label))
    panel.set_ylim(bottom=0)
    legend(figure)
    yield Picture(f"{name}.growth", f"The networks' units during training on {what}.", figure)

    figure, axes = new_figure(len(grown), height=0.4 + 2.1 * len(grown))
    for panel, (label, model) in zip(axes.flat, grown.items(), strict=True):
        plot.units(model, ax=panel)
        title(panel, label)
    caption = (
        f"Up to {MAX_PLOTTED_UNITS} of the strongest units on {what}. Each line is a unit's"
        " centre: the past that it responds to."
    )
    yield Picture(f"{name}.units", caption, figure)

    yield from learned_maps(name, what, grown, samples)


def learned_maps(
    name: str, what: str, fitted: Mapping[str, Predictor], samples: Array
) -> Iterator[Picture]:
    """Yield the map of each network that has units, and whose context the samples can fill."""
    mapped = {
        label: model
        for label, model in _with_units(fitted).items()
        if 1 < model.context < len(samples) // 2
    }
    if mapped:
        figure, axes = new_figure(len(mapped), height=0.4 + 2.3 * len(mapped))
        for panel, (label, model) in zip(axes.flat, mapped.items(), strict=True):
            plot.learned_map(model, samples, ax=panel)
            title(panel, label)
        caption = (
            f"What each network predicts (colour) for any past, after training on {what}. The axes"
            " are the two ways in which that past varies most, and the signal's path is white. A"
            " linear predictor would have straight contours."
        )
        yield Picture(f"{name}.map", caption, figure)


def _with_units(fitted: Mapping[str, Predictor]) -> dict[str, Predictor]:
    return {
        label: model
        for label, model in fitted.items()
        if isinstance(model, NetworkPredictor)
        and not get_traits(model).adaptive
        and model.history["units"][-1]
    }
