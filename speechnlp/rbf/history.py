"""The training history: error and network size per training step."""

from dataclasses import dataclass, field

import numpy as np

from speechnlp.rbf.network import GaussianNetwork
from speechnlp.util.checks import Array

Checkpoint = tuple[GaussianNetwork, float]  # a network and its mean squared training error (MSE)


@dataclass
class History:
    """Parallel lists with one element per training step."""

    errors: list[float] = field(default_factory=list)  # normalised RMS error (NRMS)
    parameter_counts: list[int] = field(default_factory=list)
    # Element d of a histogram is the number of units with d active inputs.
    dimension_histograms: list[np.ndarray] = field(default_factory=list)

    def record_step(self, network: GaussianNetwork, mse: float, target_variance: float) -> None:
        """Append the size of `network` and NRMS = √(mse / target_variance), or 0 if undefined."""
        self.errors.append(float(np.sqrt(mse / target_variance)) if target_variance else 0.0)
        self.parameter_counts.append(network.n_parameters)
        self.dimension_histograms.append(np.bincount(network.input_mask.sum(axis=1)))

    def discard_intermediate_steps(self, start: int) -> None:
        """Delete the steps from index `start` onwards, except the last."""
        for column in (self.errors, self.parameter_counts, self.dimension_histograms):
            del column[start:-1]

    def to_arrays(self, *, by_dimension: bool) -> dict[str, np.ndarray]:
        """Return arrays by step: the NRMS "error", and the counts of "units" and "parameters".

        With `by_dimension`, "units_1d", "units_2d"… count the units that depend on 1, 2… inputs.
        """
        shape = len(self.errors), max(map(len, self.dimension_histograms))
        unit_counts = np.zeros(shape, dtype=np.int64)
        for step, histogram in enumerate(self.dimension_histograms):
            unit_counts[step, : len(histogram)] = histogram
        columns = {
            "error": np.array(self.errors),
            "units": unit_counts.sum(axis=1),
            "parameters": np.array(self.parameter_counts),
        }
        if by_dimension:
            columns |= {f"units_{d}d": unit_counts[:, d] for d in range(1, unit_counts.shape[1])}
        return columns


def compute_mean_variance(y: Array) -> float:
    """Return the variance of `y`, (n_samples, n_outputs), averaged over the outputs."""
    return float(y.var(axis=0).mean())
