"""Matplotlib plots of signals, models and results. Each draws on `ax` or the current axes."""

from speechnlp.plot.curves import curves, gain_over_time
from speechnlp.plot.linear import envelope, formants, poles
from speechnlp.plot.networks import growth, learned_map, units
from speechnlp.plot.signals import phase_portrait, prediction, spectrogram, waveform

__all__ = [
    "curves",
    "envelope",
    "formants",
    "gain_over_time",
    "growth",
    "learned_map",
    "phase_portrait",
    "poles",
    "prediction",
    "spectrogram",
    "units",
    "waveform",
]
