import numpy as np
from numba import njit

from speechnlp.adaptive.online import kernel_regression
from speechnlp.adaptive.online.kernel_regression import (
    CUTOFF,
    LOOKAHEAD,
    MIN_LAG,
    KernelState,
    init_dictionary_state,
)
from speechnlp.jit.simd import LANES, make_aligned_float32


@njit
def compute_kernel_estimates(*arguments):
    """Call the inlined kernel, which has no Python entry point."""
    kernel_regression.compute_kernel_estimates(*arguments)


def make_kernel(n_lags, decay, prefilter_coefficient, inverse_bandwidth):
    return KernelState(
        n_lags=n_lags,
        decay=decay,
        prefilter_coefficient=prefilter_coefficient,
        inverse_bandwidth=inverse_bandwidth,
    )


def compute_final_estimates(signal, kernels, n_phases):
    """Return the estimates after the last sample of `signal`, one row per kernel."""
    state = init_dictionary_state(kernels, n_phases, 2 * LANES)
    outputs = make_aligned_float32(len(kernels), 2 * LANES)
    padded = np.r_[np.zeros(LANES), signal].astype(np.float32)
    for t in range(len(signal)):
        compute_kernel_estimates(state, padded[t + LANES : t : -1].copy(), outputs.ravel())
    return outputs


def test_compute_kernel_estimates_matches_gaussian_weighted_mean(vowel):
    kernels = [make_kernel(192, 0.9, 0, 1), make_kernel(96, 0.8, 0.5, 0.3)]
    for kernel, estimate in zip(kernels, compute_final_estimates(vowel, kernels, 1), strict=True):
        filtered = np.convolve(vowel, [1, kernel.prefilter_coefficient])[: len(vowel)]
        window = kernel.decay ** np.arange(300)[::-1]
        lags = MIN_LAG + np.arange(kernel.n_lags)
        centres = np.array([filtered[-300 - lag : -lag] for lag in lags])
        lag_penalties = 1 + (lags - lags[0]) / kernel.n_lags
        distances = (centres - filtered[-300:]) ** 2 @ window * lag_penalties
        activations = np.exp(-kernel.inverse_bandwidth * (distances / distances.min() - 1))
        weights = np.maximum(activations - np.exp(-CUTOFF), 0)
        gains = (filtered[-300:] ** 2 @ window / (centres**2 @ window)) ** 0.25
        waveforms = vowel[LOOKAHEAD - lags[:, None] - np.arange(2 * LANES)]
        assert np.count_nonzero(weights) > 1
        np.testing.assert_allclose(estimate, weights * gains @ waveforms / weights.sum(), atol=1e-4)


def test_compute_kernel_estimates_resolves_fractional_period():
    signal = sum(np.cos(2 * np.pi * k * np.arange(401) / 40.25 + k * k) for k in range(1, 12))
    kernel = make_kernel(48, 0.9, 0, 4)

    def measure_error(n_phases):
        estimate = compute_final_estimates(signal[:-1], [kernel], n_phases)[0, LOOKAHEAD:]
        return np.abs(estimate - signal[:-31:-1]).max()

    assert measure_error(n_phases=4) < 0.05
    assert measure_error(n_phases=1) > 0.5


def test_compute_kernel_estimates_ignores_period_beyond_max_lag():
    pattern = np.random.default_rng(0).standard_normal(100)
    kernels = [make_kernel(n_lags, 0.9, 0, 4) for n_lags in (96, 80)]
    in_range, out_of_range = compute_final_estimates(np.tile(pattern, 3), kernels, 1)[:, LOOKAHEAD:]
    expected = np.r_[pattern[0], pattern[:-30:-1]]
    np.testing.assert_allclose(in_range, expected, atol=1e-3)
    assert np.abs(out_of_range - expected).max() > 1
