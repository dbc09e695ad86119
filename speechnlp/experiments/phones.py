"""`speechnlp phones`: prediction gain for each phone of an alignment."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.channels import select_speaker_channel
from speechnlp.audio.digital_silence import mask_nonsilent, to_compacted_slice
from speechnlp.audio.reading import DEFAULT_MAX_RATE
from speechnlp.corpus.alignments import (
    Alignment,
    AlignmentSource,
    find_alignment,
    read_alignment,
    read_labels,
    require_alignment,
)
from speechnlp.corpus.job import read_file
from speechnlp.corpus.journal import Rows
from speechnlp.corpus.phone_classes import (
    classify_label,
    detect_phone_set,
    is_speech_label,
    read_classes,
)
from speechnlp.evaluation.comparison import Score, run_comparison
from speechnlp.evaluation.effective_rate import to_effective_rate
from speechnlp.evaluation.labelled_predictor import (
    LabelledPredictor,
    PredictorCollection,
    is_rate_fixed,
    label_predictors,
)
from speechnlp.experiments import phones_report
from speechnlp.experiments.common.source import add_segment_metadata
from speechnlp.report.result import Result
from speechnlp.util.checks import Array, InputError, check_rate
from speechnlp.util.decibels import ratio_to_db
from speechnlp.util.files import PathLike, select_paths

OTHER_COLUMNS = "n_samples", "power_db", "alphabet", "alignment"  # besides those of the summary


@dataclass(kw_only=True)
class PhoneOptions:
    """The options of `gain_by_phone`, for one recording or for each of a corpus."""

    MAX_RATE: ClassVar[int] = DEFAULT_MAX_RATE

    tier: str | None = None
    classes: Any = None  # {label: class} after initialisation
    alignment_rate: int | None = None
    phone_set: str = field(default="", init=False)  # once it is detected

    def __post_init__(self) -> None:
        self.classes = read_classes(self.classes)

    def load_alignment(self, source: AlignmentSource, seconds: float, rate: int) -> Alignment:
        """Read the alignment of a recording of `seconds` whose file has the sample rate `rate`."""
        return read_alignment(source, self.tier, seconds, rate, self.alignment_rate)

    def detect_corpus_phone_set(self, recordings: Iterable[Path]) -> None:
        """Set `phone_set` from the labels of all recordings."""
        files: dict[str, Path] = {}  # by label
        for path in filter(None, map(find_alignment, recordings)):
            with suppress(InputError):  # the file is reported as a failure when it is scored
                files |= dict.fromkeys(read_labels(path, self.tier), path)
        self.phone_set = detect_phone_set(files, self.classes, files)

    def select_channel(self, recording: Path, channels: Array, rate: int) -> int:
        """Return the channel of the speaker whose phones the recording's alignment labels."""
        alignment = self.load_alignment(require_alignment(recording), len(channels) / rate, rate)
        is_speaking = np.zeros(len(channels), bool)
        for start, end, label in alignment.intervals:
            is_speaking[max(round(start * rate), 0) : max(round(end * rate), 0)] = is_speech_label(
                label
            )
        return select_speaker_channel(channels, rate, is_speaking)

    def score_intervals(
        self,
        candidates: Sequence[LabelledPredictor],
        samples: Array,
        rate: int,
        alignment: Alignment,
    ) -> Rows:
        """Return a row for each interval and candidate."""
        comparison = run_comparison(
            candidates, samples, rate, "causal", references=False, pitch_baseline=True
        )
        trial, intervals = comparison.split, alignment.intervals
        nonsilent_mask = mask_nonsilent(trial.scored, trial.silences)
        signal, first = (
            trial.compacted_signal[trial.without_silence.scored],
            trial.without_silence.scored.start,
        )
        original = (slice(round(start * rate), round(end * rate)) for start, end, _ in intervals)
        compacted = (to_compacted_slice(span, trial.silences) for span in original)
        spans = [slice(max(span.start - first, 0), max(span.stop - first, 0)) for span in compacted]
        powers = [_measure_power(signal[span]) for span in spans]
        if not any(powers):
            raise InputError(f"no interval of {alignment.source} contains samples to score")

        @cache  # predictors share their baseline and their linear ablation
        def compute_gains(score: Score | None) -> list[float | None]:
            if score is None:
                return [None] * len(spans)
            squares = score.evaluation.residual[nonsilent_mask] ** 2
            pairs = zip(powers, spans, strict=True)
            return [
                power and float(ratio_to_db(power, squares[span].mean())) for power, span in pairs
            ]

        labels = {interval.label for interval in intervals}
        classes = {label: classify_label(label, self.phone_set, self.classes) for label in labels}
        phones = [
            {"label": label, "class": classes[label], "start": start, "end": end}
            | {"n_samples": len(signal[span]) if power else 0}
            | {"power_db": power and float(ratio_to_db(power, 1))}
            for (start, end, label), span, power in zip(intervals, spans, powers, strict=True)
        ]
        rows = []
        for score in comparison.requested:
            summary, control = (
                score.to_row(),
                score.matched_baseline and score.matched_baseline.labelled_predictor.label,
            )
            keys = {key: summary[key] for key in phones_report.WHO if key in summary}
            keys |= {"control": control, "rate": rate}
            gains = map(compute_gains, (score, score.baseline, score.matched_baseline))
            rows += [
                phone | keys | phones_report.scores(*values) | {"alphabet": self.phone_set}
                for phone, *values in zip(phones, *gains, strict=True)
            ]
        return rows


