"""The answer and the method of `speechnlp code`, for one recording or for a corpus's means."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

from speechnlp.coding.quality import PESQ_MODES, has_pesq
from speechnlp.corpus.notes import group_name
from speechnlp.corpus.statistics import count_column
from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.result_rows import Row, get_statistic_column
from speechnlp.experiments.common import method
from speechnlp.report.sentences import baseline_name, counted, listing


class Score(NamedTuple):
    """A column by which coders are compared."""

    margin: str  # the column of its difference from the baseline's
    sign: int  # of better
    phrase: str
    unit: str
    digits: int


SCORES = {
    "pesq": Score("pesq_margin", 1, "a PESQ of {}", "", 2),
    "stoi": Score("stoi_margin", 1, "a STOI of {}", "", 3),
    "segmental_snr_db": Score("margin_db", 1, "a segmental SNR of {} dB", " dB", 1),
    "bits_per_sample": Score("bits_saved", -1, "{} bits for each sample", " bits", 2),
}
INTRO = (
    f"{method.PREDICTING} A coder then needs to send only the error of each guess, so a better"
    " predictor gives better sound from the same bits, or the same sound from fewer."
)
_CODERS = {
    "fixed": (
        "The error is quantised with a fixed number of bits, and a step that follows its size."
    ),
    "variable": "The quantised error is range coded, with a step that steers the mean bit rate.",
    "lossless": "The exact error of each sample is range coded.",
}


def judged_by(rows: Sequence[Row]) -> str:
    """Return the score that decides. An SNR would punish a coder that shapes its noise."""
    if rows[0]["bitrate"] is None:
        return "bits_per_sample"
    if any(
        row["shaping"] or (row["coder"] == "standard" and "opus" in row["predictor"])
        for row in rows
    ):
        for key in ("pesq", "stoi"):
            if all(row[key] is not None for row in rows):
                return key
    return "segmental_snr_db"


def leader(rows: Sequence[Row], key: str) -> Row:
    """Return the best predictor at the lowest bit rate, other than the baseline if possible."""
    own = [row for row in rows if row["coder"] != "standard"]
    return max(
        own, key=lambda r: (-(r["bitrate"] or 0), bool(r["baseline"]), SCORES[key].sign * r[key])
    )


def baseline_of(rows: Sequence[Row]) -> str | None:
    """Return what a sentence calls the rows' one baseline."""
    labels = {row["baseline"] for row in rows}
    named = (baseline_name(r["predictor"], r["order"]) for r in rows if r["predictor"] in labels)
    return next(named, None)


def answer(rows: Sequence[Row], key: str, speech: str = "") -> list[str]:
    """Speak of the lowest bit rate. `speech` is the length of a single recording."""
    score, lead = SCORES[key], leader(rows, key)
    form, least = f".{score.digits}f", 10**-score.digits / 2
    rivals = [row for row in rows if row["bitrate"] == lead["bitrate"] and row is not lead]
    low, high = (lead.get(get_statistic_column(score.margin, end)) for end in ("low", "high"))
    # Without an interval, a lead must be ten times what the sentence rounds away.
    clear = 10 * least if low is None else 0 if low > 0 else inf
    wins = rivals and all(score.sign * (lead[key] - row[key]) > clear for row in rivals)
    does = "wins, with" if wins else "has"
    where = f"At {lead['bitrate'] / 1000:g} kbit/s" if lead["bitrate"] else "Without loss"
    said = [f"{where}, {lead['predictor']} {does} {score.phrase.format(format(lead[key], form))}."]
    if (margin := lead[score.margin]) is not None:
        how = f"{abs(margin):{form}}{score.unit} {'better' if margin > 0 else 'worse'} than"
        said.append(
            f"That is {'level with' if abs(margin) < least else how} the baseline,"
            f" {baseline_of(rows)}."
        )
    scored = lead.get(count_column(key), 0)
    basis = f"{speech} of one recording" if speech else counted(scored, "file")
    if low is not None:
        ends = f"{low:+z{form}} to {high:+z{form}}{score.unit}"
        who = (
            f"{lead['n_speakers']} speakers"
            if scored == lead["n_files"]
            else f"the speakers of {basis}"
        )
        return [*said, f"Over {who}, the margin's 95 % interval is {ends}."]
    if lead["bitrate"]:
        return [*said, f"This rests on {basis}, and no score is a listening test."]
    return [*said, f"This rests on {basis}, so other speech may differ."]


def of_groups(groups: Sequence[Row], by: Sequence[str], key: str) -> str:
    """Give one predictor's lowest and highest mean score among the groups."""
    ranked = sorted((row for row in groups if row[key] is not None), key=lambda row: row[key])
    ends = dict.fromkeys(
        SCORES[key].phrase.format(f"{row[key]:.{SCORES[key].digits}f}")
        + f" for {group_name(row, by)}"
        for row in (ranked[0], ranked[-1])
    )
    return f"Among the groups, {ranked[0]['predictor']} has {listing([*ends])}."


def notes(rows: Sequence[Row], key: str) -> list[str]:
    """Say which scores are missing and why, and which codec missed its bit rate."""
    if key == "bits_per_sample":
        return []
    said = []
    if not has_pesq():
        said.append("PESQ is left out, as the optional extra pesq is not installed.")
    elif rows[0]["rate"] not in PESQ_MODES:
        said.append("PESQ is left out, as it is defined only at 8 and 16 kHz.")
    tried = ["stoi"] + ["pesq"] * (not said)
    if short := [name.upper() for name in tried if any(row[name] is None for row in rows)]:
        said.append(f"There is too little speech for {listing(short)}.")
    return said + [
        f"Of {row['bitrate'] / 1000:g} kbit/s, {row['predictor']} used"
        f" {row['kbit_per_second']:.1f}."
        for row in rows
        if row["coder"] == "standard"
        and abs(1000 * row["kbit_per_second"] / row["bitrate"] - 1) > 0.05
    ]


def how(
    candidates: Sequence[LabelledPredictor], lead: Row, settings: Mapping[str, Any]
) -> list[str]:
    """Return the method."""
    said = [
        method.of_predictors(candidates),
        method.how_they_start(candidates) + " They read the decoded samples alone.",
        _CODERS[lead["coder"]],
        *["The noise is shaped, and the decoder has a post-filter."] * settings["shaping"],
        f"Sizes are the payloads of {1000 * settings['packet_seconds']:g} ms packets."
        if settings["packet_seconds"]
        else "The file is one packet, whose size includes the header.",
        "Every score comes from decoding the bytes.",
    ]
    if lead["bitrate"]:
        said.append(
            "The segmental SNR is the mean over the 20 ms blocks within 40 dB of the loudest."
        )
    if names := settings["against"]:
        said.append(
            f"FFmpeg runs {listing(names)}, whose payload alone counts, and whose delay is removed."
        )
    if any(name.startswith("opus") for name in names):
        said.append(
            "Opus has frames of 20 ms, and gets the largest payload that it delivers within the"
            " bit rate."
        )
    return said
