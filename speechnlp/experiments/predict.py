"""`speechnlp predict`: how predictable is one recording?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from speechnlp import plot
from speechnlp.audio.writing import encode_float_wav
from speechnlp.evaluation.ablation import compute_ablation
from speechnlp.evaluation.comparison import Comparison, run_comparison
from speechnlp.evaluation.effective_rate import to_effective_rate
from speechnlp.evaluation.labelled_predictor import (
    PredictorCollection,
    is_rate_fixed,
    label_predictors,
)
from speechnlp.evaluation.result_rows import Row
from speechnlp.experiments.common import close_up, method
from speechnlp.experiments.common.close_up import labelled
from speechnlp.experiments.common.source import add_segment_metadata
from speechnlp.frontend.segments import slice_to_seconds
from speechnlp.plot.curves import compute_gains_over_time
from speechnlp.plot.style import GREY, ORIGINAL_LABEL, format_legend_label, get_line_style
from speechnlp.report import sentences
from speechnlp.report.figures import legend, new_figure, shared_labels, title
from speechnlp.report.result import Result
from speechnlp.report.section import Attachment, File, Picture, Sheet, slug
from speechnlp.report.table_format import LITERAL_HEADING_SUFFIX, Table
from speechnlp.report.tables import by_baseline, lead_first, with_baselines

_STAGES = {
    "short_term_db": "short-term linear prediction",
    "linear_pitch_db": "a linear predictor of the pitch period",
    "rbf_db": "an RBF memory of recent speech",
    "linear_stage_db": "a linear stage, trained on other speakers",
    "rbf_stage_db": "a trained RBF network in that stage's place",
}


def compare(
    predictors: PredictorCollection,
    samples: ArrayLike,
    rate: int,
    *,
    mode: str = "held-out",
    start: float | None = None,
    end: float | None = None,
    with_pitch: bool = True,
    split: bool = False,
    keep_rate: bool = False,
) -> Result:
    """Evaluate several predictors on the same samples, each beside its linear baselines.

    Parameters
    ----------
    predictors : list, or dict of {label: predictor}
        Names, predictors or scikit-learn regressors.
    samples : array_like
    rate : int
    mode : {"held-out", "in-sample", "causal", "pretrained"}
        "pretrained" scores fitted predictors as they are, and any others causally. One that is
        loaded, or declares `pretrained = True`, is scored as it is in every mode.
    start, end : float, optional
        The selection, in seconds.
    with_pitch : bool
        Add LPC with a long-term predictor beside a held-out or causal nonlinear one.
    split : bool
        Also split the gain of `online` among its stages.
    keep_rate : bool
        As for `evaluate`.

    Returns
    -------
    Result

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("one.wav"), rate=8000)
    >>> sn.compare(["lowd"], samples, rate, start=0.1, end=0.2).rows()[0]["baseline"]
    'lpc:method=covariance'
    """
    candidates = label_predictors(predictors, frozen=mode == "pretrained")
    input_rate = rate
    signal, rate = to_effective_rate(samples, rate, keep_rate, is_rate_fixed(candidates))
    comparison = run_comparison(
        candidates, signal, rate, mode, start=start, end=end, references=with_pitch, ablation=split
    )
    parts = compute_ablation(comparison)
    trial, rows = comparison.split, comparison.rows()
    asked = [score.to_row() for score in comparison.requested]
    lead = sentences.leader(asked, close_up.linear_labels(candidates))
    # A saved model has a baseline of its own, but a reader will ask about `rls` too.
    shown = lead_first(
        asked + [row for row in rows[len(asked) :] if row["predictor"] == "rls"], lead
    )
    scored = sentences.duration(trial.scored_seconds)
    result = Result(
        "predict",
        "How predictable is this recording?",
        f"{method.PREDICTING} {method.GAIN}",
        [
            sentences.verdict(lead, rows),
            sentences.predictability(with_baselines(shown)),
            sentences.trust(lead, scored),
        ],
        [*by_baseline(shown, close_up.MARGINS), *_stage_tables(parts)],
        rows,
        lambda: _attachments(comparison),
        details=[Table(rows, close_up.GAINS, "Every gain, with the linear controls")],
        page_only=lambda: [_gains_by_time(comparison)],
        facts={"scored": slice_to_seconds(trial.scored, rate)}
        | ({"gain_split": parts} if parts else {}),
        notes=method.refitted(candidates) * (trial.mode == "causal"),
        method=[f"Of that, {scored} are scored.", *method.of_gains(candidates, [mode])],
    )
    return add_segment_metadata(
        result, trial.signal, trial.rate, {"": trial.selection}, (samples, input_rate), mode=mode
    )


def _stage_tables(parts: Row | None) -> list[Table]:
    if not parts:
        return []
    rows = [{"stage": stage, "adds_db": parts[key]} for key, stage in _STAGES.items()]
    return [Table(rows, caption=f"The gain of {parts['predictor']} is the sum of these parts.")]


def _attachments(comparison: Comparison) -> Iterator[Attachment]:
    trial = comparison.split
    yield _gain_over_time(comparison)
    yield Sheet("gain_over_time", _Blocks(comparison))
    yield from _units_over_time(comparison)
    yield from close_up.close_up("predict", "the scored samples", comparison)
    yield _spectrograms(comparison)
    if trial.mode == "held-out":
        fitted, training = close_up.fitted_here(comparison), trial.signal[trial.training]
        yield from close_up.networks("predict", "the training samples", fitted, training)

    # The files cover the selection. Where nothing was scored, a sample is predicted by the last.
    covered = trial.scored if trial.mode == "held-out" else trial.selection
    samples = trial.signal[covered]
    scored = slice(trial.scored.start - covered.start, trial.scored.stop - covered.start)
    for label, score in labelled(comparison).items():
        prediction = np.append(samples[0], samples[:-1])
        prediction[scored] = score.evaluation.prediction
        yield File(f"{slug(label)}.prediction.wav", encode_float_wav(prediction, trial.rate))
        yield File(
            f"{slug(label)}.residual.wav", encode_float_wav(samples - prediction, trial.rate)
        )


@dataclass
class _Blocks:
    """The gains over time of all predictors and their baselines. An hour has a million rows."""

    comparison: Comparison

    def __iter__(self) -> Iterator[Row]:
        for label, score in close_up.beside_baselines(self.comparison).items():
            yield from (row | {"predictor": label} for row in score.evaluation.gain_over_time())


def _gain_over_time(comparison: Comparison) -> Picture:
    trial, shown = comparison.split, labelled(comparison)
    figure, ((wave,), (gains,)) = new_figure(2, height=3.9, sharex=True, height_ratios=[1, 3])
    start = trial.scored.start / trial.rate
    plot.waveform(trial.signal[trial.scored], trial.rate, start=start, ax=wave)
    wave.set(xlabel="", ylabel="Signal")
    for label, score in shown.items():
        plot.gain_over_time(
            score.evaluation, ax=gains, label=format_legend_label(label), **get_line_style(label)
        )
    for baseline in dict.fromkeys(score.baseline for score in comparison.requested):
        if baseline and baseline.labelled_predictor.label not in shown:
            label = format_legend_label(baseline.labelled_predictor.label)
            plot.gain_over_time(baseline.evaluation, ax=gains, label=label, color=GREY, zorder=1)
    legend(figure)
    return Picture(
        "predict.gain_over_time", "The speech, and the gain over time. Gaps are pauses.", figure
    )


def _gains_by_time(comparison: Comparison) -> Table:
    rows: dict[float, dict] = {}
    for label, score in labelled(comparison).items():
        for time, gain in zip(*compute_gains_over_time(score.evaluation), strict=True):
            row = rows.setdefault(time, {"time (s)": f"{time:.2f}"})
            row[label + LITERAL_HEADING_SUFFIX] = None if np.isnan(gain) else float(gain)
    return Table(list(rows.values()), caption="The gain over time")


def _units_over_time(comparison: Comparison) -> Iterator[Picture]:
    readings = {
        label: score.evaluation.diagnostics for label, score in labelled(comparison).items()
    }
    if grown := {label: each for label, each in readings.items() if "units" in each}:
        figure, ((panel,),) = new_figure(height=2.8)
        for label, each in grown.items():
            look = get_line_style(label) | {
                "marker": "",
                "linewidth": 1.1,
                "label": format_legend_label(label),
            }
            panel.plot(each["sample"] / comparison.split.rate, each["units"], **look)
        panel.set(xlabel="Time (s)", ylabel="Gaussian units", ylim=(0, None))
        legend(figure)
        caption = (
            "How many bell-shaped (Gaussian) units each network has. Each sample adds a unit,"
            " which is pruned after 18 ms, or sooner if a newer one is like it."
        )
        yield Picture("predict.units_over_time", caption, figure)


def _spectrograms(comparison: Comparison) -> Picture:
    trial = comparison.split
    original, start = trial.signal[trial.scored], trial.scored.start / trial.rate
    signals = {ORIGINAL_LABEL: original}
    for label, score in labelled(comparison).items():
        signals[f"{label}: residual"] = score.evaluation.residual
    height = 0.6 + 1.05 * len(signals)
    figure, axes = new_figure(len(signals), height=height, sharex=True, sharey=True)
    for panel, (label, samples) in zip(axes.flat, signals.items(), strict=True):
        plot.spectrogram(samples, trial.rate, start=start, peak=np.ptp(original) / 2, ax=panel)
        title(panel, label)
    shared_labels(figure, axes)
    caption = (
        "Spectrograms on one scale; darker is louder. What still shows in a residual is what its"
        " predictor missed."
    )
    return Picture("predict.spectrograms", caption, figure)
