"""The model fits and solvers of restoration, compared with dense linear algebra and SciPy."""

import numpy as np
import pytest
from scipy import linalg, signal, stats

from speechnlp.restoration import least_squares, warped_janssen
from speechnlp.restoration.evidence import fit_both_sides, measure_evidence
from speechnlp.restoration.fits import compute_residual, fit_filters


def test_fit_filters_solves_yule_walker_equations(vowel):
    (a,), (relative_error,) = fit_filters(vowel[None], 16)
    windowed = vowel * signal.get_window("hann", len(vowel) + 2, fftbins=False)[1:-1]
    r = np.correlate(windowed, windowed, "full")[len(vowel) - 1 :][:17]
    np.testing.assert_allclose(a[1:], -linalg.solve_toeplitz(r[:-1], r[1:]), atol=1e-3)
    assert relative_error == pytest.approx(a @ r / r[0], rel=1e-3)


def test_accumulate_residuals_matches_dense_normal_equations():
    rng = np.random.default_rng(0)
    x, weights, filters = rng.normal(size=200), rng.random(200), rng.normal(size=(7, 6))
    unknown, hop = np.flatnonzero(rng.random(200) < 0.4), 30
    dense = np.array([np.convolve(np.eye(200)[t], filters[t // hop, ::-1])[5:] for t in range(200)])
    residual = compute_residual(x, filters, hop)
    np.testing.assert_allclose(residual, dense @ x, atol=1e-12)
    band, gradient = np.zeros((len(unknown), 6)), np.zeros(len(unknown))
    least_squares._accumulate_residuals(band, gradient, unknown, filters, hop, residual, weights)
    jacobian = weights[:, None] * dense[:, unknown]
    np.testing.assert_allclose(gradient, jacobian.T @ (weights * residual), atol=1e-12)
    for k in range(6):
        np.testing.assert_allclose(band[: len(band) - k, k], np.diag(jacobian.T @ jacobian, k))


@pytest.mark.parametrize("polarity", [1.0, -1.0])
def test_bound_factors_match_truncated_gaussian_moments(polarity):
    # Both samples have the prior N(0.1, 4), and only the first is bounded, at 0.5.
    factors = least_squares._BoundFactors(np.array([polarity, 0]), np.array([0.5, 0.5]))
    for _ in range(20):
        variance = 1 / (1 / 4 + factors.precision)
        mean = variance * (0.1 / 4 + factors.shift)
        factors.update(mean, variance)
    truncated = stats.truncnorm(*sorted([0.2, polarity * np.inf]), loc=0.1, scale=2)
    expected = [[truncated.mean(), 0.1], [truncated.var(), 4]]
    np.testing.assert_allclose([mean, variance], expected, rtol=1e-6)


@pytest.mark.parametrize("length", [1, 9, 40])
def test_solve_gaps_matches_dense_least_squares(vowel, length):
    (a,), _ = fit_filters(vowel[None], 16)
    matrix, gap = linalg.convolution_matrix(a, len(vowel), "valid"), slice(300, 300 + length)
    expected = linalg.lstsq(matrix[:, gap], -matrix @ vowel)[0]
    update = warped_janssen._solve_gaps(vowel[None].copy(), a[None], gap.start, length)
    np.testing.assert_allclose(update[0], expected, atol=1e-8)


def test_measure_evidence_matches_dense_interpolation(vowel):
    evidence = measure_evidence(vowel, 8000, np.array([[300, 330]]), np.zeros(1))
    a, variance = fit_both_sides(vowel[204:300].copy(), vowel[330:426].copy(), 10)
    matrix = linalg.convolution_matrix(a, len(vowel), "valid")
    change = linalg.lstsq(matrix[:, 300:330], -matrix @ vowel)[0].mean()
    covariance = variance * linalg.inv(matrix[:, 300:330].T @ matrix[:, 300:330])
    assert evidence.excess[0] == pytest.approx(change / np.sqrt(covariance.mean()), rel=1e-5)
    assert evidence.entry[0] == pytest.approx(-(matrix @ vowel)[290] / np.sqrt(variance), rel=1e-5)
