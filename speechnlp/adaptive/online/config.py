"""Hyperparameter presets of `online`, their saved form, and the pretrained weights.

A saved model stores its configuration. The pretrained weights are valid only for the presets that
they were trained with, so run `recipes/train_online.py` with `--rebuild` after changing a preset.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speechnlp.util.checks import InputError

PITCH_MAX_LAG_MS = 24  # the period of a voice at 42 Hz


class ExpertConfig(NamedTuple):
    """An RLS ensemble on past samples and, optionally, on one kernel regression estimate.

    The field order is the column order of the saved array `design`.
    """

    history_ms: float  # span of the past samples
    min_memory_ms: float  # range of the ensemble's memory lengths
    max_memory_ms: float
    estimate_ms: float = 0  # span of the kernel estimate; 0 for an expert without a kernel
    window_ms: float = 0  # time constant of the kernel's distance
    inverse_bandwidth: float = 0
    prefilter_coefficient: float = 0
    max_lag_ms: float = PITCH_MAX_LAG_MS


class OnlineConfig(NamedTuple):
    """The hyperparameters of the pipeline, apart from the correction network."""

    experts: tuple[ExpertConfig, ...]
    max_order_rate: int  # Hz; orders stop growing at this rate, as their cost is quadratic
    fallback_removes_offset: bool = True  # false in a model of format version 1


_SHORT_TERM = ExpertConfig(2.5, 4, 200)
_MAIN = ExpertConfig(2.5, 4, 200, estimate_ms=1.625, window_ms=1.5, inverse_bandwidth=4)
_SHORT_WINDOW = ExpertConfig(
    1, 2, 200, estimate_ms=1, window_ms=0.6, inverse_bandwidth=2, prefilter_coefficient=0.5
)
_HIGH_ORDER = ExpertConfig(7, 5, 300)
_LONG_WINDOW = ExpertConfig(
    history_ms=1.5,
    min_memory_ms=4,
    max_memory_ms=200,
    estimate_ms=1.5,
    window_ms=5,
    inverse_bandwidth=4,
    prefilter_coefficient=-0.7,
    max_lag_ms=48,
)
_LONG_LAG = ExpertConfig(
    0.25, 8, 2000, estimate_ms=0.25, window_ms=0.6, inverse_bandwidth=2, max_lag_ms=250
)

CONFIGS = {
    "normal": OnlineConfig((_MAIN, _SHORT_WINDOW), 8000),
    "best": OnlineConfig((_MAIN, _SHORT_WINDOW, _HIGH_ORDER, _LONG_WINDOW, _LONG_LAG), 16000),
}
STAGES = ("short-term", "pitch", "memory", "all")
WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
TRAINED_RATES = (8000, 16000)


def select_config(effort: str, stages: str) -> OnlineConfig:
    """Return the preset for `effort`, reduced to `stages`."""
    config = CONFIGS[effort]
    if stages == "short-term":
        return config._replace(experts=(_SHORT_TERM,))
    if stages == "pitch":
        # With so narrow a kernel only the best lag is active, which makes each expert a
        # fractional multi-tap pitch predictor.
        experts = (
            expert._replace(inverse_bandwidth=1e6, max_lag_ms=PITCH_MAX_LAG_MS)
            for expert in config.experts
        )
        return config._replace(experts=tuple(experts))
    return config


def config_to_arrays(config: OnlineConfig) -> dict[str, np.ndarray]:
    """Return the saved-model arrays `design`, with one row per expert, and `design_options`."""
    # The third option is unused. It is 1 in a version 2 model that release 0.3.0 saved again.
    options = config.max_order_rate, config.fallback_removes_offset, 0
    return {"design": np.array(config.experts, float), "design_options": np.array(options, int)}


def arrays_to_config(experts: np.ndarray, options: np.ndarray) -> OnlineConfig:
    """Invert `config_to_arrays`. Reject values that the kernels cannot run in reasonable time."""
    n_fields = len(ExpertConfig._fields)
    if experts.shape[1:] != (n_fields,) or not 0 < len(experts) <= 16:
        raise InputError(
            f"state['design'] must have 1 to 16 rows of {n_fields} values, not shape"
            f" {experts.shape}"
        )
    if options.shape != (3,) or not 4000 <= options[0] <= 96_000:
        raise InputError(
            "state['design_options'] must be 3 values, the first from 4000 to 96000, not"
            f" {options.ravel()[:3].tolist()} of shape {options.shape}"
        )
    rows = tuple(ExpertConfig(*row) for row in experts.tolist())
    for expert in rows:
        if not (
            expert.history_ms >= 0.25 and 1 <= expert.min_memory_ms <= expert.max_memory_ms <= 1e5
        ):
            raise InputError(
                "state['design'] requires history_ms >= 0.25 and"
                f" 1 <= min_memory_ms <= max_memory_ms <= 100000; got {expert}"
            )
        if expert.estimate_ms and not (
            min(expert.estimate_ms, expert.window_ms) >= 0.25
            and expert.inverse_bandwidth > 0
            and 1 <= expert.max_lag_ms <= 2000
        ):
            raise InputError(
                "state['design'] requires estimate_ms = 0, or estimate_ms and window_ms >= 0.25,"
                f" inverse_bandwidth > 0 and 1 <= max_lag_ms <= 2000; got {expert}"
            )
    return OnlineConfig(rows, int(options[0]), bool(options[1]))


def load_pretrained_weights(effort: str, stages: str, rate: int) -> dict[str, np.ndarray] | None:
    """Return the network weights trained nearest to `rate`, or None if `stages` omits them."""
    if stages != "all":
        return None
    return _read_weights(effort, min(TRAINED_RATES, key=lambda trained: abs(trained - rate)))


@cache
def _read_weights(effort: str, rate: int) -> dict[str, np.ndarray]:
    with np.load(WEIGHTS_DIRECTORY / f"{effort}-{rate}.npz") as file:
        return dict(file)
