"""Clipping detection: the amplitude histogram gives candidate levels, and an AR model tests them.

The private functions search for positive peaks, and are called once per polarity. In them, `signed`
is polarity·samples, and `tail` holds its values above the median, in descending order.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from speechnlp.restoration.evidence import MIN_JUMP, is_in_square_wave, measure_evidence
from speechnlp.util.checks import Array
from speechnlp.util.intervals import (
    find_flat_intervals,
    get_lengths,
    intervals_to_mask,
    mask_to_intervals,
)

MIN_SAMPLES = 3  # at the extreme value
MIN_PEAKS = 5  # at a level that other samples exceed
# A smooth peak, as of a tone, gives `_find_histogram_peak` a ratio of 1.7 at most.
MIN_HISTOGRAM_RATIO = 2.5
MIN_OPPOSITE_RATIO = 1.25  # applies once either polarity exceeds `MIN_HISTOGRAM_RATIO`
MIN_CLUSTER_NATS = 6
MAX_CLUSTER_WIDTH = 0.004  # relative to the level
MAX_TESTED_RUNS = 64  # per level
CONFIRMED_SCORE = 0.85  # see `_score_runs`
SUSPECTED_SCORE = 0.5


class Clipping(NamedTuple):
    """The result of `detect_clipping`. Every array has one element per sample."""

    polarity: np.ndarray  # 1 or −1 for a confirmed sample, else 0
    bounds: Array  # the level that a confirmed sample exceeded in magnitude
    overwritten: np.ndarray  # mask of the runs at a level that the signal never approached
    suspected: np.ndarray  # mask


class _Level(NamedTuple):
    """A candidate clipping level."""

    indices: np.ndarray  # of its samples
    sign: int
    bound: float
    step: float  # the quantiser step at this level
    prior: float = 0.0  # the evidence of the histogram, which is added to the score


def detect_clipping(samples: Array, rate: int, is_varying: np.ndarray) -> Clipping:
    """Find and test the candidate clipping levels of `samples`, which have an RMS of about 1.

    `is_varying` is the mask of the samples outside long constant runs.
    """
    levels = list(_find_candidate_levels(samples, is_varying))
    polarity = np.zeros(len(samples), np.int8)
    bounds = samples.copy()
    suspected = np.zeros(len(samples), bool)
    for level in levels:
        polarity[level.indices] = level.sign
        bounds[level.indices] = level.sign * level.bound
    min_step = min((level.step for level in levels), default=0)
    overwritten = _find_overwritten(samples, rate, polarity, min_step)
    polarity[overwritten] = 0
    levels = [
        level._replace(indices=level.indices[~overwritten[level.indices]]) for level in levels
    ]
    results = [
        (level, *_test_level(samples, rate, level)) for level in levels if len(level.indices)
    ]
    for level, _, is_square in results:
        # A converter clips both polarities symmetrically, so pool the scores of equal levels.
        pooled = [
            (other_score, len(other.indices))
            for other, other_score, _ in results
            if abs(other.bound - level.bound) <= 0.02 * abs(level.bound)
        ]
        scores, counts = zip(*pooled, strict=True)
        score = np.average(scores, weights=np.minimum(counts, MAX_TESTED_RUNS))
        if is_square or score < CONFIRMED_SCORE:
            polarity[level.indices] = 0
            suspected[level.indices] = score > SUSPECTED_SCORE
    return Clipping(polarity, bounds, overwritten, suspected & (polarity == 0))


def _test_level(samples: Array, rate: int, level: _Level) -> tuple[float, bool]:
    """Return a lower confidence bound of the mean score, and whether `level` is a square wave's."""
    indices = level.indices
    splits = np.flatnonzero(np.diff(indices) > 1)
    runs = np.column_stack([indices[np.append(0, splits + 1)], indices[np.append(splits, -1)] + 1])
    runs = runs[:: -(-len(runs) // MAX_TESTED_RUNS)]
    score = _score_runs(samples, rate, runs, level).mean() - 1 / np.sqrt(len(runs) + 3)
    return float(score + level.prior), bool(is_in_square_wave(samples, rate, runs).mean() > 0.5)


def _score_runs(samples: Array, rate: int, runs: np.ndarray, level: _Level) -> Array:
    """Return a clipping score for each of the `runs` (n, 2). Intact peaks average about 0.

    The score is the sum of two terms: the excess of the AR interpolation over the run, in standard
    deviations, and the log ratio of the model's error to the run's median absolute difference.
    """
    evidence = measure_evidence(samples, rate, runs, np.full(len(runs), level.step))
    roughness = [np.median(np.abs(np.diff(samples[a:b]))) if b > a + 1 else 0 for a, b in runs]
    ratio = np.maximum(evidence.deviation, 1e-9) / np.maximum(roughness, level.step)
    flatness = np.where(get_lengths(runs) > 1, np.log(ratio).clip(-3, 5), 0)
    return (level.sign * evidence.excess).clip(-3, 3) + flatness


def _find_overwritten(samples: Array, rate: int, polarity: np.ndarray, step: float) -> np.ndarray:
    """Return a mask of the clipped runs with a jump at both edges, as in full-scale packet loss."""
    runs = mask_to_intervals(polarity != 0)
    runs = runs[(runs[:, 0] > 0) & (runs[:, 1] < len(samples)) & (get_lengths(runs) >= MIN_SAMPLES)]
    first, last = runs[:, 0], runs[:, 1] - 1
    jumps = np.minimum(
        np.abs(samples[first] - samples[first - 1]), np.abs(samples[last] - samples[last + 1])
    )
    runs = runs[jumps > 0.1 * np.abs(samples[first])]
    evidence = measure_evidence(samples, rate, runs, np.full(len(runs), step))
    edges = polarity[runs[:, 0]] * evidence.entry, polarity[runs[:, 1] - 1] * evidence.exit
    runs = runs[np.maximum(*edges) < -MIN_JUMP]
    return intervals_to_mask(runs[~is_in_square_wave(samples, rate, runs)], len(samples))


def _find_candidate_levels(samples: Array, is_varying: np.ndarray) -> Iterator[_Level]:
    """Yield each polarity's top cluster or flat top, its lower flat levels, or a histogram peak."""
    ascending = np.sort(samples[is_varying])
    tails = {1: ascending[len(ascending) // 2 :][::-1], -1: -ascending[: (len(ascending) + 1) // 2]}
    is_flat = {sign: _has_flat_top(sign * samples, tail) for sign, tail in tails.items()}
    # With symmetric extremes, a flat top of one polarity implies a level of the other.
    is_symmetric = np.isclose(ascending[-1], -ascending[0], 1e-4, 0)
    peaks = {sign: _find_histogram_peak(tail) for sign, tail in tails.items()}
    has_peak = max(peaks.values())[0] > MIN_HISTOGRAM_RATIO
    min_ratio = MIN_OPPOSITE_RATIO if has_peak else MIN_HISTOGRAM_RATIO
    for sign, tail in tails.items():
        if tail[0] == tail[-1]:
            continue
        signed = sign * samples
        (top_step,) = _estimate_steps(tail, tail[:1])
        cluster_edge = _find_top_cluster(tail)
        is_top_flat = is_flat[sign] or (is_flat[-sign] and is_symmetric)
        if cluster_edge is not None:
            indices = np.flatnonzero(signed >= cluster_edge)
            prior = _measure_top_dominance(tail, cluster_edge)
            yield _Level(indices, sign, cluster_edge, top_step, prior)
        elif is_top_flat:  # the bound lies one step beyond, so that rounding cannot undo a repair
            indices = np.flatnonzero(signed == tail[0])
            prior = _measure_top_dominance(tail, tail[0])
            yield _Level(indices, sign, tail[0] + top_step, top_step, prior)
        limit = cluster_edge or (tail[0] if is_top_flat else np.inf)
        flat_levels = [
            level
            for level in _find_flat_levels(signed, tail, sign)
            if level.bound - 1.5 * level.step < limit - level.step
        ]
        yield from flat_levels
        ratio, lower_edge, upper_edge = peaks[sign]
        if limit == np.inf and not flat_levels and ratio > min_ratio:
            runs = mask_to_intervals(signed > lower_edge)
            runs = runs[np.maximum.reduceat(signed, runs[:, 0]) < upper_edge]
            indices = np.flatnonzero(intervals_to_mask(runs, len(samples)))
            yield _Level(indices, sign, lower_edge, top_step)


def _estimate_steps(tail: Array, values: Array) -> Array:
    """Return the quantiser step near each of `values`, which varies with the level in µ-law.

    The estimate is the smallest of 8 adjacent differences between the distinct values of `tail`.
    """
    end = len(tail) - tail[::-1].searchsorted(values.min(initial=tail[0]))
    tail = tail[: end + 4096]  # lower values do not affect the result
    distinct = tail[np.diff(tail, prepend=np.inf) < 0][::-1]
    smallest = minimum_filter1d(np.diff(distinct, append=np.inf), 8, origin=3)
    return smallest[distinct.searchsorted(values).clip(max=len(distinct) - 1)]


def _has_flat_top(signed: Array, tail: Array) -> bool:
    """Return whether the maximum occurs far more often than the 3 quantiser levels below it."""
    top = tail[0]
    if top == tail[-1]:
        return False
    (step,) = _estimate_steps(tail, tail[:1])
    is_at_top = signed == top
    below_count = np.count_nonzero((tail < top) & (tail > top - 3.5 * step))
    expected_count = int(100 * step / (top - tail[-1])) + 2 * below_count  # high at 8 bits
    starts, stops = mask_to_intervals(is_at_top).T
    # Exclude a tone, whose peaks are short and identical, and a square wave, which jumps to them.
    has_slope = (stops - starts >= MIN_SAMPLES) & (signed[starts - 1] != signed[starts - 2])
    is_varied = len(np.unique(signed[starts - 1])) >= MIN_SAMPLES
    return is_at_top.sum() >= MIN_SAMPLES + expected_count and (is_varied or has_slope.mean() > 0.5)


def _find_top_cluster(tail: Array) -> float | None:
    """Return the lower edge of a cluster that noise has spread just below the highest value.

    Its width maximises the Poisson log-likelihood ratio against the density further below.
    """
    depths, height = tail[0] - tail, tail[0] - tail[-1]
    widths = height * np.geomspace(MAX_CLUSTER_WIDTH / 256, MAX_CLUSTER_WIDTH, 17)
    within = depths.searchsorted(widths, "right")
    counts = within - depths.searchsorted(0, "right")  # the highest value is tested separately
    expected = (depths.searchsorted(widths + 0.1 * height) - within + 1) * widths / (0.1 * height)
    ratios = np.maximum(counts / expected, 1)
    nats = (counts * np.log(ratios) - counts + expected) * (ratios > 4)
    return float(tail[0] - 2 * widths[nats.argmax()]) if nats.max() > MIN_CLUSTER_NATS else None


def _measure_top_dominance(tail: Array, edge: float) -> float:
    """Return a prior score from −0.25 to 0.75 for a clipping level whose lower limit is `edge`.

    It grows with the count of samples from `edge` up, over the count in the 10 % below it. A
    limiter brings many peaks close to its threshold, but few exactly to it.
    """
    count, total = np.searchsorted(-tail, [-edge, -edge + 0.1 * (edge - tail[-1])], "right")
    return min(count / (total - count + 10), 1.0) - 0.25


def _find_flat_levels(signed: Array, tail: Array, sign: int) -> Iterator[_Level]:
    """Yield each level at which flat peaks recur, as when only part of a recording is clipped."""

    def select_peaks(runs: np.ndarray) -> np.ndarray:
        before, after = (signed.take(index, mode="clip") for index in (runs[:, 0] - 1, runs[:, 1]))
        return runs[np.maximum(before, after) < signed[runs[:, 0]]]

    flat_peaks = select_peaks(find_flat_intervals(signed))
    values, counts = np.unique(signed[flat_peaks[:, 0]], return_counts=True)
    # Random flat peaks occur at the neighbouring values as well.
    steps = _estimate_steps(tail, values)
    cumulative = np.append(0, counts.cumsum())
    first, last = values.searchsorted([values - 3.5 * steps, values + 3.5 * steps])
    is_recurrent = counts >= MIN_PEAKS + 2 * (cumulative[last] - cumulative[first] - counts)
    # Near the median, flat peaks are caused by quantisation.
    is_recurrent &= values > tail[-1] + np.maximum(tail.std() / 2, 10.5 * steps)
    for value, step in zip(values[is_recurrent], steps[is_recurrent], strict=True):
        runs = select_peaks(mask_to_intervals(signed == value))
        # The repetitions of a looped recording count once.
        if len(np.unique(signed[runs[get_lengths(runs) > 1, 0] - 1])) >= MIN_PEAKS:
            indices = np.flatnonzero(intervals_to_mask(runs, len(signed)))
            yield _Level(indices, sign, value + step, step)


def _find_histogram_peak(tail: Array) -> tuple[float, float, float]:
    """Return (ratio, lower edge, upper edge) of a peak that resampling or a codec has widened.

    The ratio is the peak's sample count over that of an equally wide band below it.
    """
    ascending = -tail
    ranks = np.geomspace(1, len(tail), 200).astype(int) - 1
    counts = np.searchsorted(ascending, ascending[ranks], "right")
    counts = counts[counts < len(tail)]
    lower_edges = tail[counts]
    widths = 2 * (tail[counts // 2] - lower_edges)
    band_counts = np.searchsorted(ascending, widths - lower_edges, "right") - counts
    upper_edges = lower_edges + 4 * widths
    # The band must lie above the median, and at most 5 % of the count above the upper edge.
    is_feasible = (lower_edges - widths > tail[-1]) & (tail[counts // 20] < upper_edges)
    ratios = is_feasible * counts / (band_counts + 3 * np.sqrt(counts))  # discounts Poisson noise
    return max(zip(ratios, lower_edges, upper_edges, strict=True), default=(0.0, 0.0, 0.0))
