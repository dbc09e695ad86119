"""Time functions against reference implementations: functions.py SPEECH_DIRECTORY.

SPEECH_DIRECTORY contains 16 kHz WAV files.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple

from harness import (
    DURATIONS,
    load_long_speech,
    measure_cpu_seconds,
    measure_peak_mib,
    print_header,
    print_row,
)

# isort: split
import librosa
import numpy as np
import padasip
import parselmouth
import pysptk
from networks import make_random_network
from parselmouth.praat import call
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter
from sklearn.kernel_ridge import KernelRidge

import speechnlp as sn
from speechnlp.frontend.embedding import delay_embed

RATE, ORDER, FRAME_LENGTH, HOP_LENGTH = 16000, 16, 410, 160
FRAMING = {"frame_length": FRAME_LENGTH, "hop_length": HOP_LENGTH}
WINDOW = np.hamming(FRAME_LENGTH)


class Case(NamedTuple):
    """One row of the table."""

    label: str
    reference_name: str
    target_speedup: int
    run: Callable
    run_reference: Callable
    format_difference: Callable = lambda *_: ""  # takes the results of `run` and `run_reference`


def compute_lpc(samples, method="autocorrelation"):
    return sn.lpc_frames(samples, ORDER, method=method, **FRAMING).coefficients


def compute_residual(samples, method="autocorrelation"):
    return sn.lpc.inverse_filter(samples, compute_lpc(samples, method), **FRAMING)


def compute_praat_lpc(sound, method="autocorrelation"):
    """Praat takes half the window's length. A pre-emphasis frequency of 1 GHz disables it."""
    return call(sound, f"To LPC ({method})", ORDER, FRAME_LENGTH / RATE / 2, HOP_LENGTH / RATE, 1e9)


def compute_praat_residual(sound, method="autocorrelation"):
    return call([sound, compute_praat_lpc(sound, method)], "Filter (inverse)").values[0]


def make_windowed_frames(samples):
    return np.lib.stride_tricks.sliding_window_view(samples, FRAME_LENGTH)[::HOP_LENGTH] * WINDOW


def compute_numpy_lpc(samples):
    """Run the Levinson-Durbin recursion on all frames at once."""
    frames = make_windowed_frames(samples)
    r = np.array(
        [np.vecdot(frames[:, k:], frames[:, : FRAME_LENGTH - k]) for k in range(ORDER + 1)]
    )
    a, error = np.zeros_like(r), r[0].copy()
    a[0] = 1
    for m in range(1, ORDER + 1):
        reflection = -np.einsum("ij,ij->j", a[:m], r[m:0:-1]) / error
        a[1 : m + 1] += reflection * a[m - 1 :: -1]
        error *= 1 - reflection**2
    return a.T


