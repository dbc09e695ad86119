"""Sample rate conversion, and the limits on the size of a signal."""

import numpy as np
lazy from scipy.signal import resample_poly

from speechnlp.audio.digital_silence import find_silences, remove_silence
from speechnlp.util.checks import MAX_RATE, MAX_SAMPLES, Array, InputError, as_signal


def check_size_limits(frame_count: int, channel_count: int, rate: int) -> None:
    """Raise `InputError` if the sample count over all channels, or the rate, exceeds its limit."""
    if rate > MAX_RATE:
        raise InputError(f"the sample rate of {rate} Hz exceeds the limit of {MAX_RATE} Hz")
    if (sample_count := frame_count * channel_count) > MAX_SAMPLES:
        raise InputError(
            f"{sample_count} samples exceed the limit of {MAX_SAMPLES}; split the file"
        )


def resample(samples: Array, rate: int, new_rate: int) -> Array:
    """Resample from `rate` to `new_rate` hertz with SciPy's polyphase filter.

    Its transition band is centred on the Nyquist frequency, so white noise stays white. A filter
    that removes all aliasing would leave a stopband, which inflates the prediction gain. Edge
    padding keeps the constant padding of `samples` constant.
    """
    if new_rate == rate:
        return samples
    check_size_limits(len(samples) * new_rate // rate, 1, new_rate)
    resampled = resample_poly(samples - samples[0], new_rate, rate, padtype="edge") + samples[0]
    length = max(1, round(len(samples) * new_rate / rate))
    return as_signal(resampled[:length], f"the audio at {new_rate} Hz")


def resample_nonsilent(samples: Array, rate: int, new_rate: int) -> Array:
    """Resample without the digital silences, whose edges would ring, and reinsert them."""
    if new_rate == rate:
        return samples
    silences = find_silences(samples, rate)
    removed_counts = np.append(0, np.cumsum(np.diff(silences)))
    if removed_counts[-1] in (0, len(samples)):
        return resample(samples, rate, new_rate)
    resampled = resample(remove_silence(samples, silences), rate, new_rate)
    indices = np.rint((silences[:, 0] - removed_counts[:-1]) * new_rate / rate).astype(int)
    lengths = np.diff(np.rint(removed_counts * new_rate / rate).astype(int))
    return np.insert(resampled, indices.repeat(lengths), samples[silences[:, 0]].repeat(lengths))
