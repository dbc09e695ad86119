"""Table formatting for the terminal, Jupyter and the report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from io import StringIO
from textwrap import wrap
from typing import Any

lazy from jinja2 import Environment, PackageLoader, StrictUndefined
lazy from rich.console import Console
lazy from rich.table import Table as Grid
lazy from rich.text import Text

from speechnlp.evaluation.result_rows import Row
from speechnlp.util.text import escape_control_characters

_UNITS = {"_db": "dB", "_hz": "Hz"}
_HEADINGS = {
    "n_parameters": "Parameters",
    "n_bytes": "Bytes",
    "n_trials": "Trials",
    "n_files": "Files",
    "n_speakers": "Speakers",
    "n_frames": "Frames",
    "n_repairs": "Repairs",
    "n_samples": "Samples",
    "n_left": "Too long",
    "n_suspected": "Suspected",
    "n_confirmed": "Confirmed",
    "damaged_share": "Damaged",
    "changed_share": "Changed",
    "rate": "Rate (Hz)",
    "segmental_gain_db": "Segmental (dB)",
    "snr_db": "SNR (dB)",
    "sdr_db": "SDR (dB)",
    "segmental_snr_db": "Segmental SNR (dB)",
    "kbit_per_second": "kbit/s",
    **dict.fromkeys(["gain_low_db", "margin_low_db", "control_margin_low_db"], "95 % from"),
    **dict.fromkeys(["gain_high_db", "margin_high_db", "control_margin_high_db"], "95 % to"),
    "control_margin_db": "Over control (dB)",
    "n_intervals": "Intervals",
    "margin_q1_db": "Lower quartile",
    "margin_q3_db": "Upper quartile",
    "linear_fit_gain_db": "Control (dB)",
    "fell_back": "Fell back",
    "tau": "τ",
    "pesq": "PESQ",
    "stoi": "STOI",
    **dict.fromkeys(["pesq_margin", "stoi_margin"], "Margin"),
    **dict.fromkeys(["pesq_margin_low", "stoi_margin_low", "bits_saved_low"], "95 % from"),
    **dict.fromkeys(["pesq_margin_high", "stoi_margin_high", "bits_saved_high"], "95 % to"),
    "start": "Start (s)",
    "end": "End (s)",
}
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]\d+)?( %|\*)?")
_SHARES = "fell_back", "rejected", "level_kept"  # the ends of such columns' names
LITERAL_HEADING_SUFFIX = (
    " (dB)"  # ends a column's name that is its heading too, such as a predictor's label
)
WIDTH, MAX_COLUMNS = 100, 8


@dataclass(frozen=True)
class Table:
    """The given columns of some rows; all of them if none are given."""

    rows: Sequence[Row]
    columns: Sequence[str] = ()
    caption: str = ""

    @property
    def keys(self) -> list[str]:
        """The columns that are not empty."""
        wanted = self.columns or dict.fromkeys(key for row in self.rows for key in row)
        return [key for key in wanted if any(row.get(key) is not None for row in self.rows)]

    def cells(self) -> tuple[list[str], list[list[str]], list[bool]]:
        """Return the headings, the text of every cell, and which columns hold numbers."""
        keys = self.keys
        body = [[_text(key, row.get(key)) for key in keys] for row in self.rows]
        numeric = [any(_NUMBER.fullmatch(row[i]) for row in body) for i in range(len(keys))]
        return [format_heading(key) for key in keys], body, numeric

    def __str__(self) -> str:
        headings, body, numeric = self.cells()
        grid = Grid(box=None, pad_edge=False)
        for name, is_number in zip(headings, numeric, strict=True):
            # A number's heading breaks before its unit, where the labels need the room.
            crowded = is_number and len(headings) > MAX_COLUMNS
            title = Text(name.replace(" (", "\n(") if crowded else name)
            grid.add_column(title, justify="right" if is_number else "left", overflow="fold")
        for row in body:
            grid.add_row(*map(Text, row))
        text = StringIO()
        Console(
            file=text, width=WIDTH, color_system=None, force_jupyter=False, legacy_windows=False
        ).print(grid)
        lines = [line.rstrip() for line in text.getvalue().splitlines()]
        return "\n".join([*wrap(escape_control_characters(self.caption), WIDTH), *lines])

    def _repr_html_(self) -> str:
        return get_template_environment().get_template("table.html").render(table=self)


@cache
def get_template_environment() -> Any:
    """Return the Jinja environment of the page and of its tables. It escapes all text."""
    loader = PackageLoader("speechnlp", "templates")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters["printable"] = escape_control_characters
    return environment


def format_heading(key: str) -> str:
    """Return the heading of a column."""
    if key.endswith(LITERAL_HEADING_SUFFIX):
        return escape_control_characters(key)
    unit = _UNITS.get(key[-3:])
    words = (
        escape_control_characters(key[:-3] if unit else key)
        .replace("_", " ")
        .replace("nrms", "NRMS")
    )
    return _HEADINGS.get(key, words[:1].upper() + words[1:] + (f" ({unit})" if unit else ""))


def _text(key: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return "" if value is None else escape_control_characters(str(value))
    if key.endswith(_SHARES):
        return f"{100 * value:.0f} %"
    if key in ("changed_share", "damaged_share"):
        return f"{100 * value:.3f} %"
    if key.endswith("_hz"):
        return f"{value:.0f}"
    if key.endswith(("_db", LITERAL_HEADING_SUFFIX)):
        return f"{value:+z.2f}" if "margin_" in key else f"{value:.2f}"
    if key.startswith(("pesq", "stoi", "bits_saved")):
        return f"{value:z.3f}" if key in ("pesq", "stoi") else f"{value:+z.3f}"
    if key in ("kbit_per_second", "largest_error"):
        return f"{value:.2f}"
    return f"{value:.3f}" if key in ("start", "end", "bits_per_sample") else f"{value:.3g}"
