"""The best order of a sweep, in rows of one recording or of a corpus's means."""

from collections.abc import Sequence
from operator import itemgetter

from speechnlp.evaluation.result_rows import Row, group_by
from speechnlp.report.sentences import mode_of
from speechnlp.report.table_format import LITERAL_HEADING_SUFFIX, Table
from speechnlp.report.tables import pivot, with_baselines


class Orders:
    """Finds the highest gain among the rows of the swept predictors and of their baselines."""

    def __init__(self, orders: Sequence[int], rows: Sequence[Row]) -> None:
        self.orders, self.swept = orders, _swept(rows)
        self.best = max(self._along(rows), key=lambda row: row["gain_db"], default=None)

    def _along(self, rows: Sequence[Row]) -> list[Row]:
        shown = with_baselines(row for row in rows if row["predictor"] in self.swept)
        swept = _swept(shown)  # which leaves out a baseline of one fixed order
        return sorted((row for row in shown if row["predictor"] in swept), key=itemgetter("order"))

    def is_shown(self, row: Row) -> bool:
        """Tell whether a row is at the best order, or is the same at every order."""
        return (
            not self.best
            or row["predictor"] not in self.swept
            or row["order"] == self.best["order"]
        )

    def sentence(self) -> list[str]:
        """Name the best order, if there are several."""
        if not (best := self.best):
            return []
        return [
            f"Of the {len(self.orders)} orders, {best['order']} is the best: there the"
            f" {mode_of(best)} gain of {best['predictor']} is {best['gain_db']:.1f} dB."
        ]

    def tables(self, rows: Sequence[Row]) -> list[Table]:
        """Return the gains at every order, with a table for each mode."""
        tables = []
        for mode, own in group_by(self._along(rows), lambda row: row["mode"]).items():
            fixed = "condition", "order", "n_files", "n_speakers"
            wide = pivot(
                own,
                fixed,
                lambda r: r["predictor"] + LITERAL_HEADING_SUFFIX,
                lambda r: r["gain_db"],
            )
            tables.append(Table(wide, caption=f"The gain at each order ({mode})."))
        return tables


def _swept(rows: Sequence[Row]) -> set[str]:
    by_label = group_by(rows, itemgetter("predictor")).items()
    return {label for label, own in by_label if len({row["order"] for row in own}) > 1}
