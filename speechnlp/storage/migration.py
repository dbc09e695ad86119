"""Migrations of a saved model from each format version to the next.

Each one modifies the constructor `options` and the `state` arrays of the predictor `name` in place.
"""

from typing import Any

import numpy as np

from speechnlp.adaptive.online.config import (
    PITCH_MAX_LAG_MS,
    ExpertConfig,
    OnlineConfig,
    config_to_arrays,
)
from speechnlp.predictors.registry import make_predictor

# Version 1 stored only the `effort` of `online`. These are the presets that it referred to.
_MAIN = ExpertConfig(2.5, 4, 200, 1.625, 1.5, 4)
_SHORT_WINDOW = ExpertConfig(1, 2, 200, 1, 0.6, 2, 0.5)
_LONG_LAG = ExpertConfig(0.25, 8, 2000, 0.25, 0.6, 2, max_lag_ms=1000)
_LONG_WINDOW = ExpertConfig(10, 6, 400, 3.5, 2.5, 4)
_VERSION_1_EXPERTS = {
    "normal": (_MAIN, ExpertConfig(7, 5, 300), _SHORT_WINDOW),
    "best": (_MAIN, _LONG_LAG, ExpertConfig(16, 10, 400), _SHORT_WINDOW, _LONG_WINDOW),
}


def migrate_version_1(name: str, options: dict[str, Any], state: dict[str, np.ndarray]) -> None:
    """Add the settings that were implicit in version 1, and drop options that had no effect."""
    if name == "rls":
        options["remove_offset"] = False
    elif name == "online":
        experts: tuple[ExpertConfig, ...] = _VERSION_1_EXPERTS[options["effort"]]
        if options["stages"] == "short-term":
            experts = (ExpertConfig(2.5, 4, 200),)
        elif options["stages"] == "pitch":
            experts = tuple(
                expert._replace(inverse_bandwidth=1e6, max_lag_ms=PITCH_MAX_LAG_MS)
                for expert in experts
            )
        state |= config_to_arrays(OnlineConfig(experts, 16_000, fallback_removes_offset=False))
    elif name in ("lowd", "dynamic"):
        # Version 1 stored the options of both trainers, whichever one was selected.
        predictor: Any = make_predictor(name, trainer=options.get("trainer"))
        unused_options = options.keys() - predictor.options.keys()
        if predictor.batch_trainer.IS_REFERENCE_IMPLEMENTATION:
            unused_options.add("recency")
        for option in unused_options:
            options.pop(option, None)
        state["window"] = np.array(0)


def migrate_version_2(name: str, options: dict[str, Any], state: dict[str, np.ndarray]) -> None:
    """Add `peak` and the RLS settings that were constants in version 2, and rename `unit`.

    The settings belong to `rls`, or to the fallback filter of `online`.
    """
    if name not in ("rls", "online"):
        return
    memory_length = max(0.015 * state["rate"].item(), 16)
    forgetting = options.get("forgetting") or 1 - 1 / memory_length
    settings = {"forgetting": forgetting, "headroom": 10.0, "shock": 1e5}
    prefix = "rls_" if name == "online" else ""
    state |= {prefix + key: np.array([value], float) for key, value in settings.items()}
    state["peak"] = np.array(0.0)
    if name == "rls":
        options |= settings
    else:
        state["level"] = state.pop("unit")
        state["design_options"] = np.append(state["design_options"][:2], 0)


MIGRATIONS = migrate_version_1, migrate_version_2