def _measure_power(samples: Array) -> float | None:
    """Return the variance, or None for constant samples."""
    return float(samples.var()) if len(samples) > 1 and samples.min() < samples.max() else None


def score_file(
    options: PhoneOptions,
    candidates: Sequence[LabelledPredictor],
    reading: Mapping[str, Any],
    root: Path,
    name: str,
) -> Rows:
    """Return the rows of one file of a corpus."""
    path, select_channel = (
        require_alignment(root / name),
        partial(options.select_channel, root / name),
    )
    samples, source = read_file(root / name, {**reading, "select_channel": select_channel})
    alignment = options.load_alignment(path, source["seconds"], source["native_rate"])
    notices = filter(None, [source["notice"], alignment.notice])
    source |= {"alignment": alignment.source, "notice": " ".join(notices) or None}
    rows = options.score_intervals(candidates, samples, source["rate"], alignment)
    return [row | source for row in rows]


def gain_by_phone(
    predictors: PredictorCollection,
    samples: ArrayLike,
    rate: int,
    alignment: AlignmentSource,
    *,
    tier: str | None = None,
    classes: PathLike | Mapping[str, str] | None = None,
    native_rate: int | None = None,
    alignment_rate: int | None = None,
    keep_rate: bool = False,
) -> Result:
    """Run predictors causally over a recording, and score each labelled interval.

    Parameters
    ----------
    predictors : list, or dict of {label: predictor}
    samples : array_like
    rate : int
    alignment : path-like, or iterable of (start, end, label)
        A .TextGrid, .phn, .phones or .lab file, or triples in seconds. An empty label is not
        scored.
    tier : str, optional
        The name or number of a TextGrid's tier. By default it is the one with a name such as
        "phones", or the only one.
    classes : path-like, or dict of {label: class}, optional
        A CSV file with the columns `label` and `class`. It overrides the built-in phone sets.
    native_rate : int, optional
        The sample rate of the recording's file in hertz, if `samples` was resampled.
    alignment_rate : int, optional
        Time units per second in a .phn or HTK file. By default it is inferred from the duration.
    keep_rate : bool
        As for `evaluate`.

    Returns
    -------
    Result
        With a row for each interval and predictor, and those for each class and label in `summary`.

    Raises
    ------
    InputError
        If the alignment is invalid, if its rate is ambiguous, or if neither ARPAbet nor the IPA
        covers the labels that `classes` lacks.

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("arctic_a0009.wav"), rate=8000)
    >>> result = sn.gain_by_phone(["rls"], samples, rate, sn.bundled("arctic_a0009.TextGrid"))
    >>> [(row["label"], row["class"]) for row in result.rows()[:2]]
    [('HH', 'voiceless fricative'), ('IY', 'vowel')]
    """
    candidates, input_rate = label_predictors(predictors), check_rate(rate)
    signal, rate = to_effective_rate(samples, rate, keep_rate, is_rate_fixed(candidates))
    options = PhoneOptions(tier=tier, classes=classes, alignment_rate=alignment_rate)
    phones = options.load_alignment(
        alignment, len(signal) / rate, check_rate(native_rate or input_rate)
    )
    options.phone_set = detect_phone_set({label for *_, label in phones.intervals}, options.classes)
    rows = options.score_intervals(candidates, signal, rate, phones)
    result = phones_report.summarise_recording(rows, candidates, phones)
    result = replace(result, input_paths=select_paths(classes))
    segments = {"": slice(0, len(signal))}
    return add_segment_metadata(
        result, signal, rate, segments, (samples, input_rate), **vars(options)
    )
