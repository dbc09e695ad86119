"""The gradient against finite differences, and the solvers against `numpy.linalg.lstsq`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from speechnlp.rbf.least_squares import (
    LeastSquaresFit,
    LeastSquaresProblem,
    select_regressors,
    solve_in_chunks,
)


def make_random_problem(rng, n_samples):
    return LeastSquaresProblem(
        X_T=rng.normal(size=(3, n_samples)),
        y_T=rng.normal(size=(2, n_samples)),
        sqrt_sample_weight=rng.uniform(0.5, 2, n_samples),
        linear_inputs=np.array([0, 2]),
        ridge=0.3,
    )


@pytest.mark.parametrize("isotropic", [True, False])
def test_compute_normal_equations_matches_numerical_gradient_of_refitted_cost(
    make_random_network, compute_numerical_gradient, isotropic
):
    rng = np.random.default_rng(2)
    problem, units = (
        make_random_problem(rng, 60),
        make_random_network(rng, 4, 3, 2, isotropic=isotropic),
    )
    _, negative_gradient = LeastSquaresFit(problem, units).compute_normal_equations()
    expected = compute_numerical_gradient(
        lambda step: LeastSquaresFit(problem, units.apply_step(step)).cost,
        np.zeros_like(negative_gradient),
    )
    assert_allclose(-2 * negative_gradient, expected, atol=1e-5)


def test_least_squares_fit_and_solve_in_chunks_match_lstsq(make_random_network):
    rng = np.random.default_rng(3)
    problem, units = (
        make_random_problem(rng, 9000),
        make_random_network(rng, 4, 3, 2, isotropic=False),
    )
    X, sqrt_weight = problem.X_T.T, problem.sqrt_sample_weight[:, None]
    design = np.column_stack([X[:, [0, 2]], np.ones(9000), units.compute_activations(X.T).T])
    augmented_design = np.vstack([design * sqrt_weight, np.sqrt(0.3) * np.eye(7)[3:]])
    augmented_targets = np.vstack([problem.y_T.T * sqrt_weight, np.zeros((4, 2))])
    expected = design @ np.linalg.lstsq(augmented_design, augmented_targets)[0]
    for network in (LeastSquaresFit(problem, units).network, solve_in_chunks(problem, units)):
        assert_allclose(network.predict(X), expected, atol=1e-8)


def test_select_regressors_matches_refitting_every_candidate():
    rng = np.random.default_rng(4)
    regressors, y = rng.normal(size=(15, 40)) + rng.normal(size=40), rng.normal(size=40)
    parameter_counts, selected = rng.integers(3, 6, 15), []

    def compute_squared_error(subset):
        return np.linalg.lstsq(regressors[subset].T, y)[1][0] if subset else y @ y

    def run_selection(required_reduction):
        gram, correlations = regressors @ regressors.T, regressors @ y[:, None]
        return select_regressors(
            gram, correlations, 1e-12, parameter_counts, 30, 15, required_reduction
        )

    for index in run_selection(np.inf):
        reductions = {
            i: compute_squared_error(selected) - compute_squared_error([*selected, i])
            for i in range(15)
            if i not in selected and parameter_counts[[*selected, i]].sum() <= 30
        }
        assert index == max(reductions, key=lambda i: reductions[i] / parameter_counts[i])
        selected.append(index)
    assert 25 < parameter_counts[selected].sum() <= 30
    reduction_after_three = compute_squared_error([]) - compute_squared_error(selected[:3])
    assert len(run_selection(reduction_after_three * (1 - 1e-6))) == 3
    assert len(run_selection(reduction_after_three * (1 + 1e-6))) == 4
