"""The hyperparameter settings that synthesis tries, so that a network's free run is sustained."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import ceil
from typing import Any, NamedTuple

from speechnlp.rbf.trainer import Trainer
from speechnlp.util.checks import MAX_CONTEXT, MAX_ORDER

type Options = dict[str, Any]


class Setting(NamedTuple):
    """One point of the search space."""

    context_periods: float  # the context length in pitch periods
    max_order: int  # a longer context is subsampled with a lag above 1
    perturbation: float  # the relative noise level of the data augmentation
    one_period: bool  # whether to train on one pitch period only


UNVOICED_PERIOD_SECONDS = 0.008  # replaces the pitch period of an unvoiced segment
# Tuned on vowels of 15 of LibriSpeech's training speakers, at 8 and 16 kHz.
FREE_RUN_SETTINGS = (
    Setting(1.1, 24, 0.02, True),
    Setting(1.1, 128, 0.02, True),
    Setting(0.6, 48, 0.01, True),
    Setting(1.3, 48, 0.04, True),
    Setting(0.9, 24, 0.06, True),
    Setting(1.1, 24, 0.12, True),
    Setting(1.2, 24, 0.25, True),
    Setting(1.3, 24, 0.25, False),
)
FRAME_SETTINGS = Setting(1.2, 96, 0.05, False), Setting(2.1, 96, 0.05, False)
# The same for the papers' trainers.
REFERENCE_FREE_RUN_SETTINGS = (
    Setting(1.3, 24, 0.25, False),
    Setting(1.1, 24, 0.25, False),
    Setting(1.5, 24, 0.2, False),
)
REFERENCE_FRAME_SETTINGS = (Setting(1.2, 24, 0.05, False),)
FREE_RUN_CANDIDATES, FRAME_CANDIDATES = 400, 128  # values of the trainers' option `candidates`


def list_free_run_options(
    trainer: Trainer, options: Mapping[str, Any], rate: int, period: float | None
) -> list[Options]:
    """Return changes to `options` for a sustained free run, the likeliest to succeed first.

    `period` is the pitch period in samples, or None if the segment is unvoiced.
    """
    max_parameters = trainer.max_parameters or (2000 if trainer.ISOTROPIC else 30_000)
    # Without a linear term, the output is bounded.
    changes = {"max_parameters": max_parameters, "linear_term": False}
    changes["candidates"] = FREE_RUN_CANDIDATES
    is_reference = trainer.IS_REFERENCE_IMPLEMENTATION
    settings = REFERENCE_FREE_RUN_SETTINGS if is_reference else FREE_RUN_SETTINGS
    period = period or UNVOICED_PERIOD_SECONDS * rate
    return _expand_settings(trainer, options, period, settings, changes)


def list_frame_options(
    trainer: Trainer, options: Mapping[str, Any], period: float
) -> list[Options]:
    """Return changes to `options` for a free run of a few pitch periods of `period` samples."""
    settings = REFERENCE_FRAME_SETTINGS if trainer.IS_REFERENCE_IMPLEMENTATION else FRAME_SETTINGS
    return _expand_settings(trainer, options, period, settings, {"candidates": FRAME_CANDIDATES})


def _expand_settings(
    trainer: Trainer,
    options: Mapping[str, Any],
    period: float,
    settings: Sequence[Setting],
    trainer_changes: Options,
) -> list[Options]:
    """Convert each setting to predictor options, with a different seed for each.

    A default trainer gets `trainer_changes`, and fits only wide, ridge-regularised units. A
    reference trainer instead gets a third of its iteration limit.
    """
    if trainer.IS_REFERENCE_IMPLEMENTATION:
        trainer_options = asdict(trainer.scale_iteration_limit(1 / 3))
        common = {name: value for name, value in trainer_options.items() if name in options}
    else:
        common = trainer_changes | {"regularize": True, "shrinkage": 0.0, "sharp_units": False}
    variants = []
    for index, setting in enumerate(settings):
        context = min(max(setting.context_periods * period, 2), MAX_CONTEXT - 1)
        lag = ceil(context / max(setting.max_order, options["order"]))
        variants.append(
            common
            | {
                "order": min(int(context / lag) + 1, MAX_ORDER),
                "lag": lag,
                "perturbation": setting.perturbation,
                "one_period": setting.one_period,
                "random_state": options["random_state"] + index,
            }
        )
    return variants
