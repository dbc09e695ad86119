"""The `online` pipeline together with two ablations of its correction network, in one pass.

One ablation omits the network, and the other replaces it with a linear model of the same features.
They run only when a comparison splits the gain by stage.
"""

from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.online.correction_gain import (
    CorrectionGainState,
    compute_correction_gain,
    init_correction_gain_state,
    update_correction_gain,
)
from speechnlp.adaptive.online.correction_network import LINEAR_CORRECTION
from speechnlp.adaptive.online.fallback_mixer import MixerState, init_mixer_state, mix_with_fallback
from speechnlp.adaptive.online.pipeline import CENTRE, SCALE, OnlineState
from speechnlp.jit.records import Record
from speechnlp.jit.sample_loop import register_update, update_state
from speechnlp.util.checks import Array


class AblationVariant(Record):
    """The fallback mixer of one ablation, its next prediction, and its total squared error."""

    mixer: MixerState
    prediction: float = 0.0
    error_energy: float = 0.0


class AblationState(NamedTuple):
    """The state of one `online` predictor and of its ablations."""

    online: OnlineState
    uncorrected: AblationVariant
    linear: AblationVariant
    linear_gain: CorrectionGainState
    next_prediction: Array  # the same array as `online.next_prediction`

    def get_persistent_state(self) -> dict[str, np.ndarray]:
        """Return the persistent state of `online`; the ablations have none."""
        return self.online.get_persistent_state()

    def n_parameters(self) -> int:
        """Return the parameter count of `online`, excluding the ablations."""
        return self.online.n_parameters()

    def get_diagnostics(self) -> dict[str, float]:
        """Return the cumulative squared error of each ablation."""
        return {
            "uncorrected_error_energy": self.uncorrected.error_energy,
            "linear_correction_error_energy": self.linear.error_energy,
        }


def init_ablation_state(online: OnlineState, rate: int) -> AblationState:
    """Add the ablations to `online`, which must not have processed any sample."""
    uncorrected, linear = (AblationVariant(mixer=init_mixer_state(rate)) for _ in range(2))
    linear_gain = init_correction_gain_state(rate)
    return AblationState(online, uncorrected, linear, linear_gain, online.next_prediction)


@register_update(AblationState)
def update_ablation(state: AblationState, sample: float) -> None:
    """Update `online` with `sample`, then accumulate each ablation's error and predict the next."""
    online, uncorrected, linear, linear_gain, next_prediction = state
    if next_prediction[SCALE]:
        error = (sample - next_prediction[CENTRE]) / abs(next_prediction[SCALE])
        update_correction_gain(linear_gain, error, linear.mixer.primary_weight)
    update_state(online, sample)
    combined = corrected = online.estimates.uncorrected
    if next_prediction[SCALE]:
        correction = online.features.scalars.polarity * online.network.outputs[LINEAR_CORRECTION]
        deviation = abs(next_prediction[SCALE])
        gain = compute_correction_gain(linear_gain, correction, deviation)
        corrected += gain * correction * deviation
    for variant, prediction in ((uncorrected, combined), (linear, corrected)):
        error = sample - variant.prediction
        variant.error_energy += error * error
        variant.prediction = mix_with_fallback(variant.mixer, online.fallback, sample, prediction)
