"""`speechnlp fit`: train one model on recordings and save it, to be tested on others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from glob import glob
from pathlib import Path
from typing import Any

from speechnlp.audio.reading import DEFAULT_MAX_RATE, Recording, read_recording
from speechnlp.corpus.discovery import find_audio
from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.split import check_longer_than_context
from speechnlp.frontend.activity import extract_nonsilent
from speechnlp.frontend.segments import seconds_to_slice
from speechnlp.storage.models import check_model_path, require_storable, save
from speechnlp.storage.output_directory import create_output_directory
from speechnlp.util.checks import Array, InputError, check_not_constant, prefix_errors
from speechnlp.util.progress import track_progress
from speechnlp.util.version import __version__

_NO_TRAINING = (
    "This is no training: the predictor learns at every sample, and forgets within seconds. The"
    " saved state only gives it a warm start, which hardly moves its gain."
)
_FINE_TUNING = (
    " Its network is still the shipped one. To train that on your speech, run"
    " recipes/train_online.py FOLDER --save MODEL."
)


def fit_and_save(
    candidate: LabelledPredictor,
    sources: Sequence[Path],
    target: Path,
    times: Mapping[str, Any],
    **reading: Any,
) -> tuple[list[str], dict[str, Any]]:
    """Train on files, wildcards and folders, and save. Return what to say, and the JSON object."""
    require_storable(candidate.predictor)
    check_model_path(target)
    create_output_directory(target.parent)
    paths = [path for each in sources for path in _expand_wildcards(each) or [each]]
    usable, excluded = _read_all(candidate, paths, times, reading)

    # Each recording counts alike, whatever its level and offset.
    (audio, first), *others = usable.values()
    signals = [first, *(first.mean() + (x - x.mean()) * first.std() / x.std() for _, x in others)]
    model = candidate.predictor.fit(signals, audio.rate)
    save(model, target, trained_on=[each.samples for each, _ in usable.values()])

    size, seconds = model.n_parameters, sum(map(len, signals)) / audio.rate
    notices = [f"{path}: {each.notice}" for path, (each, _) in usable.items() if each.notice]
    saved = f"{candidate.label} ({size} parameters, from {seconds:.1f} s at {audio.rate} Hz)"
    if candidate.is_adaptive:
        saved = f"the state of {candidate.label} after {seconds:.1f} s at {audio.rate} Hz"
        notices.insert(0, _NO_TRAINING + _FINE_TUNING * bool(getattr(model, "weights_", None)))
    messages = [
        f"Saved {saved} to {target}",
        *(f"Left out {path}: {reason}" for path, reason in excluded.items()),
    ]
    row = {"predictor": candidate.label, "n_parameters": size, "seconds": seconds}
    return messages + notices, {
        "results": [row | {"n_files": len(usable)}],
        "model": str(target),
        "rate": audio.rate,
        "failures": [{"file": path, "reason": reason} for path, reason in excluded.items()],
        "notices": notices,
        "version": __version__,
    }


def _expand_wildcards(pattern: Path) -> list[Path]:
    """The shells of Windows leave wildcards to the program."""
    return [] if pattern.exists() else sorted(map(Path, glob(str(pattern))))  # noqa: PTH207


def _read_all(
    candidate: LabelledPredictor,
    paths: Sequence[Path],
    times: Mapping[str, Any],
    reading: dict[str, Any],
) -> tuple[dict[Path, tuple[Recording, Array]], dict[str, str]]:
    """Return each recording with its training samples, and why a folder's others are left out."""
    excluded: dict[str, str] = {}
    usable: dict[Path, tuple[Recording, Array]] = {}
    files = [
        file
        for path in paths
        for file in ([path / name for name in find_audio(path).names] if path.is_dir() else [path])
    ]

    def read(path: Path, **options: Any) -> None:
        usable.pop(path, None)
        try:
            audio = read_recording(path, require_full_band=True, **options)
            with prefix_errors(path):
                start, end, length = times["start"], times["end"], len(audio.samples) / audio.rate
                end = min(end, length) if end and path not in paths else end  # as in a corpus
                span = seconds_to_slice(len(audio.samples), audio.rate, start, end)
                check_longer_than_context(span, candidate.predictor)
                training_samples = extract_nonsilent(audio.samples, audio.rate, span)
                check_not_constant(training_samples, "the training samples")
            usable[path] = audio, training_samples
        except InputError as error:
            if path in paths:
                raise
            excluded[str(path)] = str(error).removeprefix(f"{path}: ")

    for path in track_progress(files, "reading"):
        read(path, **reading)
    if not usable:
        raise InputError("no file can be used; {}: {}".format(*next(iter(excluded.items()))))
    rates = Counter(audio.rate for audio, _ in usable.values())
    rate = rates.most_common(1)[0][0]
    for path in [path for path, (audio, _) in usable.items() if audio.rate != rate]:
        if path in paths:
            raise InputError(
                f"{path}: is analysed at {usable[path][0].rate} Hz, but another file at {rate} Hz; "
                f"add --rate {min(*rates, DEFAULT_MAX_RATE)}"
            )
        read(path, **reading | {"rate": rate})
    return usable, excluded
