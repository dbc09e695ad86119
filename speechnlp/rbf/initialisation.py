"""Initial networks with a unit on each of the largest extrema of the targets.

Greedy selection often approximates adjacent peaks by one wide unit, and the minima between them by
units of the opposite sign. That local optimum fits well but never leads to the smallest network.
"""

from collections.abc import Iterator

import numpy as np

from speechnlp.rbf.least_squares import LeastSquaresProblem
from speechnlp.rbf.network import GaussianNetwork

MAX_INPUTS = 3  # in more dimensions, the samples are too sparse to resolve a peak
MAX_PEAKS = 12
MIN_RELATIVE_HEIGHT = 0.2  # as a fraction of the highest peak


def initialise_from_peaks(
    problem: LeastSquaresProblem, *, isotropic: bool
) -> Iterator[GaussianNetwork]:
    """Yield up to three networks, for peaks relative to the minimum, median and maximum target.

    Every iteration centres an isotropic unit on the largest residual, sets its half width at half
    maximum from the data, and subtracts it. The networks have zero weights, and at most MAX_PEAKS
    units. With `isotropic`, a unit keeps one width for all inputs in later training. Nothing is
    yielded for more than MAX_INPUTS inputs.
    """
    X, y_T = problem.X_T.T, problem.y_T
    if X.shape[1] > MAX_INPUTS:
        return
    for baseline in np.quantile(y_T, [0, 0.5, 1], axis=1, keepdims=True):
        residual, centers, inverse_widths = y_T - baseline, [], []
        min_height = MIN_RELATIVE_HEIGHT * np.linalg.norm(residual, axis=0).max()
        for _ in range(MAX_PEAKS):
            peak_index = np.linalg.norm(residual, axis=0).argmax()
            height = residual[:, peak_index].copy()
            if np.linalg.norm(height) <= min_height:
                break
            squared_distances = np.sum((X - X[peak_index]) ** 2, axis=1)
            # gamma = 1/σ², such that φ = ½ at the nearest sample at or below half the peak height.
            below_half = (height @ residual <= height @ height / 2) & (squared_distances > 0)
            gamma = np.log(2) / squared_distances[below_half].min(
                initial=squared_distances.max() + 1
            )
            residual -= np.outer(height, np.exp(-np.minimum(gamma * squared_distances, 50)))
            centers.append(X[peak_index])
            inverse_widths.append(np.full(X.shape[1], np.sqrt(gamma)))
        if centers:
            unit_arrays = np.array(centers), np.array(inverse_widths)
            yield GaussianNetwork.from_units(*unit_arrays, len(y_T), isotropic=isotropic)
