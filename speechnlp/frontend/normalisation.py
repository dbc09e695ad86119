"""Invertible affine normalisation of offset, level and polarity, either global or running."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from speechnlp.jit.compiler import kernel
from speechnlp.util.checks import Array, Signals, as_signals, check_choice

NORMALISATIONS = ("standard", "minmax", "peak")
RUNNING_WINDOW_SECONDS = 0.032  # window length of running normalisation


@dataclass(frozen=True)
class Normalisation:
    """The affine map x → (x − offset) / scale.

    Parameters
    ----------
    offset : float
        The value that maps to 0, in the units of the signal.
    scale : float
        The divisor, in the units of the signal. A negative scale inverts the polarity. A scale of
        0, which `fit` returns for a constant signal, maps every value to 0.
    """

    offset: float
    scale: float

    @classmethod
    def fit(cls, signals: Signals, method: str = "standard", *, flip: bool = False) -> Self:
        """Estimate the offset and the scale from one or more signals.

        Parameters
        ----------
        signals : array_like or list of array_like
            One mono signal, or several whose samples are pooled.
        method : {"standard", "minmax", "peak"}
            "standard" gives mean 0 and standard deviation 1, "minmax" gives the range [0, 1],
            and "peak" gives mean 0 and a maximum absolute value of 1.
        flip : bool
            Whether to invert the polarity, by a negative scale.

        Returns
        -------
        Normalisation
            The fitted map.

        Raises
        ------
        InputError
            If `method` is unknown, or if a signal is empty, not mono or not finite.
        """
        check_choice("normalisation", method, NORMALISATIONS)
        samples, sign = np.concatenate(as_signals(signals)), -1 if flip else 1
        low, high, mean = float(samples.min()), float(samples.max()), float(samples.mean())
        if method == "minmax" or low == high:
            return cls(high if flip else low, sign * (high - low))
        if method == "peak":
            return cls(mean, sign * max(high - mean, mean - low))
        return cls(mean, sign * float(samples.std()))

    def apply(self, samples: Array) -> Array:
        """Normalise samples.

        Parameters
        ----------
        samples : ndarray
            Values in the units of the signal, of any shape.

        Returns
        -------
        ndarray
            (samples − offset) / scale, or zeros if `scale` is 0.
        """
        return (samples - self.offset) / self.scale if self.scale else np.zeros_like(samples)

    def invert(self, normalised: Array) -> Array:
        """Map normalised values back to the units of the signal.

        Parameters
        ----------
        normalised : ndarray
            Normalised values, of any shape.

        Returns
        -------
        ndarray
            normalised · scale + offset.
        """
        return normalised * self.scale + self.offset


def has_negative_polarity(samples: Array) -> bool:
    """Return whether the time-weighted third central moment of `samples` is negative.

    Negating the signal negates the moment, so its sign defines a canonical polarity.
    """
    centred = samples - samples.mean()
    centred /= np.abs(centred).max() or 1
    # The ramp breaks the tie for a symmetric waveform, whose cubes sum to rounding error.
    return bool((centred * centred * centred) @ np.linspace(1, 1.1, len(centred)) ** 2 < 0)


@kernel
def compute_running_statistics(samples: Array, window_length: int, times: np.ndarray) -> Array:
    """Return (2, len(times)): the mean and signed standard deviation of the window before each t.

    The window is the `window_length` samples before t, or as many as exist. The sign is that of
    the time-weighted skew Σ (n + k)·c[k]·|c[k]| of its n centred samples c, so dividing by the
    signed deviation also normalises the polarity.
    """
    statistics = np.zeros((2, len(times)))
    for i, t in enumerate(times):
        window = samples[max(0, t - window_length) : t]
        mean = energy = skew = 0.0
        for k in range(len(window)):
            mean += window[k] - window[0]  # the shift makes the mean of a constant exact
        mean = window[0] + mean / len(window) if t else 0.0
        for k in range(len(window)):
            centred = window[k] - mean
            energy += centred * centred
            skew += centred * abs(centred) * (len(window) + k)
        statistics[0, i] = mean
        statistics[1, i] = np.sign(skew) * np.sqrt(energy / max(len(window), 1))
    return statistics
