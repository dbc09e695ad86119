"""Decomposition of the prediction gain of `online` into the contributions of its stages."""

import numpy as np

from speechnlp.evaluation.comparison import Comparison
from speechnlp.util.decibels import ratio_to_db


def compute_ablation(comparison: Comparison) -> dict[str, str | float] | None:
    """Return the gain in dB that each stage of `online` adds; the terms sum to its total gain.

    The terms, under their JSON keys, are the gain of short-term linear prediction (`short_term_db`)
    and the increments from linear pitch predictors (`linear_pitch_db`), from kernel regression in
    their place (`rbf_db`), from a linear correction network (`linear_stage_db`), and from that
    network's RBF units (`rbf_stage_db`). Return None if `comparison` has no ablation scores.
    """
    if not comparison.ablation_scores:
        return None
    full_score, *linear_scores = comparison.ablation_scores
    short_term_db, with_pitch_db = (score.evaluation.gain_db for score in linear_scores)
    full = full_score.evaluation
    residual = full.residual
    # The full model's run also accumulates the squared error of its variants without a correction
    # network and with a linear one: G_variant = G_full + 10·log10(E_full / E_variant).
    uncorrected_db, linear_correction_db = (
        full.gain_db + float(ratio_to_db(residual @ residual, np.ptp(full.diagnostics[key])))
        for key in ("uncorrected_error_energy", "linear_correction_error_energy")
    )
    return {
        "predictor": full_score.labelled_predictor.label,
        "short_term_db": short_term_db,
        "linear_pitch_db": with_pitch_db - short_term_db,
        "rbf_db": uncorrected_db - with_pitch_db,
        "linear_stage_db": linear_correction_db - uncorrected_db,
        "rbf_stage_db": full.gain_db - linear_correction_db,
    }
