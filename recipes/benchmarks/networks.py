"""Benchmark the RBF networks: python recipes/benchmarks/networks.py SPEECH_DIRECTORY [PART...]

SPEECH_DIRECTORY contains digits/ (the Free Spoken Digit Dataset) and sentences/ (CMU ARCTIC and
others). The part `rules` needs librispeech/train/.
"""

from harness import (
    load_recordings,
    load_speech_set,
    measure_cpu_seconds,
    measure_peak_mib,
    print_header,
    print_row,
    run_parts,
    select_loudest_window,
)

# isort: split
from unittest.mock import patch

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

import speechnlp as sn
from speechnlp.adaptive import sequential_rbf
from speechnlp.experiments import mackey_glass as mg
from speechnlp.experiments import system_identification as si
from speechnlp.frontend.embedding import delay_embed
from speechnlp.frontend.segments import most_noise_like
from speechnlp.predictors.embedding import RegressorPredictor
from speechnlp.rbf import lms
from speechnlp.rbf.estimators import DynamicRBFRegressor, LowDRBFRegressor
from speechnlp.rbf.network import GaussianNetwork

RATE = 8000
COVARIANCE_LPC = "lpc:method=covariance"


def make_kernel_ridge_search(gammas, alphas):
    """Return kernel ridge regression with a five-fold cross-validated grid search."""
    grid = {"gamma": gammas, "alpha": alphas}
    return GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=5, scoring="neg_mean_squared_error")


def make_kernel_ridge_predictor():
    """Return the kernel ridge baseline for speech, with a 3 × 3 grid."""
    return RegressorPredictor(make_kernel_ridge_search([0.003, 0.01, 0.03], [1e-3, 1e-2, 1e-1]))


def benchmark_chaos(speech_directory):
    """Print the Mackey-Glass errors by seed and by training segment, against kernel ridge."""
    task = mg.TAU_17
    series = mg.mackey_glass(task.tau, mg.LENGTH)
    print_header("Mackey-Glass τ=17, seed", "Parameters", "Training NRMS", "Later NRMS")
    for seed in range(5):
        run = mg.measure("", task.default_network(seed), task, series)
        print_row(seed, run.n_parameters, f"{run.training_nrms:.4f}", f"{run.later_nrms:.4f}")

    print_header(
        "Later NRMS, trained from t", "lowd", "KernelRidge, cross-validated", "best in hindsight"
    )
    gammas, alphas, errors = [3, 10, 20, 40, 80], [1e-8, 1e-6, 1e-4, 1e-3, 1e-2], []
    grid_models = [KernelRidge(kernel="rbf", gamma=g, alpha=a) for g in gammas for a in alphas]
    for start in (400, 1400, 3000, 5000, 7000):
        models = [task.default_network(0), make_kernel_ridge_search(gammas, alphas), *grid_models]
        test_errors = [
            task.later_error(model.fit(*task.rows(series, start)), series, start)
            for model in models
        ]
        errors.append([*test_errors[:2], min(test_errors[2:])])
        print_row(start, *(f"{error:.4f}" for error in errors[-1]))
    print_row("mean", *(f"{error:.4f}" for error in np.mean(errors, axis=0)))

    task = mg.TAU_30
    series = mg.mackey_glass(task.tau, mg.LENGTH)
    print_header("Mackey-Glass τ=30, seed", "Parameters", "Training NRMS", "Horizon", "with lms")
    for seed in range(3):
        run = mg.measure("", task.default_network(seed), task, series)
        lms_run = mg.measure("", task.thesis_network(seed), task, series)
        print_row(seed, run.n_parameters, f"{run.training_nrms:.4f}", run.horizon, lms_run.horizon)


def is_recovered(centers, variances, true_centers, true_variances):
    """Return whether all centres are within 0.001, and all σ² within 1 %, of the true values."""
    if centers.shape != true_centers.shape:
        return False
    order, true_order = (np.argsort(c.reshape(len(c), -1)[:, 0]) for c in (centers, true_centers))
    centers_match = np.allclose(centers[order], true_centers[true_order], rtol=0, atol=0.001)
    return centers_match and np.allclose(
        variances[order], true_variances[true_order], rtol=0.01, atol=0
    )


