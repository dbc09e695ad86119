"""Calibration of the surrogate test and of the confidence intervals.

Usage: calibration.py SPEECH_DIRECTORY [alarms|detections|intervals]
"""

from harness import load_speech_set, print_header, print_row, run_parts

# isort: split
import numpy as np
from scipy.signal import butter, lfilter, sosfilt

import speechnlp as sn
from speechnlp.corpus.statistics import t_interval
from speechnlp.evaluation.source_filter import SourceFilter
from speechnlp.evaluation.surrogates import NULL_HYPOTHESES
from speechnlp.experiments.mackey_glass import mackey_glass
from speechnlp.frontend.segments import loudest_voiced

RATE, LENGTH = 8000, 800
N_TRIALS = 400  # enough to distinguish a rejection rate of 5 % from 9 %


def is_null_rejected(signal, null, seed):
    """Run the surrogate test, stopping early if one of the first three surrogates scores higher."""
    pretest = sn.surrogate_test("lowd", signal, RATE, null=null, seed=seed, n=3)
    return (
        pretest.margin_db > pretest.surrogate_margins_db.max()
        and sn.surrogate_test("lowd", signal, RATE, null=null, seed=seed).rejected
    )


def count_rejections(signals, null):
    """Test every signal against `null`, and return the table cell "K of N"."""
    n_rejected = sum(is_null_rejected(x, null, seed) for seed, x in enumerate(signals))
    return f"{n_rejected} of {len(signals)}"


def make_stationary_vowel(rng, null):
    """Synthesize a vowel with three fixed formants, independently of the surrogate generator."""
    source = rng.normal(size=2 * LENGTH)
    if null == "pulses":
        period = rng.integers(32, 90)
        pulses = np.sqrt(period) * (np.arange(2 * LENGTH) % period == 0)
        source = source * 10 ** rng.uniform(-1.5, -0.3) + pulses
    for min_hz, max_hz in ((300, 800), (900, 2200), (2300, 3200)):
        radius = np.exp(-np.pi * rng.uniform(60, 200) / RATE)
        angle = 2 * np.pi * rng.uniform(min_hz, max_hz) / RATE
        source = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], source)
    return source[LENGTH:]


def make_vowel_with_ramp(rng, null):
    """Add a linear trend that rises or falls by 1 to 100 times the vowel's standard deviation."""
    vowel = make_stationary_vowel(rng, null)
    height = rng.choice([-1, 1]) * 10 ** rng.uniform(0, 2)
    return vowel / vowel.std() + np.linspace(0, height, LENGTH)


def make_vowel_with_rumble(rng, null):
    """Add low-pass noise with a cutoff of 10 to 40 Hz, at 0 to 30 dB above the vowel."""
    low_pass = butter(4, rng.uniform(10, 40), fs=RATE, output="sos")
    vowel = make_stationary_vowel(rng, null)
    rumble = sosfilt(low_pass, rng.normal(size=RATE))
    return vowel / vowel.std() + 10 ** rng.uniform(0, 1.5) * rumble[-LENGTH:] / rumble.std()


def make_rising_vowel(rng, null):
    """Apply an exponential envelope that rises by 10 to 40 dB."""
    return make_stationary_vowel(rng, null) * np.logspace(0, rng.uniform(0.5, 2), LENGTH)


def make_decaying_vowel(rng, null):
    """Apply an exponential envelope that falls by 10 to 40 dB."""
    return make_stationary_vowel(rng, null) / np.logspace(0, rng.uniform(0.5, 2), LENGTH)


def benchmark_alarms(speech_directory):
    """Print the false-positive counts of the surrogate test on linear signals."""
    rng = np.random.default_rng(0)
    recordings = load_speech_set(speech_directory, "other", RATE)
    print_header("False alarms", *NULL_HYPOTHESES)
    for name, make_signal in (
        ("Steady synthetic filters", make_stationary_vowel),
        ("The same on a slow ramp", make_vowel_with_ramp),
        ("The same on a rumble", make_vowel_with_rumble),
        ("The same with a rising level", make_rising_vowel),
        ("The same with a falling level", make_decaying_vowel),
    ):
        cells = (
            count_rejections([make_signal(rng, null) for _ in range(N_TRIALS)], null)
            for null in NULL_HYPOTHESES
        )
        print_row(name, *cells)
    n_repeats = N_TRIALS // len(recordings)
    vowels = [(SourceFilter(x, RATE), loudest_voiced(x, RATE)) for x in recordings] * n_repeats
    cells = (
        count_rejections(
            [model.generate_surrogate(null, rng)[span] for model, span in vowels], null
        )
        for null in NULL_HYPOTHESES
    )
    print_row("Filters of real vowels", *cells)
    models = [SourceFilter(x[RATE // 2 : 3 * RATE // 2], RATE) for x in recordings] * n_repeats
    cells = (
        count_rejections([model.generate_surrogate(null, rng) for model in models], null)
        for null in NULL_HYPOTHESES
    )
    print_row("Filters of a second of speech", *cells)


def benchmark_detections(speech_directory):
    """Print the true-positive counts of the surrogate test on chaotic series."""
    henon = [0.3, 0.1]
    for _ in range(21 * LENGTH):
        henon.append(1 - 1.4 * henon[-1] ** 2 + 0.3 * henon[-2])
    mackey_glass_series = mackey_glass(17, 6 * 21 * LENGTH)
    print_header("Detections", *NULL_HYPOTHESES)
    for name, series in (
        ("Hénon", henon),
        ("Mackey-Glass", mackey_glass_series),
        ("Mackey-Glass, every sixth", mackey_glass_series[::6]),
    ):
        segments = np.reshape(series[LENGTH : 21 * LENGTH], (20, LENGTH))
        print_row(name, *(count_rejections(segments, null) for null in NULL_HYPOTHESES))


def benchmark_intervals(speech_directory):
    """Print the coverage of the 95 % t interval for samples of 3 to 30 speakers."""
    rng, speaker_counts = np.random.default_rng(0), (3, 5, 10, 30)
    study = sn.score_corpus(["dynamic"], speech_directory / "librispeech" / "train", rate=RATE)
    populations = {
        "Normal margins": rng.normal(size=100_000),
        "The 200 training speakers' margins": np.array([row["margin_db"] for row in study.rows()]),
    }
    print_header("Coverage in 10,000 draws", *(f"{count} speakers" for count in speaker_counts))
    for name, population in populations.items():
        cells, true_mean = [], population.mean()
        for count in speaker_counts:
            intervals = [t_interval(rng.choice(population, count)) for _ in range(10_000)]
            cells.append(f"{np.mean([low <= true_mean <= high for low, high in intervals]):.1%}")
        print_row(name, *cells)


if __name__ == "__main__":
    run_parts(__doc__, benchmark_alarms, benchmark_detections, benchmark_intervals)
