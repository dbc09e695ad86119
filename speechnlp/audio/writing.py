"""WAV encoding: exact files for analysis, and level-normalised ones for playback."""

import hashlib
import io

import numpy as np
import soundfile
from numpy.typing import ArrayLike
lazy from scipy.io import wavfile

from speechnlp.util.checks import Array, InputError, as_signal, check_integer, check_rate, to_array
from speechnlp.util.files import PathLike, open_atomic

PLAYBACK_PEAK = 0.5  # −6 dBFS
PLAYBACK_RMS = 0.1  # −20 dBFS: a steady tone at the same peak is far louder than speech
FADE_SECONDS = 0.005
# A signal shorter than the first duration is repeated to fill the second, with silent gaps.
MIN_PLAYBACK_SECONDS, REPEATED_SECONDS, GAP_SECONDS = 0.3, 1.5, 0.1
_FLOAT_TYPES = {"FLOAT": np.float32, "DOUBLE": np.float64}


def get_full_scale(samples: np.ndarray) -> tuple[float, float]:
    """Return (scale, offset) such that `samples / scale - offset` has full scale at ±1.

    64-bit integers, which Python's `int` becomes, count as 16-bit samples.
    """
    if samples.dtype.kind == "f":
        return 1.0, 0.0
    bits = 16 if samples.itemsize == 8 else 8 * samples.itemsize
    return 2.0 ** (bits - 1), float(samples.dtype.kind == "u")


def check_word_length(samples: np.ndarray) -> None:
    """Raise `InputError` if a 32-bit integer array may contain unshifted 16- or 24-bit values."""
    if samples.dtype.kind in "iu" and samples.itemsize == 4 and samples.size:
        peak = max(int(samples.max()), -int(samples.min()))
        # Samples that were shifted to the full scale of 32 bits have a zero low byte.
        if peak <= 2**23 and (samples & 0xFF).any():
            raise InputError(
                f"the {samples.dtype} samples peak at {peak}, so they may be 16-bit, 24-bit or"
                " quiet 32-bit values; divide them by their full scale, such as 32768"
            )


def scale_integers(samples: np.ndarray) -> Array:
    """Return floats unchanged, and integers divided by the full scale of their type."""
    signal = as_signal(samples)
    scale, offset = get_full_scale(samples)
    return signal if samples.dtype.kind == "f" else signal / scale - offset


def to_full_scale(samples: ArrayLike) -> Array:
    """Return `scale_integers(samples)`. Raise `InputError` if the word length is ambiguous."""
    check_word_length(array := to_array(samples))
    return scale_integers(array)


def hash_samples(samples: Array) -> str:
    """Return a SHA-256 of the sample values, in which −0 equals 0."""
    return hashlib.sha256(np.add(samples, 0.0, order="C").data).hexdigest()


def quantise(samples: Array, bits: int) -> Array:
    """Quantise uniformly to 2**bits − 1 mid-tread levels, with the peak at full scale."""
    step = np.abs(samples).max() / (2 ** (check_integer("bits", bits, 2, 32) - 1) - 1)
    return np.rint(samples / step) * step if step else samples


def write_audio(path: PathLike, samples: ArrayLike, rate: int) -> None:
    """Write a floating-point WAV file that stores the sample values exactly.

    The file has 32-bit samples if they represent every value, and 64-bit samples otherwise.

    Parameters
    ----------
    path : path-like
        The output file. An existing file is replaced atomically.
    samples : array_like, shape (n_samples,)
        One channel. Floats are written unscaled. Integers are divided by the full scale of
        their type, so that 16384 in an `int16` array becomes 0.5.
    rate : int
        The sample rate in hertz.

    Raises
    ------
    InputError
        If the file cannot be written, if `rate` is invalid, or if `samples` is empty or not
        finite. Also if `samples` is a 32-bit integer array whose values all fit in 24 bits and
        use the low byte, since its full scale is then ambiguous.

    Examples
    --------
    >>> sn.write_audio("half.wav", np.full(3, 16384, np.int16), 8000)
    >>> sn.read_audio("half.wav")
    (array([0.5, 0.5, 0.5]), 8000)
    """
    signal = to_full_scale(samples)
    with np.errstate(over="ignore"):
        is_float32_exact = np.array_equal(signal.astype(np.float32), signal)
    with open_atomic(path) as file:
        file.write(encode_wav(signal, rate, "FLOAT" if is_float32_exact else "DOUBLE"))


def encode_wav(samples: np.ndarray, rate: int, subtype: str) -> bytes:
    """Return a WAV file of a soundfile `subtype`. Equal samples give equal bytes."""
    # Encoded in memory, since libsndfile's callbacks would discard a disk-full error.
    buffer = io.BytesIO()
    if subtype in _FLOAT_TYPES:  # libsndfile would add a PEAK chunk with a timestamp
        wavfile.write(buffer, check_rate(rate), np.asarray(samples, _FLOAT_TYPES[subtype]))
    else:
        soundfile.write(buffer, samples, check_rate(rate), subtype, format="WAV")
    return buffer.getvalue()


def encode_float_wav(samples: Array, rate: int) -> bytes:
    """Return an unscaled 32-bit floating-point WAV file; 64-bit if the range requires it."""
    peak = max(samples.max(), -samples.min())
    return encode_wav(samples, rate, "FLOAT" if 1e-30 < peak < 1e30 else "DOUBLE")


def encode_playback_wav(
    samples: ArrayLike, rate: int, *, gain: float | None = None, repeat: bool = False
) -> bytes:
    """Return a 16-bit WAV file with short fades, at the playback level or at most at `gain`.

    NaN becomes zero. With `repeat`, a very short signal is repeated, with gaps.
    """
    signal, peak = _normalise_peak(samples)
    signal *= min(_compute_playback_gain(signal), np.inf if gain is None else gain * peak)
    ramp = np.linspace(0, 1, min(round(FADE_SECONDS * rate), len(signal) // 2))
    signal[: len(ramp)] *= ramp
    signal[len(signal) - len(ramp) :] *= ramp[::-1]
    if repeat and len(signal) < MIN_PLAYBACK_SECONDS * rate:
        cycle = np.pad(signal, (0, round(GAP_SECONDS * rate) or 1))
        signal = np.tile(cycle, -(-round(REPEATED_SECONDS * rate) // len(cycle)))
    return encode_wav(np.rint(signal * 32768).astype(np.int16), rate, "PCM_16")


def compute_shared_gain(original: Array, *other_signals: Array) -> float:
    """Return one playback gain for signals whose loudness is to be compared.

    A signal over 12 dB louder than `original` is ignored, since it would make the rest inaudible.
    """
    normalised = map(_normalise_peak, (original, *other_signals))
    gains = [_compute_playback_gain(signal) / peak for signal, peak in normalised if signal.any()]
    return min((gain for gain in gains if gain >= gains[0] / 4), default=1.0)


def _normalise_peak(samples: ArrayLike) -> tuple[Array, float]:
    """Return the finite samples divided by their peak and minus their mean, and that peak."""
    signal = np.array(samples, dtype=np.float64)
    finite = np.isfinite(signal)
    signal[~finite] = 0
    peak = float(np.abs(signal).max()) or 1.0
    signal /= peak
    signal[finite] -= signal[finite].mean() if finite.any() else 0
    return signal, peak


def _compute_playback_gain(signal: Array) -> float:
    """Return the highest gain that keeps `signal` within `PLAYBACK_PEAK` and `PLAYBACK_RMS`."""
    if not signal.any():
        return 1.0
    return float(min(PLAYBACK_PEAK / np.abs(signal).max(), PLAYBACK_RMS / signal.std()))