def run_recovery_trial(seed, n_inputs):
    """Return whether `lm` recovers a random sum of 2 to 5 Gaussians in `n_inputs` dimensions."""
    rng = np.random.default_rng(seed)
    n_units = rng.integers(2, 6)
    X = si.INPUTS if n_inputs == 1 else rng.uniform(size=(400, n_inputs))
    centers = rng.uniform(0.15, 0.85, (n_units, n_inputs))
    centers[:, 0] = (np.arange(n_units) + rng.uniform(0.25, 0.75, n_units)) / n_units
    variances = (rng.uniform(0.3, 0.8, (n_units, n_inputs)) / n_units * n_inputs**0.5) ** 2
    weights = rng.uniform(0.4, 1.5, n_units) * rng.choice([-1, 1, 1], n_units)
    y = np.exp(-((X[:, None] - centers) ** 2 / variances).sum(axis=2)) @ weights
    model = DynamicRBFRegressor(random_state=seed).fit(X, y)
    return is_recovered(model.centers_, model.widths_**2, centers, variances)


def run_input_selection_trial(seed):
    """Return whether `ols` identifies exactly the 3 relevant inputs among 30."""
    rng = np.random.default_rng(seed)
    X, relevant_inputs = rng.uniform(-1, 1, (1000, 30)), np.sort(rng.choice(30, 3, replace=False))
    a, b, c = X[:, relevant_inputs].T
    y = (np.sin(3 * a) + b * c, a * b * c)[seed % 2]
    y += 0.1 * y.std() * rng.normal(size=len(X))
    return list(LowDRBFRegressor().fit(X, y).relevant_inputs_) == list(relevant_inputs)


def benchmark_structure(speech_directory):
    """Print for how many of 20 seeds the trainers recover a known network structure."""
    print_header("Structure found", "Seeds of 20")
    for trainer, speedup in (("lm", 20), ("gd", 1)):
        static = [si.identify_static(trainer, True, seed) for seed in range(20)]
        print_row(f"{trainer}: 3 units", sum(len(result.centers) == 3 for result in static))
        recovered = (is_recovered(r.centers, r.variances, *np.transpose(si.STATIC)) for r in static)
        print_row(f"{trainer}: centres within 0.001, σ² within 1 %", sum(recovered))
        changing = (si.identify_changing(trainer, True, seed, speedup) for seed in range(20))
        unit_counts = [tuple(r.units[np.array(r.phase_ends) - 1]) for r in changing]
        print_row(f"{trainer}: 3 → 5 → 3 units", unit_counts.count((3, 5, 3)))
        print_row(
            f"{trainer}: back to the first size", sum(n[2] == n[0] < n[1] for n in unit_counts)
        )
    for n_inputs in (1, 2, 3):
        success_count = sum(run_recovery_trial(seed, n_inputs) for seed in range(20))
        print_row(f"lm: random sums of 2 to 5 Gaussians in {n_inputs}-D", success_count)
    print_row("ols: 3 relevant inputs among 30", sum(map(run_input_selection_trial, range(20))))


