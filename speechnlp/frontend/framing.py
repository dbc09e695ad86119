"""Short-time analysis: windows, framing, and the alignment of frames with hops."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from speechnlp.util.checks import Array, InputError, as_signal, check_choice, check_integer

_WINDOWS: dict[str, Callable[[int], np.ndarray]] = {
    "hamming": np.hamming,
    "hann": np.hanning,
    "blackman": np.blackman,
    "rectangular": np.ones,
    "gaussian": lambda length: np.exp(-12 * np.linspace(-1, 1, length) ** 2),  # as in Praat
}


def make_window(name: str, length: int) -> Array:
    """Return the symmetric window `name`, of `length` samples."""
    return _WINDOWS[check_choice("window", name, _WINDOWS)](length)


def count_frames(n_samples: int, frame_length: int, hop_length: int) -> int:
    """Return the number of complete frames in `n_samples`. Raise `InputError` if there is none."""
    check_integer("frame_length", frame_length)
    check_integer("hop_length", hop_length)
    if n_samples < frame_length:
        raise InputError(
            f"the signal has {n_samples} samples; it needs at least frame_length = {frame_length}"
        )
    return 1 + (n_samples - frame_length) // hop_length


def frame(
    samples: ArrayLike, *, frame_length: int, hop_length: int, window: str | None = None
) -> Array:
    """Slice a signal into frames, without padding.

    Parameters
    ----------
    samples : array_like
        The mono signal.
    frame_length : int
        The length of a frame, in samples.
    hop_length : int
        The distance between the starts of consecutive frames, in samples.
    window : {"hamming", "hann", "blackman", "rectangular", "gaussian"}, optional
        The symmetric window that multiplies each frame.

    Returns
    -------
    ndarray of shape (n_frames, frame_length)
        Row i starts at sample i·hop_length. Without `window`, it is a read-only view.

    Raises
    ------
    InputError
        If a length is not a positive integer, if `window` is unknown, or if `samples` is not a
        finite mono signal of at least `frame_length` samples.
    """
    signal = as_signal(samples)
    count_frames(len(signal), frame_length, hop_length)
    frames = sliding_window_view(signal, frame_length)[::hop_length]
    return frames if window is None else frames * make_window(window, frame_length)


def slice_with_padding(samples: Array, start: int, stop: int, pad_value: float = 0.0) -> Array:
    """Return a copy of the samples in [start, stop), with `pad_value` at out-of-range indices."""
    result = np.full(stop - start, pad_value)
    valid_start, valid_stop = max(start, 0), min(stop, len(samples))
    if valid_start < valid_stop:
        result[valid_start - start : valid_stop - start] = samples[valid_start:valid_stop]
    return result


@dataclass(frozen=True)
class FrameSchedule:
    """Consecutive hops that cover [start, stop), with one analysis frame per hop.

    A frame starts `frame_offset` samples after its hop does. All lengths are in samples.
    """

    start: int
    stop: int
    hop_length: int
    frame_length: int
    frame_offset: int
    pad_value: float = 0.0  # the value at indices outside the signal

    @classmethod
    def from_span(
        cls, span: slice, rate: int, frame_seconds: float, hop_seconds: float, pad_value: float
    ) -> Self:
        """Return the schedule that covers `span`, with each frame centred on its hop."""
        length, hop = (max(1, round(seconds * rate)) for seconds in (frame_seconds, hop_seconds))
        return cls(span.start, span.stop, hop, length, -((length - hop) // 2), pad_value)

    @property
    def starts(self) -> range:
        """The index of the first sample of each hop."""
        return range(self.start, self.stop, self.hop_length)

    def split_into_batches(self, n_samples: int = 2**16) -> list[Self]:
        """Split into consecutive schedules of about `n_samples`, and of at least one hop."""
        step = self.hop_length * max(1, n_samples // self.hop_length)
        starts = range(self.start, self.stop, step)
        return [replace(self, start=start, stop=min(start + step, self.stop)) for start in starts]

    def iterate_frame_batches(self, samples: Array) -> Iterator[Array]:
        """Yield the frames of `samples` in batches of shape (n_frames, frame_length)."""
        for batch in self.split_into_batches():
            segment = batch.extract_frame_span(samples)
            yield sliding_window_view(segment, self.frame_length)[:: self.hop_length]

    def extract_frame_span(self, samples: Array, left_context: int = 0) -> Array:
        """Return the padded segment that all frames cover, preceded by `left_context` samples."""
        start = self.start + self.frame_offset - left_context
        stop = self.starts[-1] + self.frame_offset + self.frame_length
        return slice_with_padding(samples, start, stop, self.pad_value)
