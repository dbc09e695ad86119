"""Inpainting by chunks: bidirectional extrapolation, then least-squares refinement."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.causal import start_stream
from speechnlp.predictors.fitted_state import is_fitted
from speechnlp.predictors.protocol import Predictor
from speechnlp.predictors.streams import FREE_RUN_HEADROOM
from speechnlp.restoration.least_squares import CONTEXT_SECONDS, interpolate_short_runs
from speechnlp.restoration.warped_janssen import interpolate_gap
from speechnlp.util.checks import Array
from speechnlp.util.intervals import (
    get_lengths,
    intervals_to_mask,
    mask_to_intervals,
    merge_intervals,
)
from speechnlp.util.threads import disable_blas_threads, map_in_threads

CHUNK_SECONDS = 2
MARGIN_SECONDS = 0.135  # of training context: a warm-up, and one frame of 100 ms
MIN_GAP_SECONDS = 0.0016  # across a shorter run, the change of F0 is negligible
SHORT_GAP_SECONDS = 0.004  # up to this length, both refinements are mixed
SHORT_GAP_WEIGHT = 0.8  # of the warped interpolation in that mix
# Both are relative to the peak of the chunk.
CLIPPED_HEADROOM = 10
DITHER = 1e-3
LIMITER_SECONDS = 0.01
MAX_ENERGY_RATIO = 2


class Unknowns(NamedTuple):
    """The samples to inpaint, and their constraints. Every array has one element per sample."""

    mask: np.ndarray
    polarity: np.ndarray  # 1 or −1 where the sample exceeded its bound, else 0
    bounds: Array


@dataclass(frozen=True)
class Inpainter:
    """Inpaints by extrapolation with `predictor`, followed by least squares if `refine` is set."""

    predictor: Predictor
    rate: int
    refine: bool

    def fill(self, samples: Array, unknowns: Unknowns) -> None:
        """Replace `samples[unknowns.mask]` in place, processing the chunks in parallel."""
        margin = round(MARGIN_SECONDS * self.rate)

        def fill_chunk(interval: np.ndarray) -> Array:
            start, stop = interval
            span = slice(max(start - margin, 0), stop + margin)
            core = slice(start - span.start, stop - span.start)
            local = Unknowns(*(array[span] for array in unknowns))
            return self._inpaint(samples[span], local, core)[core][unknowns.mask[start:stop]]

        runs = mask_to_intervals(unknowns.mask)
        chunks = list(merge_intervals(runs, 2 * margin, CHUNK_SECONDS * self.rate))
        with disable_blas_threads():
            values = map_in_threads(
                fill_chunk, chunks, "repairs", thread_safe=get_traits(self.predictor).thread_safe
            )
        samples[unknowns.mask] = np.concatenate([[], *values])

    def _inpaint(self, samples: Array, unknowns: Unknowns, core: slice) -> Array:
        """Return a copy of `samples` with the unknowns in `core` replaced; the rest is context."""
        unknown, polarity = unknowns.mask, unknowns.polarity * unknowns.mask
        reliable = samples[~unknown | (polarity != 0)]
        centre = reliable.mean() if len(reliable) else 0.0
        if not len(reliable) or not np.ptp(reliable):
            return np.where(unknown, centre, samples)
        peak = np.abs(reliable - centre).max()
        scaled, bounds = (samples - centre) / peak, (unknowns.bounds - centre) / peak
        cases = [polarity > 0, polarity < 0, unknown]
        lower = np.select(cases, [bounds, -CLIPPED_HEADROOM, -FREE_RUN_HEADROOM], scaled)
        upper = np.select(cases, [CLIPPED_HEADROOM, bounds, FREE_RUN_HEADROOM], scaled)
        gaps = mask_to_intervals(unknown & (polarity == 0))
        gaps = gaps[get_lengths(gaps) >= MIN_GAP_SECONDS * self.rate]
        # Without dither, a predictor fitted to a band-limited signal diverges in a free run.
        dither = DITHER * np.random.default_rng(0).standard_normal(len(samples)) * ~unknown
        # A pretrained predictor expects the recording's original level.
        units = (centre, peak) if is_fitted(self.predictor) else (0.0, 1.0)
        signal = self._extrapolate(lower + dither, upper + dither, gaps, *units) - dither
        if self.refine:
            is_short_gap = get_lengths(gaps) <= SHORT_GAP_SECONDS * self.rate
            short = np.flatnonzero(unknown & ~intervals_to_mask(gaps[~is_short_gap], len(signal)))
            context = CONTEXT_SECONDS * self.rate
            short = short[(short > core.start - context) & (short < core.stop + context)]
            if len(short):
                signal[short] = interpolate_short_runs(
                    signal, self.rate, short, polarity[short], bounds[short]
                )
            for (start, stop), is_short in zip(gaps, is_short_gap, strict=True):
                if core.start <= start < core.stop:
                    update = interpolate_gap(signal, self.rate, start, stop) - signal[start:stop]
                    signal[start:stop] += update * (SHORT_GAP_WEIGHT if is_short else 1)
        return centre + peak * signal

    def _extrapolate(
        self, lower: Array, upper: Array, gaps: np.ndarray, offset: float, scale: float
    ) -> Array:
        """Extrapolate forwards and backwards within [`lower`, `upper`], and cross-fade the results.

        Known samples have lower == upper. The predictor's input is offset + scale·x.
        `gaps` (n, 2) are the runs whose energy is limited.
        """

        def iterate_predictor(direction: int) -> Array:
            stream = start_stream(self.predictor, self.rate)
            bounds = (offset + scale * bound[::direction] for bound in (lower, upper))
            signal = (stream.extrapolate(*bounds)[::direction] - offset) / scale
            _limit_energy(signal, gaps, round(LIMITER_SECONDS * self.rate))
            return signal

        forward, backward = iterate_predictor(1), iterate_predictor(-1)
        runs = mask_to_intervals(lower < upper)
        end_weights = np.column_stack([runs[:, 0] == 0, runs[:, 1] < len(lower)])
        weights = np.interp(np.arange(len(lower)), (runs - 0.5).ravel(), end_weights.ravel())
        return forward + weights * (backward - forward)


def _limit_energy(signal: Array, gaps: np.ndarray, width: int) -> None:
    """Attenuate `signal` in place within `gaps`, where its power is excessive.

    The power over `width` samples, of the signal and of its first difference, is compared with
    `MAX_ENERGY_RATIO` times the larger power on the two sides of the gap.
    """
    if not len(gaps):
        return
    for squares in (signal**2, np.diff(signal, prepend=signal[0]) ** 2):
        power = np.maximum(uniform_filter1d(squares, width), 1e-20)
        for start, stop in gaps:
            sides = squares[max(start - width, 0) : start], squares[stop + 1 : stop + 1 + width]
            max_power = MAX_ENERGY_RATIO * max(side.sum() / width for side in sides)
            signal[start:stop] *= np.minimum(max_power / power[start:stop], 1)
