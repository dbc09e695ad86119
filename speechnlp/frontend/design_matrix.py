"""One-step prediction as regression: the design matrix, sample weights and noise augmentation."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from speechnlp.frontend.activity import compute_block_powers
from speechnlp.frontend.embedding import require_context
from speechnlp.frontend.normalisation import Normalisation, compute_running_statistics
from speechnlp.util.checks import Array

PREDICTION_BATCH_SIZE = 16384  # rows
# Rows are subsampled so that X has about this many elements at most: ample for models this small.
MAX_TRAINING_VALUES = 2**23

# Sample weights, tuned on the loudest 100 ms of the spoken digits and the twelve sentences.
LOCAL_POWER_SECONDS = 0.02
LOCAL_POWER_FLOOR = 0.05  # relative to the mean power; it bounds the weight of a pause
RECENCY_TIME_CONSTANT_SECONDS = 0.012

# Noise augmentation replicates X to about this number of rows, within the limit on copies.
TARGET_AUGMENTED_ROW_COUNT = 1300
MAX_AUGMENTED_COPIES = 6

MAX_STATIONARY_SECONDS = 0.15  # longer than any default frame
MAX_STATIONARY_RANGE_DB = 6.0  # wider than the range of a sustained vowel or a chaotic series


@dataclass(frozen=True)
class FrontEnd:
    """Delay embedding and normalisation for a regressor, and the inverse for its output.

    The row for time t is signal[t − delays]. If `window` is nonzero, the row and its target are
    standardised by the statistics of the `window` samples before t, ahead of `normalisation`.
    """

    delays: np.ndarray
    normalisation: Normalisation
    window: int = 0

    @property
    def context(self) -> int:
        """The number of past samples that one prediction depends on."""
        return max(int(self.delays[-1]), self.window)

    def build_design_matrix(self, signals: list[Array]) -> tuple[Array, Array, Array, int]:
        """Return (X, y, relative_scales, stride) for the concatenated rows of `signals`.

        X is (n, order) and y is (n,), both normalised. `relative_scales` (n,) is the magnitude of
        a row's running scale (1 without `window`) over its signal's standard deviation. `stride`
        is the number of samples between consecutive rows.
        """
        max_lag, per_signal = int(self.delays[-1]), []
        stride = ceil(sum(map(len, signals)) * len(self.delays) / MAX_TRAINING_VALUES)
        for signal in signals:
            require_context(signal, max_lag)
            times = np.arange(max_lag, len(signal), stride)
            X, offsets, scales = self._build_rows(signal, times, 0)
            y = (signal[times] - offsets) / np.where(scales, scales, np.inf)
            # After digital silence the running scale is near 0, so a target is unbounded.
            y = np.clip(y, -30, 30) if self.window else y
            relative_scales = np.abs(scales) / (signal.std() or 1)
            per_signal.append((X, self.normalisation.apply(y), relative_scales))
        X, y, relative_scales = map(np.concatenate, zip(*per_signal, strict=True))
        return X, y, relative_scales, stride

    def predict(
        self, predict_rows: Callable[[Array], Array], signal: Array, start: int = 0
    ) -> Array:
        """Return the one-step predictions of `signal[start:]`, in the units of `signal`.

        `predict_rows` maps normalised rows (n, order) to normalised predictions (n,).
        """
        predictions = []
        for batch_start in range(start, len(signal), PREDICTION_BATCH_SIZE):
            times = np.arange(batch_start, min(batch_start + PREDICTION_BATCH_SIZE, len(signal)))
            X, offsets, scales = self._build_rows(signal, times, int(self.delays[-1]) - batch_start)
            predictions.append(offsets + scales * self.normalisation.invert(predict_rows(X)))
        return np.concatenate(predictions)

    def _build_rows(
        self, signal: Array, times: np.ndarray, n_missing: int
    ) -> tuple[Array, Array, Array]:
        """Return the normalised rows for `times`, and the running offset and scale of each.

        `n_missing` is positive if any row extends before the signal; those entries are set to 0.
        """
        indices = times[:, None] - self.delays
        X = signal.take(indices, mode="clip")
        offsets, scales = np.zeros(len(times)), np.ones(len(times))
        if self.window:
            # numba would compile a second specialisation for a read-only array.
            writable = np.require(signal, requirements="W")
            offsets, scales = compute_running_statistics(writable, self.window, times)
            X = (X - offsets[:, None]) / np.where(scales, scales, np.inf)[:, None]
        X = self.normalisation.apply(X)
        if n_missing > 0:
            X[indices < 0] = 0
        return X, offsets, scales


def has_varying_level(signals: list[Array], rate: int) -> bool:
    """Return whether `signals` need running normalisation, unlike a frame or a stationary signal.

    They do if they last over 0.15 s in total, and the 10th and 90th percentiles of their block
    powers are over 6 dB apart.
    """
    if sum(map(len, signals)) <= MAX_STATIONARY_SECONDS * rate:
        return False
    powers = np.concatenate([compute_block_powers(signal, max(rate, 8000)) for signal in signals])
    low_power, high_power = np.percentile(powers, [10, 90])
    return bool(high_power > low_power * 10 ** (MAX_STATIONARY_RANGE_DB / 10))


def compute_sample_weights(
    targets: Array, rate: float, recency: float, power_exponent: float
) -> Array:
    """Return one weighted-least-squares weight per element of `targets`, sampled at `rate` Hz.

    weight = (1 + recency · exp(−age / 12 ms)) / (0.05 + local_power) ** power_exponent,
    where `age` is the time to the last target and `local_power` is the 20 ms moving power over the
    mean power. The error variance grows with the level, and speech is non-stationary.
    """
    power = (targets - targets.mean()) ** 2
    length = max(1, round(LOCAL_POWER_SECONDS * rate))
    padded = np.pad(power / (power.mean() or 1), (length // 2, (length - 1) // 2), "symmetric")
    cumulative_power = np.cumsum(np.append(0, padded))
    local_power = (cumulative_power[length:] - cumulative_power[:-length]) / length
    age = np.arange(len(targets))[::-1] / (RECENCY_TIME_CONSTANT_SECONDS * rate)
    recency_weights = 1 + recency * np.exp(-np.minimum(age, 50))
    return recency_weights / (LOCAL_POWER_FLOOR + local_power) ** power_exponent


def augment_with_noise(X: Array, y: Array, noise_level: float, seed: int) -> tuple[Array, Array]:
    """Return perturbed copies of `X`, and the matching copies of the unperturbed `y`.

    A row is scaled about the mean of `X` by a log-normal gain (σ = 0.75 · noise_level), and gets
    additive noise of standard deviation noise_level · std(X). For a network trained on the result,
    the training signal is an attractor of the free run.
    """
    rng = np.random.default_rng(seed)
    n_copies = min(max(1, round(TARGET_AUGMENTED_ROW_COUNT / len(X))), MAX_AUGMENTED_COPIES)
    mean, augmented = X.mean(), np.tile(X, (n_copies, 1))
    gains = rng.lognormal(0, 0.75 * noise_level, (len(augmented), 1))
    # Uniform noise is four times as fast to draw as Gaussian noise.
    half_width = np.sqrt(3) * noise_level * X.std()
    augmented -= mean
    augmented *= gains
    augmented += rng.uniform(mean - half_width, mean + half_width, augmented.shape)
    return augmented, np.tile(y, n_copies)
