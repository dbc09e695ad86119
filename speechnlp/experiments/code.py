"""`speechnlp code`: what does each predictor buy in a closed-loop coder?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.writing import to_full_scale
from speechnlp.coding import quality
from speechnlp.coding.codec import PACKET_SECONDS, code, simulate_packet_coding
from speechnlp.coding.packets import check_codec_options, check_lossy_options
from speechnlp.coding.reference_codecs import (
    REFERENCE_CODECS,
    check_codec_rate,
    run_reference_codec,
    select_codec_bitrates,
)
from speechnlp.corpus.journal import Rows
from speechnlp.evaluation.baselines import make_rls_baseline
from speechnlp.evaluation.labelled_predictor import (
    LabelledPredictor,
    PredictorCollection,
    freeze_fitted,
    mark_training_overlap,
)
from speechnlp.experiments import code_report, code_sentences
from speechnlp.experiments.common.source import add_segment_metadata
from speechnlp.frontend.segments import seconds_to_slice, slice_to_seconds
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.causal import to_causal_form
from speechnlp.predictors.registry import get_trainer_name
from speechnlp.report.result import Result
from speechnlp.report.section import slug
from speechnlp.util.checks import (
    Array,
    InputError,
    check_choice,
    check_nonempty_list,
    check_not_constant,
    check_number,
    check_rate,
)
from speechnlp.util.defaults import BITRATES, TELEPHONE_RATE
from speechnlp.util.threads import map_in_threads

Coding = tuple[dict[str, Any], Array]  # a row, and the decoded samples


@dataclass(kw_only=True)
class Coders:
    """The options of `compare_coders`, for one recording or for each of many."""

    MAX_RATE: ClassVar[int] = TELEPHONE_RATE

    bitrates: Any = BITRATES  # once checked, a sorted list; [None] is lossless
    entropy: bool = False
    shaping: bool = False
    against: Any = ()
    start: float | None = None
    end: float | None = None
    with_pesq: bool = field(default_factory=quality.has_pesq, init=False)

    def __post_init__(self) -> None:
        given = () if self.bitrates is None else check_nonempty_list("bitrates", self.bitrates)
        for each in given:
            check_number("bitrate", each, 0, exclude_low=True)
        self.bitrates = sorted(set(given)) or [None]
        names = [self.against] if isinstance(self.against, str) else self.against or ()
        self.against = [
            *dict.fromkeys(check_choice("codec", name, REFERENCE_CODECS) for name in names)
        ]
        self.peers = {name: select_codec_bitrates(name, self.bitrates) for name in self.against}
        check_lossy_options(self.entropy, self.shaping, lossless=not given)

    @property
    def packet_seconds(self) -> float | None:
        """The packet duration of our coders: that of Opus, or None for the whole file."""
        return PACKET_SECONDS if any(name.startswith("opus") for name in self.against) else None

    def settings(self) -> dict[str, Any]:
        """Return the options that a result lists."""
        chosen = {"entropy": self.entropy, "shaping": self.shaping, "against": self.against}
        chosen |= {"packet_seconds": self.packet_seconds}
        return {"bitrates": self.bitrates if self.bitrates[0] else None, **chosen}

    def check(self, candidates: Sequence[LabelledPredictor], rate: int | None) -> None:
        """Refuse what cannot be coded, before any work."""
        if taken := {each.label for each in candidates}.intersection(self.against):
            raise InputError(f"{taken.pop()} names both a predictor and a codec")
        if rate is not None:
            for bitrate in self.bitrates:
                check_codec_options(rate, bitrate, self.entropy, self.shaping)
            for name in self.against:
                check_codec_rate(name, rate)

    def run(
        self, candidates: Sequence[LabelledPredictor], recording: Array, rate: int, span: slice
    ) -> list[Coding]:
        """Code and decode a span with each candidate, its linear baseline, and each peer."""
        candidates, samples = mark_training_overlap(candidates, recording, rate), recording[span]
        self.check(candidates, rate)
        check_not_constant(samples, "the samples")
        coders = {each.label: each for each in candidates}
        on_trial = any(each.frozen or not each.is_linear for each in candidates)
        linear = make_rls_baseline(candidates) if on_trial else candidates[0]
        coders.setdefault(linear.label, linear)
        jobs = [(bitrate, label) for bitrate in self.bitrates for label in coders]
        jobs += [(bitrate, name) for name, own in self.peers.items() for bitrate in own]
        # Whoever names a codec asks for the margin over it, which needs the same bit rates.
        matching = [name for name, own in self.peers.items() if own == self.bitrates]
        against = next(iter(matching), linear.label)

        def coded(job: tuple[float | None, str]) -> tuple[Array, int]:
            bitrate, label = job
            if label not in coders:
                return run_reference_codec(label, samples, rate, bitrate)
            options = {"entropy": self.entropy, "shaping": self.shaping}
            predictor = coders[label].predictor
            if bitrate and self.packet_seconds:
                return simulate_packet_coding(predictor, samples, rate, bitrate, **options)
            encoded = code(predictor, samples, rate, bitrate=bitrate, **options)
            return encoded.samples, len(encoded.data)

        thread_safe = all(get_traits(each.predictor).thread_safe for each in candidates)
        outputs = map_in_threads(coded, jobs, "coders", thread_safe=thread_safe)
        done = dict(zip(jobs, outputs, strict=True))
        rows = {
            job: self._make_row(*job, coders.get(job[1]), samples, rate, *done[job]) for job in jobs
        }
        for (bitrate, label), row in rows.items():
            row["role"] = "predictor" if coders.get(label) in candidates else "baseline"
            other = rows.get((bitrate, against), {}) if label != against else {}
            row["baseline"] = other.get("predictor")
            for score, (margin, sign, *_) in code_sentences.SCORES.items():
                known = None not in (row[score], other.get(score))
                is_relevant = (score == "bits_per_sample") == (bitrate is None)
                row[margin] = sign * (row[score] - other[score]) if known and is_relevant else None
        return [(rows[job], done[job][0]) for job in jobs]

    def _make_row(
        self,
        bitrate: float | None,
        label: str,
        own: LabelledPredictor | None,
        samples: Array,
        rate: int,
        decoded: Array,
        n_bytes: int,
    ) -> dict[str, Any]:
        kind = "lossless" if bitrate is None else "variable" if self.entropy else "fixed"
        setting = f"{bitrate / 1000:g}kbps" if bitrate else "lossless"
        mode = trainer = None
        if own and own.provenance:
            mode = own.provenance.get_mode_label(own.is_adaptive)
            trainer = get_trainer_name(own.predictor)
        elif own:
            mode, trainer = "causal", get_trainer_name(to_causal_form(own.predictor))
        return {
            "predictor": label,
            "trainer": trainer,
            "order": own and own.order,
            "mode": mode,
            "rate": rate,
            "coder": kind if own else "standard",
            "shaping": own and self.shaping,
            "bitrate": bitrate,
            "n_bytes": n_bytes,
            "kbit_per_second": 8 * n_bytes * rate / len(samples) / 1000,
            "bits_per_sample": 8 * n_bytes / len(samples),
            "snr_db": bitrate and quality.compute_snr_db(samples, decoded),
            "segmental_snr_db": bitrate
            and quality.compute_segmental_snr_db(samples, decoded, rate),
            "stoi": bitrate and quality.compute_stoi(samples, decoded, rate),
            "pesq": quality.compute_pesq(samples, decoded, rate)
            if bitrate and self.with_pesq
            else None,
            "largest_error": float(np.abs(samples - decoded).max() / np.abs(samples).max()),
            "file": f"{slug(label)}.{setting}.decoded.wav",
        }


def file_rows(
    coders: Coders, candidates: Sequence[LabelledPredictor], samples: Array, rate: int
) -> Rows:
    """Return the rows of one file of a corpus, which keeps no sound."""
    span = seconds_to_slice(len(samples), rate, coders.start, coders.end)
    rows = (row for row, _ in coders.run(candidates, samples, rate, span))
    return [
        {k: v for k, v in row.items() if k != "file"} | slice_to_seconds(span, rate) for row in rows
    ]


def compare_coders(
    predictors: PredictorCollection,
    samples: ArrayLike,
    rate: int,
    *,
    bitrates: Iterable[float] | None = BITRATES,
    entropy: bool = False,
    shaping: bool = False,
    against: str | Iterable[str] = (),
    start: float | None = None,
    end: float | None = None,
) -> Result:
    """Code a recording with each predictor at each bit rate, and decode it again.

    Parameters
    ----------
    predictors : list, or dict of {label: predictor}
    samples : array_like
    rate : int
    bitrates : iterable of float, or None
        In bits per second. None is lossless.
    entropy, shaping : bool
        As for `code`.
    against : str or iterable of str
        Standard codecs to add as rows: "g726", "g722", "opus", "opus-voip" or "flac". With Opus,
        the predictors code in packets of 20 ms too, and only payloads are counted.
    start, end : float, optional
        The selection, in seconds.

    Returns
    -------
    Result

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("one.wav"), rate=8000)
    >>> sn.compare_coders(["online"], samples, rate, bitrates=[16000]).rows()[0]["margin_db"] > 0
    True
    """
    given, rate, candidates = to_full_scale(samples), check_rate(rate), freeze_fitted(predictors)
    span = seconds_to_slice(len(given), rate, start, end)
    coders = Coders(bitrates=bitrates, entropy=entropy, shaping=shaping, against=against)
    codings = coders.run(candidates, given, rate, span)
    result = code_report.summarise_recording(codings, given[span], candidates, coders.settings())
    return add_segment_metadata(result, given, rate, {"": span}, **coders.settings())
