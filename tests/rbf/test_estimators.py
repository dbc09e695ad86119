import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from speechnlp.evaluation.measures import compute_nrms
from speechnlp.rbf.estimators import DynamicRBFRegressor, LowDRBFRegressor
from speechnlp.util.checks import InputError

X_GRID = np.linspace(0, 1, 121)[:, None]
# Row 0 holds the centres, and row 1 holds σ².
THREE_GAUSSIANS = np.array([[0.3, 0.5, 0.7], [0.01, 0.02, 0.01]])
FIVE_GAUSSIANS = np.array([[0.1, 0.3, 0.5, 0.7, 0.9], [0.01, 0.01, 0.02, 0.01, 0.02]])
parametrize_trainers = pytest.mark.parametrize(
    "model",
    [
        LowDRBFRegressor(max_parameters=60),
        LowDRBFRegressor(trainer="lms", max_periods=100),
        DynamicRBFRegressor(max_parameters=70),
        DynamicRBFRegressor(trainer="gd", max_epochs=40),
    ],
    ids=lambda model: model.trainer,
)


def sum_gaussians(gaussians):
    """Return the sum of unit-height `gaussians` on X_GRID."""
    return np.exp(-((X_GRID - gaussians[0]) ** 2) / gaussians[1]).sum(axis=1)


