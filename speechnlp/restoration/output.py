"""WAV encoding of a repaired recording."""

from math import ceil, log2, log10
from typing import Any, NamedTuple

import numpy as np

from speechnlp.audio.metadata import Metadata, encode_tagged_wav
from speechnlp.audio.writing import hash_samples
from speechnlp.storage.manifest import Owner
from speechnlp.util.checks import Array, replace_nonfinite

REPAIRED_SUFFIX = ".repaired.wav"
MAX_OUTPUT_PEAK = 1 - 2.0**-15  # the largest 16-bit value
_DESCRIPTIONS = {
    "PCM_16": "16-bit integers",
    "PCM_24": "24-bit integers",
    "FLOAT": "32-bit floats",
    "DOUBLE": "64-bit floats",
}


class RepairedFile(NamedTuple):
    """An encoded repair."""

    content: bytes
    sample_format: str  # such as "16-bit integers"
    gain_db: float  # 0, or a multiple of −6.02
    peak: float  # after that gain
    dropped_metadata: list[str]

    def summarise(self) -> dict[str, Any]:
        """Return the columns that describe the file."""
        dropped = ", ".join(self.dropped_metadata) or None
        levels = {"peak": self.peak, "output_gain_db": self.gain_db}
        return levels | {"format": self.sample_format, "dropped_metadata": dropped}


def get_repair_owner(original: Array, rate: int) -> Owner:
    """Return the manifest owner for `original`, so that only its repairs overwrite the file."""
    return Owner("repair", f"{hash_samples(replace_nonfinite(original))} {rate}")


def encode_repaired_wav(
    repaired: Array, original: Array, rate: int, keep_level: bool, metadata: Metadata
) -> RepairedFile:
    """Encode `repaired` (frames, channels) as a WAV file. NaN becomes zero.

    Unless `keep_level` is set, a repair that has raised the peak above full scale is attenuated by
    the smallest sufficient power of two. Unchanged samples then remain exact apart from that gain.
    """
    repaired, original = replace_nonfinite(repaired), replace_nonfinite(original)
    peak, gain = float(np.abs(repaired).max()), 1.0
    if not keep_level and peak > 1 and peak > np.abs(original).max():
        gain = 2.0 ** -ceil(log2(peak / MAX_OUTPUT_PEAK))
    subtype, samples = _quantise_to_smallest_format(repaired, original, gain)
    content, dropped = encode_tagged_wav(samples, rate, subtype, metadata)
    return RepairedFile(content, _DESCRIPTIONS[subtype], 20 * log10(gain), gain * peak, dropped)


def _quantise_to_smallest_format(
    repaired: Array, original: Array, gain: float
) -> tuple[str, np.ndarray]:
    """Return the smallest subtype that holds gain·`original` exactly, and gain·`repaired` in it."""
    blocks = np.array_split(original, 1 + original.size // 2**20)  # bounds the temporary arrays
    for bits, dtype, shift in (16, np.int16, 0), (24, np.int32, 8):
        full_scale = 2.0 ** (bits - 1)
        scale = gain * full_scale
        low, high = np.rint([scale * repaired.min(), scale * repaired.max()])
        is_in_range = -full_scale <= low and high < full_scale
        if is_in_range and not any((block * scale % 1).any() for block in blocks):
            scaled = scale * repaired
            return f"PCM_{bits}", np.left_shift(np.rint(scaled, out=scaled).astype(dtype), shift)
    with np.errstate(over="ignore"):
        single = (gain * repaired).astype(np.float32)
        is_finite = np.isfinite(single).all()
        if is_finite and all((block.astype(np.float32) == block).all() for block in blocks):
            return "FLOAT", single
    return "DOUBLE", gain * repaired
