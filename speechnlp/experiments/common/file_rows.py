"""One file's rows in a corpus: each has its baseline, its voicing and its surrogates in columns."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from speechnlp.audio.digital_silence import mask_nonsilent
from speechnlp.corpus.journal import Rows
from speechnlp.evaluation.comparison import Score
from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.measures import compute_block_energies
from speechnlp.evaluation.split import EvaluationSplit
from speechnlp.experiments.common.sweeps import Sweep
from speechnlp.frontend.activity import get_block_length
from speechnlp.frontend.pitch import VOICING_THRESHOLD, track_pitch
from speechnlp.frontend.segments import slice_to_seconds
from speechnlp.util.checks import Array
from speechnlp.util.decibels import ratio_to_db

Gains = dict[str, float]  # of the voiced and the unvoiced blocks, if there are any


def file_rows(
    sweep: Sweep, candidates: Sequence[LabelledPredictor], samples: Array, rate: int
) -> Rows:
    """Return a row for each point of the sweep and each predictor that was asked for."""
    rows: dict[tuple, dict[str, Any]] = {}
    voicings: dict[tuple, Callable[[Score], Gains]] = {}
    for point in sweep.points(candidates, samples, rate, references=False):
        trial = point.comparison.split
        samples_key = *point.place.values(), trial.scored.start  # which all orders share
        if samples_key not in voicings:
            voicings[samples_key] = _by_voicing(trial)
        for score in point.comparison.requested:
            row = (
                point.place
                | _row(score, voicings[samples_key])
                | slice_to_seconds(trial.selection, rate)
            )
            row["scored_seconds"] = trial.scored_seconds
            # A predictor without an open order is the same at every point.
            rows.setdefault((*point.place.values(), row["predictor"], row["order"]), {}).update(row)
        for test in sweep.surrogate_tests(point):
            (found,), names = test.rows(), ("p_value", "rejected", "surrogate_margin_db")
            row = rows[*point.place.values(), test.predictor, test.order]
            row |= {f"{test.null}_{name}": found[name] for name in names}
    return list(rows.values())


def _row(score: Score, by_voicing: Callable[[Score], Gains]) -> dict[str, Any]:
    row, baseline = score.to_row(), score.baseline
    del row["role"]
    own, linear = by_voicing(score), by_voicing(baseline) if baseline else {}
    for kind in ("voiced", "unvoiced"):
        row[f"{kind}_gain_db"] = own.get(kind)
        row[f"{kind}_margin_db"] = own[kind] - linear[kind] if kind in linear else None
    return row


def _by_voicing(whole: EvaluationSplit) -> Callable[[Score], Gains]:
    """Track the pitch once, and return the function that splits any score of this trial."""
    trial, sounding = whole.without_silence, mask_nonsilent(whole.scored, whole.silences)
    hop = get_block_length(trial.rate) / trial.rate
    voiced = track_pitch(trial.signal, trial.rate, trial.scored, hop)[1] >= VOICING_THRESHOLD

    @cache  # predictors share their baseline
    def split(score: Score) -> Gains:
        residual = score.evaluation.residual[sounding]
        signal, error, active = compute_block_energies(
            trial.signal[trial.scored], residual, trial.rate
        )
        parts = {
            "voiced": active & voiced[: len(active)],
            "unvoiced": active & ~voiced[: len(active)],
        }
        return {
            kind: float(ratio_to_db(signal[blocks].sum(), error[blocks].sum()))
            for kind, blocks in parts.items()
            if blocks.any()
        }

    return split
