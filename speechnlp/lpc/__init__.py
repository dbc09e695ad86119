"""Linear predictive coding (LPC): analysis, filtering and conversions on NumPy arrays.

Coefficients are those of the prediction-error filter A(z) = 1 + a₁z⁻¹ + … + aₚz⁻ᵖ, stored along
the last axis with the leading 1. The residual is A(z)·x, so the prediction is −Σ aₖ·x[t − k].
"""

from speechnlp.lpc.analysis import LPCFrames, lpc_frames
from speechnlp.lpc.conversions import (
    cepstrum_to_lpc,
    lpc_to_cepstrum,
    lpc_to_reflection,
    reflection_to_lpc,
)
from speechnlp.lpc.filtering import inverse_filter, synthesis_filter
from speechnlp.lpc.formant_tracks import FormantTracks, track_formants
from speechnlp.lpc.lsf import lpc_to_lsf, lsf_to_lpc
from speechnlp.lpc.order import choose_order, lpc_gains
from speechnlp.lpc.spectrum import formants, spectral_envelope

__all__ = [
    "FormantTracks",
    "LPCFrames",
    "cepstrum_to_lpc",
    "choose_order",
    "formants",
    "inverse_filter",
    "lpc_frames",
    "lpc_gains",
    "lpc_to_cepstrum",
    "lpc_to_lsf",
    "lpc_to_reflection",
    "lsf_to_lpc",
    "reflection_to_lpc",
    "spectral_envelope",
    "synthesis_filter",
    "track_formants",
]
