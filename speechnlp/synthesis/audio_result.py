"""Shared by `synthesize` and `resynthesize`: the playable result type, and excitation helpers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.writing import encode_playback_wav
from speechnlp.predictors.protocol import Predictor
from speechnlp.predictors.validation import predict_checked
from speechnlp.util.checks import Array, as_signal, check_rate
from speechnlp.util.files import PathLike, open_atomic
from speechnlp.util.text import format_audio_player, format_record_table

EXCITATIONS = ("auto", "none", "noise", "pulses", "residual")


@dataclass(frozen=True, eq=False)
class AudioResult:
    """A signal that a notebook displays as an audio player.

    Attributes
    ----------
    samples : ndarray of shape (n_samples,)
        The signal, in the units of the input.
    rate : int
        The sample rate, in hertz.
    """

    samples: Array = field(repr=False)
    rate: int

    def write(self, path: PathLike) -> None:
        """Write a 16-bit WAV file for playback, with a normalised level and 5 ms fades.

        Use `sn.write_audio` to store the exact values instead.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.

        Raises
        ------
        InputError
            If `path` cannot be written.
        """
        with open_atomic(path) as file:
            file.write(encode_playback_wav(self.samples, self.rate))

    def summary(self) -> dict[str, Any]:
        """Return the measurements and settings of the result.

        Returns
        -------
        dict
            Empty for a plain signal.
        """
        return {}

    def _repr_html_(self) -> str:
        table = format_record_table(self.summary()) if self.summary() else ""
        return table + format_audio_player(
            encode_playback_wav(self.samples, self.rate, repeat=True)
        )


def play(samples: ArrayLike, rate: int) -> AudioResult:
    """Return a signal as an object that a notebook displays as an audio player.

    Parameters
    ----------
    samples : array_like
        The mono signal, at any scale. The player normalises its level, and repeats a very short
        signal.
    rate : int
        The sample rate, in hertz.

    Returns
    -------
    AudioResult
        The player appears if this is the last expression of a cell. `write(path)` saves a WAV file.

    Raises
    ------
    InputError
        If `samples` is empty, not mono or not finite, or if `rate` is out of range.

    Examples
    --------
    >>> sn.play(np.sin(0.3 * np.arange(8000)), 8000).write("tone.wav")
    """
    return AudioResult(as_signal(samples), check_rate(rate))


def compute_residual(model: Predictor, samples: Array) -> Array:
    """Return the one-step prediction residual of `samples[model.context:]`."""
    return (samples - predict_checked(model, samples.copy()))[model.context :]


def compute_rms(values: Array) -> float:
    """Return the root mean square of `values`."""
    return float(np.sqrt(values @ values / len(values)))
