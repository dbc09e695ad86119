"""Whole sentences on gains: what won, by how much and over what, and how far to trust it."""

from collections.abc import Collection, Iterable, Sequence

from speechnlp.evaluation.baselines import (
    COVARIANCE_LPC_SPEC,
    MATCHED_BASELINE_PREFIX,
    TRAINED_LPC_LABEL,
)
from speechnlp.evaluation.result_rows import Row
from speechnlp.evaluation.split import TEST_SPLIT_SUFFIX

LEVEL_DB = 0.05  # a smaller margin is no win and no loss
MOSTLY = 0.5  # of a corpus's files
_BASELINES = {COVARIANCE_LPC_SPEC: "covariance LPC", "lpc": "LPC"}


def listing(parts: Sequence[str]) -> str:
    """Join parts with commas and a last "and"."""
    return " and ".join(parts) if len(parts) < 3 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def listing_first(parts: Sequence[str], most: int) -> str:
    """List the first parts, and count any others."""
    return listing([*parts[:most], *[f"{len(parts) - most} more"] * (len(parts) > most)])


def counted(count: int, noun: str) -> str:
    """Return "1 file" or "2 files"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    """Return a length of time, in the unit that suits it."""
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def baseline_name(label: str, order: int | None = None) -> str:
    """Return what a sentence calls a baseline."""
    name = _BASELINES.get(label, "rls" if label.startswith("rls:order") else label)
    name = "a saved covariance LPC" if label.startswith(TRAINED_LPC_LABEL) else name
    return f"{name} of order {order}" if order and "order=" not in name else name


def mode_of(row: Row) -> str:
    """Return a row's mode as an adjective."""
    return row["mode"].removesuffix(TEST_SPLIT_SUFFIX)


def leader(rows: Sequence[Row], linear: Collection[str]) -> Row:
    """Return the row that an answer is about: the best of those that are put to the test."""
    return max(
        rows, key=lambda r: (r["predictor"] not in linear, bool(r["baseline"]), r["gain_db"])
    )


def fell_back(row: Row) -> bool:
    """Tell whether a network grew no units; in a corpus, on at least half of the files."""
    return (row.get("fell_back") or 0) >= MOSTLY


def verdict(row: Row, others: Iterable[Row], where: str = "") -> str:
    """Say how the leading predictor did against its baseline, `where` it was scored.

    It wins only if none of the `others` on those samples, and no linear control, does better.
    """
    name, mode, margin = row["predictor"], mode_of(row), row["margin_db"]
    where = where and f" {where}"
    if not row["baseline"]:
        return (
            f"The {mode} gain of {name}{where} is {row['gain_db']:.1f} dB, at order {row['order']}."
        )
    linear = baseline_name(row["baseline"], row["baseline_order"])
    if row["baseline_mode"] == "in-sample" != mode:
        linear = f"in-sample {linear}"
    if fell_back(row):
        often = "mostly " * (row["fell_back"] < 1)
        return (
            f"{name} {often}fell back to its linear term{where}, and its {mode} margin over"
            f" {linear} is {margin:+z.1f} dB."
        )
    if abs(margin) < LEVEL_DB:
        return f"{name} has the same {mode} gain{where} as the linear baseline, {linear}."
    if row.get("margin_low_db") is not None and row["margin_low_db"] < 0 < row["margin_high_db"]:
        return (
            f"{name} is not clearly apart from the linear baseline, {linear}: its {mode}"
            f" margin{where} is {margin:+.1f} dB."
        )
    if margin < 0:
        return (
            f"{name} loses{where}: its {mode} gain is {-margin:.1f} dB below that of the linear"
            f" baseline, {linear}."
        )
    if rival := _rival(row, others):
        return f"{name} beats {linear} by {margin:.1f} dB of {mode} gain{where}, but {rival}."
    return (
        f"{name} wins{where}: its {mode} gain is {margin:.1f} dB above that of the linear"
        f" baseline, {linear}."
    )


def _rival(row: Row, others: Iterable[Row]) -> str | None:
    ahead = {
        baseline_name(each["predictor"], each["order"]): each["gain_db"] - row["gain_db"]
        for each in others
        if each["gain_db"] > row["gain_db"] + LEVEL_DB
        and not each["predictor"].startswith(MATCHED_BASELINE_PREFIX)
    }
    if (control := row["linear_fit_gain_db"]) is not None and control > row["gain_db"] - LEVEL_DB:
        ahead["its linear control"] = control - row["gain_db"]
    if not ahead:
        return None
    name = max(ahead, key=ahead.__getitem__)
    return f"{name} gains " + (
        "as much" if ahead[name] < LEVEL_DB else f"{ahead[name]:.1f} dB more"
    )


def predictability(rows: Iterable[Row]) -> str:
    """Say who has the highest gain, and what that means on one recording."""
    best = max(rows, key=lambda row: row["gain_db"])
    name, gain = best["predictor"], best["gain_db"]
    if "n_files" in best:
        return f"The highest mean gain is {gain:.1f} dB, that of {name}."
    share = 100 * 10 ** (-gain / 10)
    left = f"{share:.{0 if share >= 10 else 1}f} %" if share >= 0.1 else "under 0.1 %"
    return f"{name} gains {gain:.1f} dB, so its error has {left} of the signal's power."


def trust(row: Row, speech: str) -> str:
    """Say how far to trust a gain on one recording; `speech` is how much of it was scored."""
    if mode_of(row) == "in-sample":
        return f"In-sample gains flatter large models, and these rest on {speech} of one recording."
    if mode_of(row) == "pretrained":
        return f"This rests on {speech} of one recording, which the model may have been trained on."
    return f"This rests on {speech} of one recording, so other speech may differ."


def narrow_band(bandwidth_hz: float, rate: int, content: str = "The content") -> str:
    """Say that an empty band has inflated the gains."""
    return (
        f"{content} has a bandwidth of only {bandwidth_hz / 1000:g} kHz, of the {rate / 2000:g} kHz"
        " that this rate can hold; the empty band inflates every gain, so choose a lower rate."
    )
