"""A sweep's means over a corpus, as sentences, tables and figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from speechnlp.corpus import notes
from speechnlp.corpus.run import CorpusRun
from speechnlp.corpus.statistics import Columns, commonest_rate, summarise
from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.measures import MEASURES
from speechnlp.evaluation.result_rows import Row
from speechnlp.evaluation.surrogates import NULL_HYPOTHESES
from speechnlp.experiments.common import method
from speechnlp.experiments.common.close_up import linear_labels
from speechnlp.experiments.common.orders import Orders
from speechnlp.experiments.common.sweep_figures import Axis, interval_picture, sweep_pictures
from speechnlp.experiments.common.sweeps import Sweep
from speechnlp.experiments.common.thesis import VOICED
from speechnlp.report import sentences
from speechnlp.report.result import Result
from speechnlp.report.section import Picture
from speechnlp.report.table_format import Table
from speechnlp.report.tables import by_baseline, lead_first, with_baselines

INTERVAL, QUARTILES = ("margin_low_db", "margin_high_db"), ("margin_q1_db", "margin_q3_db")
VOICING = "voiced_gain_db", "unvoiced_gain_db", "voiced_margin_db", "unvoiced_margin_db"
COUNTS = "n_files", "n_speakers"
_PREDICTOR = "predictor", "trainer", "mode", "order"
_PLACE = "rate", "condition", "samples_of", "snr_db"
COLUMNS = Columns(
    keys=(*_PREDICTOR, *_PLACE, "baseline", "baseline_mode", "baseline_order"),
    means=(
        *MEASURES,
        *VOICING,
        *("margin_db", "linear_fit_gain_db", "baseline_gain_db", "n_parameters"),
        *("fell_back", "scored_seconds"),
        *(
            f"{null}_{name}"
            for null in NULL_HYPOTHESES
            for name in ("rejected", "surrogate_margin_db")
        ),
    ),
    spread=("gain_db", "margin_db", *VOICING),
    watched=("gain_db", "margin_db"),
)


class Study:
    """The means of a finished run. The answer is about the rate that most files have."""

    def __init__(
        self, run: CorpusRun, sweep: Sweep, candidates: Sequence[LabelledPredictor]
    ) -> None:
        self.run, self.sweep, self.candidates, self.by = run, sweep, candidates, run.by
        self.linear, mode = linear_labels(candidates), sweep.featured_mode
        overall = _means(run, ())
        self.summary = _means(run, run.by) if run.by else overall
        rate = commonest_rate(overall)
        self.at_rate = [row for row in overall if row["rate"] == rate]
        self.featured = [row for row in self.at_rate if row.get("samples_of", mode) == mode]
        # A saved model is in-sample on its training files, which must not decide the answer.
        clean = [row for row in self.featured if row.get("condition", VOICED) == VOICED]
        clean = [row for row in clean if row["mode"] != "in-sample"] or clean
        self.orders = Orders(sweep.orders, clean)
        self.contenders = [*filter(self.orders.is_shown, clean)]
        self.lead = sentences.leader(self.contenders, self.linear)
        self.conditions = ["condition"] if "condition" in self.lead else []  # a column to split by
        self.overall, self.listed = self._shown(overall), self._shown(self.summary)

    def _shown(self, rows: Iterable[Row]) -> list[Row]:
        """Keep the best order, name the group without a label, and put the answer's rows first."""
        named = (notes.with_group_names(row, self.by) for row in rows if self.orders.is_shown(row))
        place = "rate", "samples_of"
        near = sorted(named, key=lambda row: [row.get(k) != self.lead.get(k) for k in place])
        return lead_first(near, self.lead)

    def margin_tables(self, rows: Sequence[Row], split: Sequence[str], opening: str) -> list[Table]:
        """Return means with their spread and their counts."""
        spread = INTERVAL if any(row["margin_low_db"] is not None for row in rows) else QUARTILES
        scores = "gain_db", "margin_db", *spread, "linear_fit_gain_db", "fell_back"
        return by_baseline(
            rows, (*split, "predictor", "mode", "order", *scores, *COUNTS), split, opening
        )

    def by_voicing(self) -> list[Table]:
        """Return the same for the voiced and the unvoiced blocks alone."""
        rows = []
        for kind in ("voiced", "unvoiced"):
            for row in (row for row in self.listed if row[f"{kind}_gain_db"] is not None):
                own = {k.removeprefix(f"{kind}_"): v for k, v in row.items() if k.startswith(kind)}
                own["baseline_gain_db"] = own["gain_db"] - (own["margin_db"] or 0)
                counts = {"n_files": own["gain_n_files"], "n_speakers": None}
                own |= {"linear_fit_gain_db": None}
                rows.append({**row, **own, **counts, "speech": kind})
        return self.margin_tables(rows, (*self.by, "speech"), "Voiced and unvoiced speech. ")

    def curves(self, axis: Axis) -> Iterator[Picture]:
        """Yield the mean gains and margins along the sweep."""
        bands = "Bands are 95 % intervals over speakers."
        if self.lead["gain_low_db"] is None:
            bands = "Bands span the middle half of the files."
        rows = with_baselines(self.at_rate, self.conditions)
        files = sentences.counted(self.lead["n_files"], "file")
        if any(row["rate"] != self.lead["rate"] for row in self.overall):
            bands += " Files at other rates are in the tables only."
        return sweep_pictures(axis, rows, self.linear, f"Lines are means of up to {files}. {bands}")

    def intervals(self) -> Picture:
        """Return each predictor's mean margin, or else its gain, with its spread."""
        return interval_picture(self.listed, self.by)

    def result(
        self,
        name: str,
        title: str,
        intro: str,
        pictures: Callable[[], Iterable[Picture]],
        findings: Sequence[str] = (),
        tables: Sequence[Table] = (),
        where: str = "",
    ) -> Result:
        """Return the answer, with an experiment's own `findings` and `tables` if it has any."""
        lead, sweep, conditions = self.lead, self.sweep, self.conditions
        contenders = with_baselines(self.contenders)
        own = *_PREDICTOR, *_PLACE
        groups = [row for row in self.summary if all(row.get(k) == lead.get(k) for k in own)]
        key = "margin" if lead["baseline"] else "gain"
        trust = notes.trust(lead, key, where)
        compared, of_groups = notes.compared(self.run, COLUMNS, groups, key, where)
        tested = [row for row in self.featured if row["noise_rejected"] is not None]
        findings = [*compared, *self._surrogates(tested), *self.orders.sentence(), *findings]
        finding, *others = findings or [sentences.predictability(contenders)]
        means = self.margin_tables(self.listed, [*self.by, *conditions], "")
        if self.by:
            means += self.margin_tables(self.overall, conditions, "All groups together. ")
        shares = (
            *_PREDICTOR,
            *conditions,
            *(f"{null}_rejected" for null in NULL_HYPOTHESES),
            *COUNTS,
        )
        tests = [Table(tested, shares, "Tests against linear look-alikes.")] * bool(tested)
        gains = *self.by, *conditions, *_PREDICTOR, "rate", *MEASURES, "linear_fit_gain_db"
        named = [notes.with_group_names(row, self.by) for row in self.summary]
        every = Table(named, (*gains, "n_parameters", *COUNTS), "Every mean gain")
        scored = sentences.duration(lead["scored_seconds"])
        refitted = method.refitted(self.candidates) * (sweep.featured_mode == "causal")
        others += sweep.untested(self.candidates)
        result = Result(
            name,
            title,
            f"{intro} The analysis covers {sweep.analysed} of each file.",
            [sentences.verdict(lead, contenders, where), finding, of_groups or trust],
            [*(tables or means), *tests, *self.orders.tables(self.at_rate)],
            self.run,
            pictures,
            [*(means if tables else []), every],
            self._files,
            facts={"summary": self.summary},
            notes=[*[trust] * bool(of_groups), *others, *notes.dominating(lead), *refitted],
            source=(
                f"The analysis covers {sweep.analysed} of each file, of which {scored} are scored"
                f" on average in {sentences.mode_of(lead)} mode."
            ),
            method=sweep.method(self.candidates),
        )
        return notes.over_corpus(result, self.run, lead, self.run, COLUMNS)

    def _files(self) -> list[Table]:
        rows, cut = notes.limit_page_rows(filter(self.orders.is_shown, self.run))
        split = [*dict.fromkeys(["file", "speaker", *self.by])]
        split += self.conditions
        tested = [f"{null}_p_value" for null in NULL_HYPOTHESES]
        scores = "gain_db", "margin_db", "fell_back", *tested, "bandwidth_hz", "notice"
        opening = "Each file" + ", at the best order" * bool(self.orders.best) + f"{cut}. "
        return by_baseline(rows, (*split, "predictor", "mode", "order", *scores), split, opening)

    def _surrogates(self, tested: Sequence[Row]) -> list[str]:
        clean = [row for row in tested if row.get("condition", VOICED) == VOICED]
        if not clean:
            return []
        row = max(clean, key=lambda row: row["margin_db"])
        noise, pulses = (f"{100 * row[f'{null}_rejected']:.0f} %" for null in NULL_HYPOTHESES)
        at_order = f" at order {row['order']}" * bool(row["order"])
        return self.sweep.too_few_surrogates or [
            f"The margin of {row['predictor']}{at_order} rejects the noise null in {noise} of the"
            f" files and the pulses null in {pulses}, where chance gives 5 %."
        ]


def _means(run: CorpusRun, by: Sequence[str]) -> list[Row]:
    rows = summarise(run, COLUMNS, by)
    return [
        row | {"n_parameters": row["n_parameters"] and round(row["n_parameters"])} for row in rows
    ]
