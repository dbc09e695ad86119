"""Saved models: a versioned .npz file without pickle. docs/saved-models.md specifies the format."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from speechnlp.audio.decoding import AUDIO_SUFFIXES
from speechnlp.predictors.protocol import Predictor
from speechnlp.predictors.registry import (
    PREDICTORS,
    format_predictor,
    get_registered_name,
    make_predictor,
)
from speechnlp.storage.fingerprints import (
    FINGERPRINT_OFFSETS_SECONDS,
    compute_fingerprints,
    compute_version_1_hash,
    contains_fingerprint,
)
from speechnlp.storage.manifest import Owner
from speechnlp.storage.migration import MIGRATIONS
from speechnlp.storage.output_directory import check_no_conflicts, write_output
from speechnlp.util.checks import (
    Array,
    InputError,
    Signals,
    as_signals,
    check_choice,
    check_integer,
)
from speechnlp.util.files import PathLike

FORMAT = "speechnlp-model"
VERSION = 3
PRETRAINED_MODE = "pretrained"  # the mode label of a frozen model with unknown training data
MAX_UNCOMPRESSED_BYTES = 2**28
_OWNER = Owner("fit or sn.save")
_PARSE_ERRORS = (
    ValueError, KeyError, TypeError, AttributeError, EOFError, RuntimeError, zipfile.BadZipFile,
    zlib.error,
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Provenance:
    """What is known about a frozen model's training data, and its overlap with the test data."""

    fingerprints: np.ndarray | None = None
    version_1_hashes: list[str] | None = None
    unseen: bool = False  # whether the user declares that the test data is not training data
    recognised: bool = False  # whether `match_recording` identified it as training data

    def match_recording(self, samples: Array, rate: int) -> Provenance:
        """Return a provenance that records whether `samples` is one of the training recordings.

        Call it before `samples` is trimmed or noise is added. The result has no fingerprints or
        hashes, so later calls keep this outcome.
        """
        is_match = (
            self.fingerprints is not None and contains_fingerprint(self.fingerprints, samples, rate)
        ) or (self.version_1_hashes and compute_version_1_hash(samples) in self.version_1_hashes)
        return Provenance(unseen=self.unseen, recognised=self.recognised or bool(is_match))

    def get_mode_label(self, is_adaptive: bool) -> str:
        """Return the mode label of the model's gain on the recording.

        Fingerprints miss short clips and filtered copies, so "held-out" requires the user's
        declaration, `unseen`.
        """
        if self.recognised:
            return "in-sample"
        if not self.unseen:
            return PRETRAINED_MODE
        return "causal" if is_adaptive else "held-out"


def save(predictor: Predictor, path: PathLike, *, trained_on: Signals | None = None) -> None:
    """Save a fitted built-in predictor as a NumPy .npz archive without pickle.

    Parameters
    ----------
    predictor : Predictor
        A fitted `lpc`, `lowd`, `dynamic`, `rls` or `online` predictor.
    path : path-like
        The file to write; no suffix is appended. An existing file is replaced only if it is empty,
        or if `save` wrote it at this path and it is unchanged.
    trained_on : array_like or list of array_like, optional
        The training signals, at the predictor's rate. Their fingerprints are stored, so that the
        commands label a gain on these recordings as in-sample.

    Raises
    ------
    InputError
        If the predictor is not built in or not fitted, or if `path` is a directory, has the suffix
        of an audio file, cannot be written, or is a file that must not be replaced.

    Examples
    --------
    >>> tone = np.sin(0.3 * np.arange(800))
    >>> sn.save(sn.make_predictor("lpc").fit(tone, 8000), "tone.npz", trained_on=tone)
    """
    name = require_storable(predictor)
    model: Any = predictor  # a registered class, which has more members than the protocol
    header = {"format": FORMAT, "version": VERSION, "predictor": name, "options": model.options}
    state = model.get_state()
    if trained_on is not None:
        signals = as_signals(trained_on)
        fingerprints = [compute_fingerprints(signal, model.rate_) for signal in signals]
        state["trained_on"] = np.concatenate(fingerprints)
    _check_file_name(Path(path))
    np.savez_compressed(content := io.BytesIO(), header=json.dumps(header), **state)
    write_output(Path(path), content.getvalue(), _OWNER)