def load_loudest_segments(directory, pattern):
    """Return (samples, bounds) per recording, with the bounds of its loudest 100 ms in seconds."""
    cases = []
    for samples, _ in load_recordings(directory, pattern, RATE).values():
        start = np.convolve(samples**2, np.ones(RATE // 10), "valid").argmax() / RATE
        cases.append((samples, {"start": start, "end": start + 0.1}))
    return cases


def measure_mean_gain(predictor, cases, mode):
    """Return the mean prediction gain in dB over `cases`, and the largest parameter count."""
    results = [sn.evaluate(predictor, x, RATE, mode=mode, **bounds) for x, bounds in cases]
    return np.mean([r.gain_db for r in results]), max(r.n_parameters or 0 for r in results)


def benchmark_gains(speech_directory):
    """Print the in-sample and held-out gain improvements over LPC on 100 ms segments."""
    digit_one = load_loudest_segments(speech_directory / "digits", "1_*.wav")
    print_header("The 30 ones, in-sample", "Over frame LPC (dB)", "Most parameters")
    baseline_gain, _ = measure_mean_gain("lpc", digit_one, "in-sample")
    for spec in (
        "lowd:trainer=lms",
        "lowd:regularize=false,max_parameters=270",
        "dynamic:regularize=false,max_parameters=270",
        f"{COVARIANCE_LPC},order=270,frame_seconds=0.1,hop_seconds=0.1",
        "dynamic:trainer=gd",
        "lowd",
        "dynamic",
    ):
        gain, n_parameters = measure_mean_gain(spec, digit_one, "in-sample")
        print_row(spec, gain - baseline_gain, n_parameters)

    rng = np.random.default_rng(0)
    sentences = load_loudest_segments(speech_directory / "sentences", "*.wav")
    unvoiced = [(x, most_noise_like(x, RATE)) for x, _ in sentences]
    datasets = {
        "30 ones": digit_one,
        "other digits": load_loudest_segments(speech_directory / "digits", "[!1]_*.wav"),
        "sentences": sentences,
        "unvoiced": [(x, {"start": s.start / RATE, "end": s.stop / RATE}) for x, s in unvoiced],
        "ones at 0 dB SNR": [
            (x + rng.normal(0, select_loudest_window(x, RATE).std(), len(x)), bounds)
            for x, bounds in digit_one
        ],
    }
    print_header("Held out, over covariance LPC (dB)", *datasets)
    baseline_gains = [
        measure_mean_gain(COVARIANCE_LPC, cases, "held-out")[0] for cases in datasets.values()
    ]
    specs = ("lowd", "dynamic", "lowd:max_parameters=13", "lowd:recency=0", "dynamic:recency=0")
    predictors = {spec: spec for spec in (*specs, "lowd:trainer=lms", "dynamic:trainer=gd")}
    predictors["KernelRidge, 3 × 3"] = make_kernel_ridge_predictor()
    for label, predictor in predictors.items():
        gains = [measure_mean_gain(predictor, cases, "held-out")[0] for cases in datasets.values()]
        print_row(label, *np.subtract(gains, baseline_gains))


def run_numpy_epoch(network, X, y, learning_rate):
    """Return the weights after a NumPy version of `lms.run_epoch`, for units of up to 3 inputs."""
    input_indices = np.argsort(~network.input_mask, axis=1, kind="stable")[:, :3]
    slot_mask = np.take_along_axis(network.input_mask, input_indices, axis=1)
    centers = np.take_along_axis(network.centers, input_indices, axis=1)
    sigmas = lms.SIGMA_PER_WIDTH / network.sharpness.max(axis=1)
    weights, update_energy = network.weights[:, 0].copy(), np.zeros(len(sigmas))
    for x, target in zip(X, y, strict=True):
        offsets = (x[input_indices] - centers) * slot_mask
        distances = np.einsum("ij,ij->i", offsets, offsets) / sigmas**2
        phi = np.exp(-0.5 * distances)
        delta_w = learning_rate * (target - weights @ phi) * phi
        update_factors = delta_w * weights / sigmas
        centers += (update_factors / sigmas)[:, None] * offsets
        sigmas += update_factors * distances
        weights += delta_w
        update_energy += delta_w * delta_w  # unused, but part of the work that is timed
    return weights


def make_random_network(rng, dimensions, isotropic):
    """Return a network on 12 inputs whose unit k has `dimensions[k]` random active inputs."""
    ranks = np.argsort(rng.random((len(dimensions), 12)), axis=1)
    input_mask = ranks < np.array(dimensions)[:, None]
    weights = rng.normal(0, 0.01, (len(input_mask), 1))
    return GaussianNetwork(
        rng.random(input_mask.shape), 4.0 * input_mask, weights, np.zeros((12, 1)), [0], isotropic
    )


def benchmark_speed(speech_directory):
    """Print the CPU time of an LMS epoch and of a default fit, against reference methods."""

    def print_comparison(label, function, reference_label, reference_function, n_calls=1):
        seconds = measure_cpu_seconds(function) / n_calls
        reference_seconds = measure_cpu_seconds(reference_function) / n_calls
        ratio = reference_seconds / seconds
        print_row(label, 1000 * seconds, reference_label, 1000 * reference_seconds, ratio)

    rng = np.random.default_rng(0)
    print_header("Job", "Ours (ms)", "Peer", "Peer (ms)", "Ratio")
    network = make_random_network(rng, [1] * 14 + [2] * 189 + [3] * 56, isotropic=True)
    X, y, sample_order = rng.random((1000, 12)), rng.random((1000, 1)), np.arange(1000)
    weights = lms.run_epoch(network, X, y, sample_order, 0.025)[0].weights[:, 0]
    assert np.allclose(weights, run_numpy_epoch(network, X, y[:, 0], 0.025))
    print_comparison(
        "LMS period, 259 nodes, 1000 samples",
        lambda: lms.run_epoch(network, X, y, sample_order, 0.025),
        "NumPy loop",
        lambda: run_numpy_epoch(network, X, y[:, 0], 0.025),
    )

    segments = [
        select_loudest_window(x, RATE)
        for x, _ in load_recordings(speech_directory / "digits", "1_*_0.wav").values()
    ]
    kernel_ridge = make_kernel_ridge_predictor()
    for name in ("lowd", "dynamic"):
        print_comparison(
            f"Fit {name} on 100 ms",
            lambda name=name: [sn.make_predictor(name).fit(x, RATE) for x in segments],
            "KernelRidge, 3 × 3, five-fold",
            lambda: [kernel_ridge.fit(x, RATE) for x in segments],
            len(segments),
        )


def benchmark_scale(speech_directory):
    """Print the CPU time and peak memory of a default fit against the number of samples."""
    speech = np.concatenate(
        [x for x, _ in load_recordings(speech_directory / "sentences", rate=RATE).values()]
    )
    # Shuffle, so that every prefix has the same distribution.
    permutation = np.random.default_rng(0).permutation(len(speech) - 12)
    X, y = (array[permutation] for array in delay_embed(speech, order=12))
    print_header("Fit", "25,000 rows (s)", "50,000 (s)", "100,000 (s)", "Peak at 100,000 (MiB)")
    for model in (LowDRBFRegressor(), DynamicRBFRegressor()):
        fits = [lambda m=model, n=n: m.fit(X[:n], y[:n]) for n in (25_000, 50_000, 100_000)]
        print_row(type(model).__name__, *map(measure_cpu_seconds, fits), measure_peak_mib(fits[-1]))


def measure_sequential_gains(name, excerpts, rate):
    """Return the streaming prediction gain in dB per excerpt, and the mean number of units."""
    gains, unit_counts = [], []
    for samples in excerpts:
        stream, errors = sn.stream(name, rate), []
        for chunk in np.array_split(samples, 50):
            errors.append(chunk - stream.predict(chunk))
            unit_counts.append(stream.get_diagnostics()["units"])
        gains.append(10 * np.log10(samples.var() / np.mean(np.concatenate(errors) ** 2)))
    return np.array(gains), np.mean(unit_counts)


def benchmark_rules(speech_directory):
    """Ablate the sequential trainer's rules; print the gain of every rule as mean and range."""
    ablations = {
        "Growth waits 2 ms": {"INSERTION_DELAY_MS": 0.25, "TIME_TO_LIVE_MS": 19.75},
        "Pruning by age": {"TIME_TO_LIVE_MS": 1000},
        "Pruning of repeats": {"DUPLICATE_THRESHOLD": 0.0},
    }
    print_header(
        "Network", *(f"{rule}: {metric}" for rule in ablations for metric in ("dB", "units"))
    )
    for rate in (8000, 16000):
        recordings = load_speech_set(speech_directory, "train", rate)[::5]
        excerpts = [x[rate // 2 : 3 * rate] for x in recordings]
        for name in ("lowd", "dynamic"):
            gains, mean_units = measure_sequential_gains(name, excerpts, rate)
            cells = []
            for overrides in ablations.values():
                with patch.multiple(sequential_rbf, **overrides):
                    ablated_gains, ablated_units = measure_sequential_gains(name, excerpts, rate)
                delta = gains - ablated_gains
                cells.append(f"{delta.mean():+.2f} ({delta.min():+.2f} to {delta.max():+.2f})")
                cells.append(f"{mean_units / ablated_units - 1:+.0%}")
            print_row(f"`{name}`, {rate // 1000} kHz", *cells)


if __name__ == "__main__":
    run_parts(
        __doc__,
        benchmark_chaos,
        benchmark_structure,
        benchmark_gains,
        benchmark_speed,
        benchmark_scale,
        benchmark_rules,
    )
