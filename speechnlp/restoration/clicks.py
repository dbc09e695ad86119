"""Click detection: a click is a few samples whose replacement removes a burst in the LPC residual.

A pitch pulse or a plosive has a large residual too, but it excites the vocal tract. No change to
a few samples can cancel that response, so much of its residual remains.
"""

import numpy as np

from speechnlp.jit.compiler import kernel
from speechnlp.restoration.evidence import autocorrelate_filter, fit_both_sides
from speechnlp.restoration.fits import compute_residual, cross_correlate, dot, fit_hop_filters
from speechnlp.util.checks import Array

MAX_SECONDS = 0.0015  # of a click
SIDE_SECONDS = 0.016  # of context on each side of a candidate
BLOCK_SECONDS = 10  # each block has a separate threshold
ORDER_SECONDS = 0.0025
MAX_ORDER = 40
# A candidate's residual exceeds these multiples of the local median and of the recording's RMS.
CANDIDATE_RATIO = 4.5
MIN_CANDIDATE_RESIDUAL = 0.05
SAMPLE_PENALTY_NATS = 2.2
# Mouth noises resemble clicks, so the score threshold is highest for an isolated click.
ISOLATED_SCORE = 1800
MIN_SCORE = 60
REFERENCE_CLICK_RATE = 0.2  # clicks per second at which the threshold is halved
# Near a pause, a click must exceed both the chatter of a noise gate and the adjacent samples.
MIN_PAUSE_PEAK = 2  # relative to the recording's RMS
MAX_PAUSE_LEVEL = 0.02  # of the adjacent samples, relative to the click's peak
MAX_PASSES = 3  # one click may mask another


def detect_clicks(
    samples: Array,
    rate: int,
    rms: float,
    step: float,
    excluded: np.ndarray,
    is_near_pause: np.ndarray,
) -> np.ndarray:
    """Return a mask of the clicks in `samples`, except those adjacent to the mask `excluded`.

    `rms` is the signal's level, and `step` its quantiser step, so that a change of one step in
    digital silence is not a click. Within the mask `is_near_pause`, a click must be isolated,
    since the edge of a noise gate resembles one.
    """
    is_click = np.zeros(len(samples), bool)
    block_length = BLOCK_SECONDS * rate
    order = min(max(round(ORDER_SECONDS * rate), 2), MAX_ORDER)
    side_length = max(round(SIDE_SECONDS * rate), 6 * order)
    max_length = max(round(MAX_SECONDS * rate), 2)
    padded = np.pad(samples, side_length, "reflect", reflect_type="odd")  # continuous at both ends
    padded /= rms
    excluded = np.pad(excluded, side_length, constant_values=True)  # filters ring at the ends
    is_near_pause = np.pad(is_near_pause, side_length)
    for start in range(0, len(samples), block_length):
        span = slice(start, start + block_length + 2 * side_length)
        block = padded[span]
        threshold = float(ISOLATED_SCORE)
        accepted_scores = np.zeros(0)
        for _ in range(MAX_PASSES):
            candidates = _find_candidates(block, order, side_length, max_length)
            settings = order, side_length, max_length, step / rms, threshold
            masks = excluded[span], is_near_pause[span]
            intervals, scores = _remove_clicks(block, candidates, *masks, *settings)
            is_accepted = scores >= threshold
            for first, stop in (intervals[is_accepted] + start - side_length).tolist():
                is_click[first:stop] = True
            accepted_scores = np.append(accepted_scores, scores[is_accepted])
            rejected_scores = scores[~is_accepted]
            all_scores = np.append(accepted_scores, rejected_scores)
            threshold = _choose_threshold(all_scores, len(block) / rate)
            if not is_accepted.any() and rejected_scores.max(initial=0) < threshold:
                break
    return is_click


def _choose_threshold(scores: Array, seconds: float) -> float:
    """Return the lowest threshold that enough of the `scores` in `seconds` of signal reach.

    The score of rank n, from 0, is compared with ISOLATED_SCORE / (1 + r / REFERENCE_CLICK_RATE),
    where r = n / `seconds` is the click rate, and with `MIN_SCORE`.
    """
    relative_rates = np.arange(len(scores)) / max(seconds, 1) / REFERENCE_CLICK_RATE
    thresholds = np.maximum(ISOLATED_SCORE / (1 + relative_rates), MIN_SCORE)
    return float(thresholds.min(where=np.sort(scores)[::-1] >= thresholds, initial=ISOLATED_SCORE))