def require_storable(predictor: Predictor) -> str:
    """Return the registered name of `predictor`, or raise `InputError` if it has none.

    Only registered predictors are saved, so that loading a file never imports code that it names.
    """
    name = get_registered_name(predictor)
    if name is None:
        raise InputError(
            f"{format_predictor(predictor)} cannot be saved; predictor must be one of"
            f" {', '.join(PREDICTORS)}, and not a subclass"
        )
    return name


def check_model_path(path: Path) -> None:
    """Raise the `InputError` that `save` would raise for `path`. Call it before training."""
    _check_file_name(path)
    check_no_conflicts(path.parent, {path.name: _OWNER})


def _check_file_name(path: Path) -> None:
    """Raise `InputError` if `path` is a directory or has the suffix of an audio file."""
    if path.is_dir():
        raise InputError(f"{path}: is a directory; save the model as NAME.npz")
    if path.suffix.lower() in AUDIO_SUFFIXES:
        raise InputError(f"{path}: has the suffix of an audio file; save the model as NAME.npz")


def load(path: PathLike) -> Predictor:
    """Load a predictor that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : path-like
        The model file.

    Returns
    -------
    Predictor
        The fitted predictor. It has `pretrained = True`, so no function of this package fits it
        again.

    Raises
    ------
    InputError
        If the file is unreadable, corrupt, not a speechnlp model, of a newer format version, or
        larger than 256 MiB uncompressed.

    Examples
    --------
    >>> sn.save(sn.make_predictor("rls:order=4").fit(np.zeros(1), 8000), "rls.npz")
    >>> sn.load("rls.npz")
    RLSPredictor(order=4)
    """
    return read_model(path)[0]


def read_model(path: PathLike) -> tuple[Predictor, Provenance]:
    """Read a model file, migrate it to the current version, and return it with its provenance."""
    try:
        state = _read_arrays(Path(path))
        header = json.loads(state.pop("header").item())
        if header["format"] != FORMAT:
            raise ValueError(f"format must be {FORMAT!r}; got {header['format']!r}")
        if header["version"] > VERSION:
            raise InputError(
                f"has format version {header['version']}, but this speechnlp reads up to "
                f"{VERSION}; upgrade speechnlp"
            )
        name = check_choice("predictor", header["predictor"], PREDICTORS)
        options = header["options"]
        for migrate in MIGRATIONS[check_integer("the format version", header["version"]) - 1 :]:
            migrate(name, options, state)
        fingerprints = None
        if "trained_on" in state:
            fingerprints = state.pop("trained_on").reshape(-1, len(FINGERPRINT_OFFSETS_SECONDS))
        predictor: Any = make_predictor(name, **options)
        predictor.set_state(state)
        predictor.pretrained = True
        predictor.provenance_ = Provenance(fingerprints, header.get("trained_on"))
        return predictor, predictor.provenance_
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except _PARSE_ERRORS as error:
        cause = f"missing key {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: corrupt, or not a speechnlp model ({cause})") from None


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays of an .npz file by name, after checking its uncompressed size."""
    with zipfile.ZipFile(path) as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
        if byte_count > MAX_UNCOMPRESSED_BYTES:
            raise InputError(
                f"has an uncompressed size of {byte_count} bytes; the limit is"
                f" {MAX_UNCOMPRESSED_BYTES >> 20} MiB"
            )
        # `archive.read` verifies a member's CRC before NumPy parses any of it.
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(name)))
            for name in archive.namelist()
        }
