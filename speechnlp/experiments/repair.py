"""`speechnlp repair`: restore clipped, clicking and interrupted speech."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.metadata import Metadata, read_metadata
from speechnlp.audio.reading import read_channels
from speechnlp.audio.writing import check_word_length, get_full_scale
from speechnlp.evaluation.labelled_predictor import LabelledPredictor, freeze_fitted
from speechnlp.experiments import repair_report
from speechnlp.predictors.causal import require_rate
from speechnlp.predictors.protocol import PredictorLike
from speechnlp.report.result import Result
from speechnlp.report.section import File
from speechnlp.restoration.inpainting import Inpainter
from speechnlp.restoration.output import (
    REPAIRED_SUFFIX,
    RepairedFile,
    encode_repaired_wav,
    get_repair_owner,
)
from speechnlp.restoration.repair import repair_channel
from speechnlp.restoration.validation import check_channels, to_channels
from speechnlp.storage.manifest import Owner
from speechnlp.storage.output_directory import check_no_conflicts, make_input_filter, write_output
from speechnlp.util.checks import (
    Array,
    InputError,
    check_flag,
    check_range,
    prefix_errors,
    to_array,
)
from speechnlp.util.defaults import REPAIR_PREDICTOR
from speechnlp.util.files import PathLike


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Repaired(Result):
    """A `Result` with the repaired samples. `rows()` lists the damage.

    Attributes
    ----------
    samples : ndarray
        float64, in the shape and the units of the input.
    original : ndarray
        The input.
    rate : int

    Examples
    --------
    >>> sn.repair(np.zeros(800), 8000).samples.shape
    (800,)
    """

    samples: Array
    original: np.ndarray
    rate: int

    def write(self, path: PathLike, *, keep_level: bool = False) -> str:
        """Write the repaired samples to a WAV file.

        Parameters
        ----------
        path : path-like
            Must end in ".wav".
        keep_level : bool
            By default, a file whose repaired peaks exceed full scale is attenuated by the smallest
            power of two that fits. True writes floats above full scale instead.

        Returns
        -------
        str
            The sample format and any gain, such as "24-bit integers at -6.02 dB".

        Raises
        ------
        InputError
            If `path` exists, and is not an unchanged repair of the same recording.
        """
        target = Path(path)
        if target.suffix.lower() != ".wav":
            raise InputError(f"{path}: a repair is written as WAV, so its name must end in .wav")
        file, owner = self._encode(keep_level, Metadata())
        write_output(target, file.content, owner)
        return file.sample_format + (f" at {file.gain_db:.2f} dB" if file.gain_db else "")

    def save(
        self,
        folder: PathLike,
        *,
        figure_format: str = "svg",
        name: str = "recording",
        keep_level: bool = False,
    ) -> None:
        """Write what `Result.save` writes, and NAME.repaired.wav.

        Parameters
        ----------
        folder : path-like
            The output directory.
        figure_format : {"svg", "pdf"}
        name : str
            Each recording in one directory needs a different name.
        keep_level : bool
            As for `write`.

        Raises
        ------
        InputError
            If the repair of another recording, or any foreign or changed file, would be
            overwritten. Nothing is written then.
        """
        result = _attach_wav(self, name + REPAIRED_SUFFIX, *self._encode(keep_level, Metadata()))
        Result.save(result, folder, figure_format=figure_format)

    def _encode(self, keep_level: bool, metadata: Metadata) -> tuple[RepairedFile, Owner]:
        check_word_length(self.original)
        scale, offset = get_full_scale(self.original)
        repaired, original = (
            to_channels(array).astype(np.float64) / scale - offset
            for array in (self.samples, self.original)
        )
        keep_level = check_flag("keep_level", keep_level)
        file = encode_repaired_wav(repaired, original, self.rate, keep_level, metadata)
        return file, get_repair_owner(original, self.rate)


def _attach_wav(result: Result, name: str, file: RepairedFile, owner: Owner) -> Result:
    """Return a result that also writes the repaired file `name`, and describes it."""
    summary, wav = file.summarise(), File(name, file.content, owner)
    return replace(
        result,
        attachments=lambda: chain(result.attachments(), [wav]),
        notes=[*repair_report.describe_output(summary), *result.notes],
        source=f"{result.source} The result is {name}, in {file.sample_format}.",
        facts={"repaired_file": name} | summary | result.facts,
    )


def repair(
    samples: ArrayLike,
    rate: int,
    *,
    missing: ArrayLike | Iterable[tuple[float, float]] | None = None,
    predictor: PredictorLike = REPAIR_PREDICTOR,
    refine: bool = True,
) -> Repaired:
    """Restore clipping, wraparound, dropouts and clicks. All other samples stay exact.

    Noise, hum and reverberation are out of scope.

    Parameters
    ----------
    samples : array_like
        Of the shape (n,) or (n, channels). NaN and infinite values count as dropouts.
    rate : int
        From 4 to 192 kHz.
    missing : array_like, optional
        The samples to fill, in place of detection: a boolean mask for all channels or for each,
        or (start, end) pairs in seconds.
    predictor : str, Predictor or scikit-learn regressor
        It extrapolates into each damaged run from both sides. One that is fitted,
        loaded or pretrained is used as it is, and any other starts cold.
    refine : bool
        Whether least squares then refines that estimate. Without it, the predictor's own is kept.

    Returns
    -------
    Repaired
        Suspected damage, and damage that lasts over 100 ms, is listed and left unchanged.

    Raises
    ------
    InputError
        If `samples` or `missing` has a wrong shape, if `rate` is out of range, or if it cannot be
        determined whether `predictor` is trained.

    Examples
    --------
    >>> speech, rate = sn.read_audio(sn.bundled("arctic_a0009.wav"))
    >>> clipped = np.clip(speech, -0.2, 0.2)
    >>> repaired = sn.repair(clipped, rate)
    >>> repaired.rows()[0]["kind"]
    'clipping'
    >>> bool(np.std(repaired.samples - speech) < 0.5 * np.std(clipped - speech))
    True
    """
    original, (candidate,) = to_array(samples), freeze_fitted([predictor])
    channels, rate = check_channels(original, rate)
    repaired, rows = repair_channels(
        channels, rate, candidate, check_flag("refine", refine), missing
    )
    settings = get_settings(candidate, refine, missing is None)
    result = repair_report.summarise_recording(channels, repaired, rate, rows, settings)
    return Repaired(
        **vars(result), samples=repaired.reshape(original.shape), original=original, rate=rate
    )


def repair_file(path: Path, output_directory: Path, keep_level: bool, **options: Any) -> Result:
    """Repair a file, and return a result that includes the repaired WAV file."""
    audio, name = read_channels(path), path.stem + REPAIRED_SUFFIX
    owners = {name: get_repair_owner(audio.channels, audio.rate)}
    check_no_conflicts(output_directory, owners, make_input_filter([path]))
    with prefix_errors(path):
        repaired = repair(audio.channels, audio.rate, **options)
    result = _attach_wav(repaired, name, *repaired._encode(keep_level, read_metadata(path)))
    return replace(
        result,
        notes=[*audio.notices.values(), *result.notes],
        source=f"The recording is {path.name}. {result.source}",
        facts={"file": str(path), "notice": audio.notice or None} | result.facts,
    )


def get_settings(candidate: LabelledPredictor, refine: bool, searched: bool) -> dict[str, Any]:
    """Return the options that a result lists."""
    named = {"predictor": candidate.label, "pretrained": candidate.frozen}
    return named | {"refine": refine, "searched": searched}


def repair_channels(
    channels: np.ndarray, rate: int, candidate: LabelledPredictor, refine: bool, missing: Any = None
) -> tuple[Array, list[dict[str, Any]]]:
    """Return the repair of validated (frames, channels), and a row for each finding."""
    require_rate(candidate.predictor, rate)
    inpainter = Inpainter(candidate.predictor, rate, refine)
    masks = None if missing is None else _build_masks(missing, channels.shape, rate)
    repaired, rows = channels.astype(np.float64), list[dict[str, Any]]()
    for index, channel in enumerate(repaired.T):
        mask = None if masks is None else masks[:, index]
        channel[:], findings = repair_channel(channel, inpainter, mask)
        rows += [{"channel": index} | row for row in findings]
    return repaired, rows


def _build_masks(missing: Any, shape: tuple[int, ...], rate: int) -> np.ndarray:
    """Return (frames, channels), true where a sample is to be filled."""
    if not isinstance(missing, Iterable):
        raise InputError(f"missing must be a mask or (start, end) pairs, not {missing!r}")
    listed: Any = np.atleast_1d(missing) if isinstance(missing, np.ndarray) else list(missing)
    if len(listed) and np.asarray(listed[0]).dtype == bool:
        mask = to_channels(np.asarray(listed, bool))
        if len(mask) != shape[0] or mask.shape[1] not in (1, shape[1]):
            raise InputError(
                f"missing has the shape {np.shape(listed)}, but a mask needs {shape[0]} rows, and"
                f" one column or {shape[1]}"
            )
        return np.broadcast_to(mask, shape)
    mask = np.zeros((shape[0], 1), bool)
    for pair in listed:
        if np.ndim(pair) == 0:
            raise InputError(
                f"missing must be a boolean mask, or a list of (start, end) pairs; got the element"
                f" {pair}"
            )
        with prefix_errors(f"the missing span {tuple(pair)}"):
            start, end = check_range("the span", pair)
        first, stop = round(start * rate), round(end * rate)
        if not 0 <= first < stop <= len(mask):
            problem = (
                "holds no sample"
                if first == stop
                else f"reaches outside the recording's {len(mask) / rate:g} s"
            )
            raise InputError(f"the missing span from {start:g} to {end:g} s {problem}")
        mask[first:stop] = True
    return np.broadcast_to(mask, shape)