def _find_candidates(block: Array, order: int, side_length: int, max_length: int) -> np.ndarray:
    """Return the indices in `block` of the outlying residual peaks, in descending magnitude."""
    filters = fit_hop_filters(block[None], order, 2 * side_length, side_length)
    residual = compute_residual(block, filters, side_length)
    errors = np.abs(residual)[side_length : len(block) // side_length * side_length]
    medians = np.sort(errors.reshape(-1, side_length), axis=1)[:, side_length // 2]
    thresholds = np.maximum(CANDIDATE_RATIO * medians, MIN_CANDIDATE_RESIDUAL)
    peaks = np.flatnonzero(errors > thresholds.repeat(side_length))
    peaks = peaks[_is_local_maximum(errors, peaks, max_length)]
    peaks = peaks[peaks < len(block) - 2 * side_length]
    return side_length + peaks[np.argsort(-errors[peaks], kind="stable")]


@kernel
def _is_local_maximum(values: Array, indices: np.ndarray, radius: int) -> np.ndarray:
    """Return whether each of `values[indices]` is the maximum within `radius` elements."""
    return np.array(
        [values[i] >= values[max(i - radius, 0) : i + radius + 1].max() for i in indices]
    )


@kernel
def _remove_clicks(
    block: Array,
    candidates: np.ndarray,
    excluded: np.ndarray,
    is_near_pause: np.ndarray,
    order: int,
    side_length: int,
    max_length: int,
    step: float,
    threshold: float,
) -> tuple[np.ndarray, Array]:
    """Return the interval (n, 2) and score (n,) of each candidate; both are 0 if it is dismissed.

    A click whose score reaches `threshold` is subtracted from `block` in place.
    """
    intervals, scores = np.zeros((len(candidates), 2), np.int64), np.zeros(len(candidates))
    for i, centre in enumerate(candidates):
        if excluded[centre]:
            continue
        window = block[centre - side_length : centre + side_length]
        offset, click, score = _fit_click(window, order, max_length, step)
        start = centre - side_length + offset
        stop = start + len(click)
        if excluded[start - max_length : stop + max_length].any():
            continue
        if is_near_pause[centre]:
            before = block[start - 2 * max_length : start]
            after = block[stop : stop + 2 * max_length]
            min_peak = max(MIN_PAUSE_PEAK, max(before.std(), after.std()) / MAX_PAUSE_LEVEL)
            if np.abs(click).max() < min_peak:
                continue
        intervals[i, 0], intervals[i, 1], scores[i] = start, stop, score
        if score >= threshold:
            for t in range(len(click)):
                block[start + t] -= click[t]
    return intervals, scores


@kernel
def _fit_click(window: Array, order: int, max_length: int, step: float) -> tuple[int, Array, float]:
    """Return (start, samples, score) of the most likely click at the centre of `window`.

    The score is the residual energy that the click explains, over the residual power that remains,
    times the click's peak. A long or rough click could fit anything, so the score is divided by
    length^1.5 and by the relative size of the click's first difference.
    """
    earliest = len(window) // 2 - max_length
    a, _ = fit_both_sides(window[:earliest], window[earliest + 2 * max_length :], order)
    error_count = 3 * max_length + order + 4
    errors = cross_correlate(a[::-1].copy(), window[earliest - 4 - order :], error_count)
    correlations = cross_correlate(a, errors[4:], 2 * max_length + 1)
    # With the Cholesky factor of the normal equations, one solve fits a click of every length.
    inverse = _invert_cholesky_factor(autocorrelate_filter(a), max_length)
    energy = dot(errors, errors) + 1e-12
    min_cost, best_start, length = np.inf, 0, 1
    explained = np.zeros(max_length + 1)
    for n in range(1, max_length + 1):
        projection = cross_correlate(inverse[n - 1, :n], correlations, max_length + 1)
        for start in range(len(projection)):
            explained[start] += projection[start] ** 2
        start = int(explained.argmax())
        degrees_of_freedom = len(errors) - n
        ratio = max(1 - explained[start] / energy, 1e-12) * len(errors) / degrees_of_freedom
        cost = degrees_of_freedom / 2 * np.log(ratio) + SAMPLE_PENALTY_NATS * n
        if cost < min_cost:
            min_cost, best_start, length = cost, start, n
    click, explained_energy = np.zeros(length), 0.0
    for n in range(length):
        weight = dot(inverse[n, : n + 1], correlations[best_start:])
        explained_energy += weight**2
        for t in range(n + 1):
            click[t] += inverse[n, t] * weight
    local_errors = errors[best_start : best_start + 4 + length + order]
    unexplained_energy = max(dot(local_errors, local_errors) - explained_energy, 0.0)
    noise_power = unexplained_energy / (4 + order) + step**2 / 4 + 1e-9
    roughness = np.sqrt(2 - 2 * dot(click[1:], click) / (dot(click, click) + 1e-12))
    score = explained_energy / noise_power * np.abs(click).max() / length**1.5 / roughness
    return earliest + best_start, click, score


@kernel
def _invert_cholesky_factor(b: Array, size: int) -> Array:
    """Return L⁻¹ (size, size), where L·Lᵀ is the symmetric Toeplitz matrix with first row `b`.

    Row n is the backward prediction-error filter of order n, scaled to unit error.
    """
    inverse, error = np.zeros((size, size)), b[0]
    inverse[0, 0] = 1.0
    scales = np.full(size, error**-0.5)
    for n in range(1, size):
        reflection = -dot(inverse[n - 1, : min(n, len(b) - 1)], b[1:]) / error
        reflection = min(max(reflection, -1 + 1e-12), 1 - 1e-12)
        for t in range(n):
            inverse[n, t + 1] += inverse[n - 1, t]
            inverse[n, t] += reflection * inverse[n - 1, n - 1 - t]
        error *= 1 - reflection**2
        scales[n] = error**-0.5
    for n in range(size):
        for t in range(n + 1):
            inverse[n, t] *= scales[n]
    return inverse