def make_surface_data(seed=0, n_samples=200):
    """Return three inputs, and a noisy product of cosines of the first two."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_samples, 3))
    return X, np.cos(2 * X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, 0.02, n_samples)


def measure_nrms(model, X, y):
    return compute_nrms(y, y - model.predict(X))


# Every check runs on every model. On the checks' small, discrete-target data sets, the regularised
# greedy search takes seconds per fit, so only one model runs it, under a small parameter limit.
# The retraining after a tentative removal is similarly slow in "gd".
@pytest.mark.parametrize(
    "model",
    [
        pytest.param(LowDRBFRegressor(max_parameters=60, sharp_units=False), id="ols-ridge"),
        pytest.param(LowDRBFRegressor(max_parameters=30, regularize=False), id="ols-greedy"),
        pytest.param(LowDRBFRegressor(trainer="lms", max_periods=100), id="lms"),
        pytest.param(DynamicRBFRegressor(max_parameters=12), id="lm"),
        pytest.param(DynamicRBFRegressor(trainer="gd", max_epochs=40, prune=False), id="gd"),
    ],
)
def test_regressor_passes_scikit_learn_checks(model):
    check_estimator(model, on_skip=None)


@parametrize_trainers
def test_fit_generalises_and_is_scale_equivariant(model):
    X, y = make_surface_data()
    X_test, y_test = make_surface_data(1)
    unscaled = clone(model).fit(X, y)
    scaled = clone(model).fit(X * 1e6 + 3e6, y * 1e-5)
    assert measure_nrms(unscaled, X_test, y_test) < 0.35
    assert_allclose(scaled.predict(X_test * 1e6 + 3e6) * 1e5, unscaled.predict(X_test), atol=1e-3)
    assert unscaled.history_["units"][-1] == len(unscaled.centers_)
    assert unscaled.history_["error"][-1] == pytest.approx(measure_nrms(unscaled, X, y), rel=0.2)


@parametrize_trainers
@settings(max_examples=10)
@given(st.integers(2, 50), st.integers(1, 40), st.booleans())
def test_fit_respects_max_parameters(model, max_parameters, n_samples, regularize):
    X, y = make_surface_data(max_parameters, n_samples)
    y = np.column_stack([y + 50, X[:, 2] ** 2])
    options = {"regularize": regularize} if model.trainer in ("ols", "lm") else {}
    model = clone(model).set_params(max_parameters=50, warm_start=True, **options)
    network = model.fit(X, y).set_params(max_parameters=max_parameters).fit(X, y).network_
    n_widths = network.n_units if network.tied else network.input_mask.sum()
    arrays = (network.input_mask, network.weights, network.linear, network.bias)
    assert n_widths + sum(map(np.count_nonzero, arrays)) <= model.n_parameters_ <= max_parameters
    assert np.isfinite(model.predict(X)).all()


@parametrize_trainers
def test_fit_with_warm_start_continues_from_fitted_network(model):
    X, y = make_surface_data()
    model = clone(model).set_params(warm_start=True).fit(X, y)
    first_history = model.history_
    second_history = model.fit(X, y).history_
    first_errors = first_history["error"]
    assert second_history["units"][0] >= 0.8 * first_history["units"][-1]
    assert second_history["error"][0] < min(1.3 * first_errors[-1], first_errors[0])


@pytest.mark.parametrize("seed", range(3))
def test_lm_trainer_recovers_three_gaussians(seed):
    model = DynamicRBFRegressor(random_state=seed).fit(X_GRID, sum_gaussians(THREE_GAUSSIANS))
    order = np.argsort(model.centers_[:, 0])
    actual = [model.centers_[order, 0], model.widths_[order, 0] ** 2]
    assert_allclose(actual, THREE_GAUSSIANS, rtol=1e-3)
    assert_allclose(model.weights_, 1, rtol=1e-3)
    assert model.stop_reason_ == "exact fit"


def test_lm_trainer_recovers_anisotropic_gaussians_with_two_outputs():
    X = np.random.default_rng(0).uniform(0, [1, 100], (300, 2))
    centers, widths = np.array([[0.3, 60], [0.7, 30]]), np.array([[0.1, 30], [0.25, 15]])
    weights = np.array([[1, -2], [0.5, 3]])
    y = np.exp(-(((X[:, None] - centers) / widths) ** 2).sum(axis=2)) @ weights
    model = DynamicRBFRegressor().fit(X, y)
    order = np.argsort(model.centers_[:, 0])
    actual = [model.centers_[order], model.widths_[order], model.weights_[order]]
    assert_allclose(actual, [centers, widths, weights], rtol=1e-3)


def test_partial_fit_tracks_changing_system_and_shrinks_only_with_pruning():
    unit_counts = {}
    for prune in (True, False):
        model = DynamicRBFRegressor(prune=prune)
        for gaussians in (THREE_GAUSSIANS, FIVE_GAUSSIANS, THREE_GAUSSIANS):
            y = sum_gaussians(gaussians)
            assert measure_nrms(model.partial_fit(X_GRID, y), X_GRID, y) < 1e-3
        unit_counts[prune] = model.history_["units"].tolist()
    assert unit_counts[True] == [3, 5, 3]
    assert unit_counts[False][2] >= unit_counts[False][1] >= 5


def test_partial_fit_replays_earlier_small_batches():
    model, y = DynamicRBFRegressor(memory=121), sum_gaussians(THREE_GAUSSIANS)
    for batch in np.array_split(np.arange(121), 3):
        model.partial_fit(X_GRID[batch], y[batch])
    assert measure_nrms(model, X_GRID, y) < 1e-3


def test_gd_trainer_starts_with_two_units_then_grows_and_prunes():
    y = sum_gaussians(THREE_GAUSSIANS)
    model = DynamicRBFRegressor(trainer="gd", random_state=1).fit(X_GRID, y)
    assert model.history_["units"][0] == 2
    assert model.stop_reason_ == "error goal reached"
    assert measure_nrms(model, X_GRID, y) < 0.0126
    assert len(model.centers_) >= 3
    pruned, unpruned = (
        DynamicRBFRegressor(trainer="gd", random_state=1, warm_start=True, prune=prune)
        .fit(X_GRID, y)
        .fit(X_GRID, sum_gaussians(THREE_GAUSSIANS[:, :1]))
        for prune in (True, False)
    )
    assert len(pruned.centers_) < 3 <= len(unpruned.centers_)


@pytest.mark.parametrize("option", [{"min_error": 9}, {"min_distance": 9}, {"stall_percent": 0}])
def test_gd_trainer_requires_every_growth_criterion(option):
    model = DynamicRBFRegressor(trainer="gd", max_epochs=20, random_state=1, **option)
    assert model.fit(X_GRID, sum_gaussians(THREE_GAUSSIANS)).history_["units"].max() == 2


def test_lms_trainer_splits_units_then_prunes_one_at_a_time():
    thresholds = {"initial_threshold": 1e-3, "final_threshold": 0}
    model = LowDRBFRegressor(trainer="lms", nodes_per_input=3, max_periods=150, **thresholds)
    history = model.fit(*make_surface_data()).history_
    count_changes = np.diff(history["units"])
    assert history["units_1d"][0] == history["units"][0] == 9
    # A split replaces the parent by 3 units per inactive input: +5 if it is 1-D, +2 if 2-D.
    assert set(count_changes) - {2} == {0, 5, -1}
    assert np.flatnonzero(count_changes > 0).max() < np.flatnonzero(count_changes < 0).min()
    assert model.stop_reason_ == "period limit reached while pruning"


def test_lms_trainer_initialises_centers_at_interval_midpoints():
    options = {"nodes_per_input": 4, "input_range": (0, 1.4), "learning_rate": 1e-12}
    model = LowDRBFRegressor(trainer="lms", max_periods=1, **options)
    model.fit(X_GRID, sum_gaussians(THREE_GAUSSIANS))
    assert_allclose(model.centers_[:, 0], [0.175, 0.525, 0.875, 1.225])
    assert_allclose(model.widths_, np.sqrt(2) * 1.4 / 8)
    assert model.n_parameters_ == 12


@pytest.mark.parametrize(
    "target_function", [lambda a, b, c: np.sin(3 * a) + b * c, lambda a, b, c: a * b * c]
)
def test_relevant_inputs_identifies_three_of_thirty(target_function):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (800, 30))
    y = target_function(*X[:, [4, 11, 23]].T)
    model = LowDRBFRegressor().fit(X, y + rng.normal(0, 0.05, 800))
    assert_array_equal(model.relevant_inputs_, [4, 11, 23])
    assert model.network_.input_mask.sum(axis=1).max() <= 3


@pytest.mark.parametrize("regressor_class", [LowDRBFRegressor, DynamicRBFRegressor])
def test_fit_adds_units_for_noise_only_without_regularisation(regressor_class):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6))
    y = X @ np.arange(1, 7) + rng.normal(size=400)
    regularised = regressor_class().fit(X, y)
    assert regularised.network_.n_units == 0
    assert_allclose(regularised.network_.linear[:, 0], np.arange(1, 7), atol=0.2)
    unregularised = regressor_class(regularize=False, max_parameters=100).fit(X, y)
    assert measure_nrms(unregularised, X, y) < 0.9 * measure_nrms(regularised, X, y)


def test_fit_weights_samples_by_precision():
    x = X_GRID[:, 0]
    y, precision = x + 5 * (x > 0.5), np.where(x > 0.5, 1e-9, 1)
    model = LowDRBFRegressor(max_parameters=2).fit(X_GRID, y, precision)
    assert_allclose(model.predict(X_GRID), x, atol=1e-3)


def test_fit_uses_all_samples_in_bounded_memory():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 4))
    y_true = X @ [1, -1, 2, 0.5]
    tracemalloc.start()
    model = LowDRBFRegressor().fit(X, y_true + rng.normal(size=len(X)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100 * 2**20
    assert np.std(model.predict(X) - y_true) < 0.015  # a subset of 4096 samples would give 0.03


@pytest.mark.parametrize(
    ("regressor_class", "trainer", "name", "value"),
    [
        (LowDRBFRegressor, "ols", "trainer", "lm"),
        (LowDRBFRegressor, "ols", "max_parameters", 0),
        (LowDRBFRegressor, "ols", "regularize", "no"),
        (LowDRBFRegressor, "lms", "input_range", (1, 0)),
        (LowDRBFRegressor, "lms", "input_range", 1.4),
        (LowDRBFRegressor, "lms", "sigma_min", 9),
        (LowDRBFRegressor, "ols", "random_state", -1),
        (LowDRBFRegressor, "ols", "learning_rate", 0.9),  # an option of "lms" only
        (DynamicRBFRegressor, "gd", "learning_rate", float("nan")),
        (DynamicRBFRegressor, "lm", "prune", None),
    ],
)
def test_fit_rejects_invalid_option_by_name(regressor_class, trainer, name, value):
    model = regressor_class(**{"trainer": trainer} | {name: value})
    with pytest.raises(InputError, match=name):
        model.fit(X_GRID, X_GRID[:, 0])