def compute_scipy_gains(samples):
    """Return the gains in dB of orders 1 to 32, from one autocorrelation for each frame."""
    padded = np.pad(samples, (FRAME_LENGTH, FRAME_LENGTH + HOP_LENGTH))
    energies = np.zeros(32)
    for start in range(FRAME_LENGTH, FRAME_LENGTH + len(samples), HOP_LENGTH):
        frame = padded[start - (FRAME_LENGTH - HOP_LENGTH) // 2 :][:FRAME_LENGTH]
        stop = min(start + HOP_LENGTH, FRAME_LENGTH + len(samples))
        segment = padded[start - 32 : stop] - frame.mean()
        frame = (frame - frame.mean()) * WINDOW
        r = np.correlate(np.pad(frame, (0, 32)), frame, "valid")
        for order in range(1, 33):
            a = np.append(1, -solve_toeplitz(r[:order], r[1 : order + 1]))
            residual = lfilter(a, 1, segment)[32:]
            energies[order - 1] += residual @ residual
    return 10 * np.log10(samples.var() * len(samples) / energies)


def format_max_difference(actual, expected):
    """Format the maximum absolute difference, which must be below 0.01."""
    difference = np.abs(actual - expected).max()
    assert difference < 1e-2, difference
    return f"{difference:.0e}"


def generate_adaptive_cases(samples):
    """Yield the cases of the adaptive predictors, for `samples` at 8 kHz."""
    X, y = delay_embed(np.pad(samples, (16, 0)), order=16)

    def run_padasip():
        return padasip.filters.FilterRLS(16, mu=1 - 1 / 120, w="zeros").run(y, X)[0]

    def format_median_difference(actual, expected):
        """padasip initialises RLS differently, so the first 100 ms are skipped."""
        return format_max_difference(np.median(abs(actual - expected)[800:]), 0)

    specs = f"rls:order=16,forgetting={1 - 1 / 120},remove_offset=false", "online"
    run_rls, run_online = (
        partial(sn.make_predictor(spec).fit([0.0], 8000).predict, samples) for spec in specs
    )
    yield Case("`rls`, 8 kHz", "padasip", 30, run_rls, run_padasip, format_median_difference)
    yield Case("`online`, 8 kHz", "padasip", 1, run_online, run_padasip)


def generate_network_cases(samples):
    """Yield the cases of RBF network prediction, against `KernelRidge` with the same centres."""
    X, _ = delay_embed(samples + 0.5, order=12)
    blocks = np.array_split(X, -(-len(X) // 16000))  # bounds the size of the kernel matrix

    def predict_blocks(model):
        return np.concatenate([model.predict(block) for block in blocks])

    for input_count in (3, 12):
        network = make_random_network(np.random.default_rng(0), [input_count] * 100, isotropic=True)
        reference = KernelRidge(kernel="rbf", gamma=16).fit(network.centers, np.zeros(100))
        reference.dual_coef_ = network.weights
        yield Case(
            f"100 units of {input_count} inputs",
            "KernelRidge",
            5,
            partial(predict_blocks, network),
            partial(predict_blocks, reference),
            # The models are equal only if every unit uses all inputs.
            format_max_difference if input_count == 12 else lambda *_: "",
        )


def generate_lpc_cases(samples):
    """Yield the cases of LPC analysis and conversion, for `samples` at `RATE`."""
    sound = parselmouth.Sound(samples, RATE)
    a = compute_lpc(samples)

    def make_praat_case(label, target_speedup, method, function, praat_function):
        """Praat has a different window and frame grid, so the residual levels are compared."""
        residuals = compute_praat_residual(sound, method), compute_residual(samples, method)
        levels = (residual[FRAME_LENGTH:-FRAME_LENGTH].std() for residual in residuals)
        difference_db = 20 * np.log10(np.divide(*levels))
        assert abs(difference_db) < 0.5, difference_db
        return Case(
            label,
            "Praat",
            target_speedup,
            partial(function, samples, method),
            partial(praat_function, sound, method),
            lambda *_: f"{abs(difference_db):.2f} dB",
        )

    yield make_praat_case("Frame LPC", 8, "autocorrelation", compute_lpc, compute_praat_lpc)
    yield Case(
        "Frame LPC",
        "batched NumPy",
        3,
        partial(compute_lpc, samples),
        partial(compute_numpy_lpc, samples),
        format_max_difference,
    )
    yield make_praat_case(
        "LPC and residual", 4, "autocorrelation", compute_residual, compute_praat_residual
    )
    yield make_praat_case("Burg", 3, "burg", compute_lpc, compute_praat_lpc)
    yield Case(
        "Burg",
        "librosa",
        3,
        partial(compute_lpc, samples, "burg"),
        lambda: librosa.lpc(make_windowed_frames(samples), order=ORDER),
        format_max_difference,
    )
    yield make_praat_case("Covariance", 3, "covariance", compute_lpc, compute_praat_lpc)
    yield Case(
        "Gain for orders 1-32",
        "scipy loop",
        50,
        partial(sn.lpc.lpc_gains, samples, RATE, 32),
        partial(compute_scipy_gains, samples),
        format_max_difference,
    )
    yield Case(
        "LPC to LSF",
        "pysptk",
        5,
        partial(sn.lpc.lpc_to_lsf, a),
        lambda: pysptk.lpc2lsp(a, eps=1e-6)[:, 1:],
        lambda x, y: format_max_difference(np.median(abs(x - y).max(1)), 0),
    )
    yield Case(
        "LPC to cepstrum",
        "pysptk",
        2,
        partial(sn.lpc.lpc_to_cepstrum, a),
        lambda: pysptk.lpc2c(a)[:, 1:],
        format_max_difference,
    )

    def format_f1_difference(formants, praat_formants):
        times = praat_formants.xs()[:500]
        praat_f1 = [praat_formants.get_value_at_time(1, time) for time in times]
        median_difference = np.nanmedian(abs(formants[0][: len(times), 0] - praat_f1))
        return format_max_difference(median_difference, 0) + " Hz"

    praat_lpc = compute_praat_lpc(sound)
    praat_matrix = call(praat_lpc, "Down to Matrix (lpc)").values.T
    praat_a = np.pad(praat_matrix, ((0, 0), (1, 0)), constant_values=1)
    yield Case(
        "Formants",
        "Praat",
        2,
        partial(sn.lpc.formants, praat_a, RATE),
        partial(call, praat_lpc, "To Formant"),
        format_f1_difference,
    )


def main(speech_directory):
    speedups, details = {}, {}
    for seconds in DURATIONS.values():
        speech_16k = load_long_speech(speech_directory, seconds, RATE)
        speech_8k = load_long_speech(speech_directory, seconds, 8000)
        for case in chain(
            generate_lpc_cases(speech_16k),
            generate_network_cases(speech_16k),
            generate_adaptive_cases(speech_8k),
        ):
            key = case.label, case.reference_name, case.target_speedup
            speedup = measure_cpu_seconds(case.run_reference) / measure_cpu_seconds(case.run)
            speedups.setdefault(key, []).append(f"{speedup:.1f}")
            if seconds == 60:
                difference = case.format_difference(case.run(), case.run_reference())
                details[key] = difference, f"{measure_peak_mib(case.run):.0f}"
    print_header("Job", "Peer", "Target", *DURATIONS, "Difference", "MiB")
    for key, cells in speedups.items():
        print_row(*key, *cells, *details[key])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
