"""Selecting the channel of a recording that contains the speech."""

import numpy as np

from speechnlp.util.checks import Array, InputError, as_signal
from speechnlp.util.decibels import ratio_to_db

_BLOCK_SECONDS = 0.04  # two cycles of mains hum, and a fraction of a syllable
# Fractions of a channel's energy in bursts. The interval between the two thresholds keeps two
# channels of the same speech from being classified differently.
MAX_STATIONARY_BURST_FRACTION = 0.02  # hum, noise and tones
MIN_SPEECH_BURST_FRACTION = 0.1
_MIN_RELATIVE_POWER = 1e-5  # a weaker channel may be an idle input beside a sustained vowel
_MIN_CONTRAST_DB = 6.0  # of a speaker's channel, between the speaker's intervals and the rest


def select_speech_channel(channels: Array, rate: int) -> int:
    """Return the index of the column of `channels`, shaped (frames, channels), to analyse.

    That is the one of highest power or, if that is stationary, the strongest one with bursts.
    """
    powers = np.array([as_signal(column, "the audio").var() for column in channels.T])
    strongest, *weaker_indices = np.argsort(-powers, kind="stable").tolist()
    if _measure_burst_fraction(channels[:, strongest], rate) >= MAX_STATIONARY_BURST_FRACTION:
        return strongest
    for index in weaker_indices:
        if (
            powers[index] > _MIN_RELATIVE_POWER * powers[strongest]
            and _measure_burst_fraction(channels[:, index], rate) > MIN_SPEECH_BURST_FRACTION
        ):
            return index
    return strongest


def select_speaker_channel(channels: Array, rate: int, is_speaking: np.ndarray) -> int:
    """Return the speech channel within the boolean mask `is_speaking` of one speaker.

    Raise `InputError` if only another channel's level follows the mask, as with crosstalk.
    """
    if is_speaking.all() or not is_speaking.any():
        return select_speech_channel(channels, rate)
    speaking_frames, other_frames = channels[is_speaking], channels[~is_speaking]
    selected = select_speech_channel(speaking_frames, rate)
    contrasts = ratio_to_db(speaking_frames.var(axis=0), other_frames.var(axis=0))
    if contrasts[selected] < min(_MIN_CONTRAST_DB / 2, contrasts.max() - _MIN_CONTRAST_DB):
        raise InputError(
            f"the channel is ambiguous: channel {selected} is the strongest within the labelled"
            f" intervals, but the level of channel {contrasts.argmax()} correlates with them;"
            f" pass channel={selected} or channel={contrasts.argmax()}"
        )
    return selected


def _measure_burst_fraction(samples: Array, rate: int) -> float:
    """Return the fraction of the energy that exceeds twice the lower quartile of block energies."""
    block_length = max(2, round(_BLOCK_SECONDS * rate))
    blocks = samples[: len(samples) // block_length * block_length].reshape(-1, block_length)
    # Differencing removes rumble, whose power fluctuates. A shorter lag would amplify noise.
    lag = max(1, rate // 2000)
    batches = np.array_split(blocks, 1 + len(blocks) // 512)  # bounds the temporary arrays
    energies = np.concatenate([np.sum((x[:, lag:] - x[:, :-lag]) ** 2, axis=1) for x in batches])
    # Exclude digital silence, and the loudest block, which may be a click.
    energies = np.sort(energies[energies > 0])[:-1]
    if len(energies) == 0:
        return 0.0
    noise_floor = energies[len(energies) // 4]  # the median of a single word lies in its vowel
    return float(np.maximum(energies - 2 * noise_floor, 0).sum() / energies.sum())
