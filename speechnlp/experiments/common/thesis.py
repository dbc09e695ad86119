"""The set-up of the speech experiments in Chui's thesis."""

from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.util.checks import Array

RATE, BITS, ORDER = 10_000, 12, 12
VOICED, NOISE_LIKE = "voiced", "noise-like"  # its two segments
PREDICTORS = ("lpc", "lowd:trainer=lms")
NOISY_THRESHOLDS = {"initial_threshold": 0.000075, "final_threshold": 0.000062}


def whole_range(samples: Array) -> tuple[float, float] | None:
    """Return the `scale_range` by which the thesis scales every segment of a word."""
    return (float(samples.min()), float(samples.max())) if samples.min() < samples.max() else None


def for_noisy_segment(candidate: LabelledPredictor) -> LabelledPredictor:
    """On a whole word's scale, the thesis lowers its trainer's thresholds for the noisy segment."""
    on_whole_scale = "scale_range" in (candidate.default_options or {})
    return candidate.with_default_options(**NOISY_THRESHOLDS) if on_whole_scale else candidate
