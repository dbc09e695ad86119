"""What an experiment gives back to Python."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from speechnlp.report.output import write_report
from speechnlp.report.section import Picture, Section
from speechnlp.report.terminal import in_full
from speechnlp.util.checks import check_choice
from speechnlp.util.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Result(Section):
    """An experiment's outcome. It prints its answer and a table, in a notebook too.

    Attributes
    ----------
    answer : list of str
        What was found, in at most three sentences.
    notes : list of str
        What else to know before quoting it, such as an empty band or a file that failed.
    method_text : str
        What was measured and how, as a paragraph.
    facts : dict
        What `--json` gives beside the rows, such as a corpus's `summary` and `failures`.

    Examples
    --------
    >>> result = sn.compare(["lpc"], np.sin(0.3 * np.arange(800)), 8000, mode="causal")
    >>> [row["predictor"] for row in result.rows()]
    ['lpc']
    """

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each measurement, as `--json` does. `pandas.DataFrame` takes them."""
        return [dict(row) for row in self.results]

    @property
    def summary(self) -> list[dict[str, Any]]:
        """A corpus's means and intervals; otherwise the rows."""
        return self.facts.get("summary") or self.rows()

    def plot(self) -> Any:
        """Return the main figure, as a `matplotlib.figure.Figure`."""
        return next(each.figure for each in self.attachments() if isinstance(each, Picture))

    def save(self, folder: PathLike, *, figure_format: str = "svg") -> None:
        """Write what `--out` writes: the page, tables, audio and figures.

        Parameters
        ----------
        folder : path-like
            The output directory. Only unchanged files of the same experiment are replaced or
            removed there, and never an input.
        figure_format : {"svg", "pdf"}
            The vector format, beside PNG.

        Raises
        ------
        InputError
            If any other file would be overwritten. Nothing is written then.
        """
        kind = check_choice("figure_format", figure_format, ("svg", "pdf"))
        write_report(Path(folder), self.name.replace("_", "-"), [self], kind)

    def __repr__(self) -> str:
        return in_full(self)

    def _repr_html_(self) -> str:
        answer, notes = (f"<p>{escape(' '.join(each))}</p>" for each in (self.answer, self.notes))
        return answer + "".join(table._repr_html_() for table in self.tables) + notes
