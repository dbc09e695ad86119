"""Benchmark repair against reference methods: repair.py SPEECH_DIRECTORY [PART...].

For each table row, a reference method uses its best settings on the training speakers.
The benchmark needs the ffmpeg program.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

from harness import (
    load_long_speech,
    load_speech_set,
    measure_cpu_seconds,
    measure_process,
    print_header,
    print_row,
    run_parts,
)

# isort: split
import numpy as np
import soundfile
from repair_cases import make_damaged, make_undamaged
from repair_references import (
    apply_ffmpeg_filter,
    apply_mp3_round_trip,
    declip_a_spade,
    interpolate_janssen,
)
from scipy import stats
from scipy.optimize import brentq
from scipy.signal import resample_poly

import speechnlp as sn
from speechnlp.coding.quality import compute_snr_db
from speechnlp.util.defaults import REPAIR_PREDICTOR
from speechnlp.util.intervals import mask_to_intervals
from speechnlp.util.threads import limit_threads

RATE = 16000
CLICK_SHAPES = {
    "noise": lambda t, rng: rng.normal(size=len(t)),
    "decaying noise": lambda t, rng: rng.normal(size=len(t)) * np.exp(-3 * t),
    "rectangle": lambda t, rng: np.ones(len(t)),
    "half a sine": lambda t, rng: np.sin(np.pi * t),
}


# A method maps (damaged, rate, mask) to the restored samples.
def make_parameter_grid(method, **choices):
    """Return `method` bound to every combination of the keyword values in `choices`."""
    return [
        partial(method, **dict(zip(choices, values, strict=True)))
        for values in product(*choices.values())
    ]


def apply_janssen(damaged, rate, is_lost, **settings):
    return interpolate_janssen(damaged, rate, mask_to_intervals(is_lost), **settings)


def drop_mask_argument(function):
    """Turn `function(damaged, rate, **settings)` into a method."""
    return lambda damaged, rate, _, **settings: function(damaged, rate, **settings)


def make_repair_method(predictor=REPAIR_PREDICTOR, refine=True):
    return drop_mask_argument(
        lambda x, rate: sn.repair(x, rate, predictor=predictor, refine=refine).samples
    )


JANSSEN_GRID = make_parameter_grid(
    apply_janssen,
    order_ms=(8, 12, 16),
    side_ms=(20, 24, 32),
    iteration_count=(2, 3, 5),
    estimator=("burg", "hann", ("tukey", 0.5)),
)
SPADE_GRID = make_parameter_grid(
    drop_mask_argument(declip_a_spade),
    frame_ms=(32, 40),
    window=("hamming", "cosine"),
    overlap=(8,),
)
ADECLIP_GRID = make_parameter_grid(
    drop_mask_argument(apply_ffmpeg_filter), name=["adeclip"], w=(55, 100), a=(8, 12, 16)
)
ADECLICK_GRID = make_parameter_grid(
    drop_mask_argument(apply_ffmpeg_filter),
    name=["adeclick"],
    w=(55, 100),
    t=(2, 3, 4, 6),
    b=(2, 6, 10),
)


def load_excerpts(speech_directory, set_name, seconds, rate=RATE):
    """Return `seconds` of each file, from 0.5 s on. Of "train", every tenth speaker is used."""
    signals = load_speech_set(speech_directory, set_name, rate)[:: 10 if set_name == "train" else 1]
    return [samples[rate // 2 :][: seconds * rate] for samples in signals]


# A degradation maps (samples, rate, rng) to the damaged samples and the mask or slice to score.
def add_gaps(gap_ms, samples, rate, rng):
    """Zero a gap of `gap_ms` about every 150 ms + 2·`gap_ms`."""
    is_lost = np.zeros(len(samples), bool)
    for seconds in np.arange(0.1, len(samples) / rate - 0.3, 0.15 + gap_ms / 500):
        start = round((seconds + rng.uniform(0, 0.025)) * rate)
        is_lost[start : start + gap_ms * rate // 1000] = True
    return samples * ~is_lost, is_lost


def clip_to_sdr(sdr_db, samples, rate=None, rng=None):
    """Clip symmetrically, at the level that gives a signal-to-distortion ratio of `sdr_db`."""

    def compute_sdr_error(level):
        return compute_snr_db(samples, samples.clip(-level, level)) - sdr_db

    level = brentq(compute_sdr_error, 1e-6, 0.999 * np.abs(samples).max())
    return samples.clip(-level, level), slice(None)


def add_clicks(shape, samples, rate, rng, clicks_per_second=10):
    """Add clicks of up to 1 ms, at random times and amplitudes. 10 per second give 13 dB SDR."""
    clicks = np.zeros(len(samples))
    click_count = clicks_per_second * len(samples) // rate
    for start in rng.integers(0, len(samples) - rate // 1000, click_count):
        length = rng.integers(1, rate // 1000 + 1)
        click = CLICK_SHAPES[shape]((np.arange(length) + 0.5) / length, rng)
        clicks[start : start + length] = click * rng.choice([-1, 1]) * rng.uniform(0.2, 1)
    gain = np.sqrt(samples @ samples / (clicks @ clicks) * clicks_per_second / 200)
    return samples + clicks * gain, slice(None)


def measure_sdr(method, degrade, signals, rate=RATE):
    """Return the SDR in dB of each of `signals`, after `degrade` and then `method`."""
    sdr_db = []
    for seed, samples in enumerate(signals):
        damaged, scored = degrade(samples, rate, np.random.default_rng(seed))
        sdr_db.append(compute_snr_db(samples[scored], method(damaged, rate, scored)[scored]))
    return np.array(sdr_db)


def print_comparison_table(speech_directory, title, degradations, grids, tuning_seconds):
    """Print the mean SDR of `repair`, and of the best method in each of `grids`.

    "Margin" is the improvement of `repair` over the first of those, with its 95 % interval.
    """
    training = load_excerpts(speech_directory, "train", tuning_seconds)
    signals = load_excerpts(speech_directory, "dev", 8)
    print_header(title, "Damaged", *grids, "`repair`", "Margin", "Least margin", "Settings")
    for name, degrade in degradations.items():
        tuned = [
            max(grid, key=lambda method: measure_sdr(method, degrade, training).mean())
            for grid in grids.values()
        ]
        methods = lambda x, *_: x, *tuned, make_repair_method()
        results = [measure_sdr(method, degrade, signals) for method in methods]
        improvements = results[-1] - results[1]
        low, high = stats.ttest_1samp(improvements, 0).confidence_interval()
        print_row(
            name,
            *(f"{sdr_db.mean():z.1f}" for sdr_db in results),
            f"{improvements.mean():+.1f} ({low:.1f} to {high:.1f})",
            f"{improvements.min():+.1f}",
            [method.keywords for method in tuned],
        )


def benchmark_gaps(speech_directory):
    """Compare gap interpolation with Janssen's method."""
    degradations = {f"{ms} ms": partial(add_gaps, ms) for ms in (2, 10, 20, 100)}
    print_comparison_table(speech_directory, "Gaps", degradations, {"Janssen": JANSSEN_GRID}, 4)


def benchmark_clipping(speech_directory):
    """Compare declipping with A-SPADE and FFmpeg's `adeclip`."""
    degradations = {f"{db} dB": partial(clip_to_sdr, db) for db in (7, 15)}
    grids = {"A-SPADE": SPADE_GRID, "`adeclip`": ADECLIP_GRID}
    print_comparison_table(speech_directory, "Clipping", degradations, grids, 2)


def benchmark_clicks(speech_directory):
    """Compare click removal with FFmpeg's `adeclick`."""
    degradations = {shape: partial(add_clicks, shape) for shape in CLICK_SHAPES}
    degradations["noise, one a second"] = partial(add_clicks, "noise", clicks_per_second=1)
    grids = {"`adeclick`": ADECLICK_GRID}
    print_comparison_table(speech_directory, "Clicks", degradations, grids, 2)


def benchmark_predictors(speech_directory):
    """Print the mean SDR on 4 s of each file, by predictor, with and without refinement."""
    methods = {
        "Default": make_repair_method(),
        "`online`": make_repair_method("online"),
        "Default, not refined": make_repair_method(refine=False),
        "`online`, not refined": make_repair_method("online", refine=False),
    }
    degradations = {
        "Gaps of 10 ms": partial(add_gaps, 10),
        "Lighter clipping": partial(clip_to_sdr, 15),
        "Clicks of noise": partial(add_clicks, "noise"),
    }
    signals = load_excerpts(speech_directory, "dev", 4)
    print_header("SDR (dB)", *methods)
    for name, degrade in degradations.items():
        means = (measure_sdr(method, degrade, signals).mean() for method in methods.values())
        print_row(name, *(f"{mean:.1f}" for mean in means))


def benchmark_harm(speech_directory):
    """Count the undamaged recordings that `repair` preserves, and list its false positives."""
    print_header("Undamaged", "Files", "Identical", "What was found in the others")
    for set_name in ("dev", "other", "digits", "sentences"):
        signals = load_speech_set(speech_directory, set_name, None)
        rate = 8000 if set_name == "digits" else RATE
        restored_kinds = [
            {row["kind"] for row in sn.repair(samples, rate).rows() if row["restored"]}
            for samples in signals
        ]
        modified = [kinds for kinds in restored_kinds if kinds]
        print_row(set_name, len(signals), len(signals) - len(modified), modified)


def is_unchanged(samples, rate):
    return np.array_equal(sn.repair(samples, rate).samples, samples)


def benchmark_cases(speech_directory):
    """Run the cases of repair_cases.py: signals that resemble damage, and realistic damage."""
    outcomes, improvements = defaultdict(list), defaultdict(list)
    for seed, samples in enumerate(load_excerpts(speech_directory, "dev", 8)):
        samples = samples / np.abs(samples).max()
        rng = np.random.default_rng(seed)
        for name, signal in make_undamaged(samples, rng).items():
            result = sn.repair(signal, RATE)
            outcomes[name].append([(result.samples != signal).any(), bool(result.rows())])
        for name, (damaged, reference) in make_damaged(samples, rng).items():
            repaired_db = compute_snr_db(reference, sn.repair(damaged, RATE).samples)
            improvements[name].append(repaired_db - compute_snr_db(reference, damaged))
    print_header("Undamaged", "Files", "Changed", "With a finding")
    for name, values in outcomes.items():
        print_row(name, len(values), *map(int, np.sum(values, axis=0)))
    print_header("SDR improvement (dB)", "Mean", "Smallest")
    for name, values in improvements.items():
        print_row(name, f"{np.mean(values):z.1f}", f"{min(values):z.1f}")


def benchmark_harder(speech_directory):
    """Print the mean SDR before and after repair, at other rates, in noise and after MP3 coding."""
    excerpts = load_excerpts(speech_directory, "dev", 4)
    degradations = {
        "Gaps of 10 ms": partial(add_gaps, 10),
        "Clipping to 7 dB": partial(clip_to_sdr, 7),
        "Clipping to 15 dB": partial(clip_to_sdr, 15),
        "Clicks": partial(add_clicks, "noise"),
    }

    def print_condition_row(name, signals, rate, apply_channel=lambda x, rate: x):
        def repair_after_channel(damaged, rate, _):
            return sn.repair(apply_channel(damaged, rate), rate).samples

        cells = []
        for degrade in degradations.values():
            before = measure_sdr(drop_mask_argument(apply_channel), degrade, signals, rate)
            after = measure_sdr(repair_after_channel, degrade, signals, rate)
            cells.append(f"{before.mean():z.1f} to {after.mean():z.1f}")
        print_row(name, *cells, sum(is_unchanged(apply_channel(x, rate), rate) for x in signals))

    print_header("Speech", *degradations, "Identical if undamaged")
    for rate in (8000, RATE, 44100, 48000):
        suffix = ", upsampled" if rate > RATE else ""
        resampled = [resample_poly(x, rate, RATE) for x in excerpts]
        print_condition_row(f"{rate / 1000:g} kHz{suffix}", resampled, rate)
    rng = np.random.default_rng(0)
    noisy = [x + rng.normal(0, x.std() / 10**0.5, len(x)) for x in excerpts]
    print_condition_row("White noise at 10 dB SNR", noisy, RATE)
    for bitrate_kbps in (128, 32):
        apply_mp3 = partial(apply_mp3_round_trip, bitrate_kbps=bitrate_kbps)
        print_condition_row(f"Then MP3 at {bitrate_kbps} kbit/s", excerpts, RATE, apply_mp3)


def measure_wall_seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def benchmark_speed(speech_directory):
    """Print the speed of each method on one core, as a multiple of real time."""
    print_header("Times real time", "`sn.repair`", "With `online`", "A-SPADE or Janssen", "FFmpeg")
    fast_spade = partial(SPADE_GRID[0], overlap=4)
    fast_janssen = partial(
        apply_janssen, order_ms=12, side_ms=24, iteration_count=2, estimator=("tukey", 0.5)
    )
    cases = {
        "Clean": (lambda x, *_: (x, None), None, ADECLICK_GRID[0]),
        "Clipping to 7 dB": (partial(clip_to_sdr, 7), fast_spade, ADECLIP_GRID[0]),
        "Clicks": (partial(add_clicks, "noise"), None, ADECLICK_GRID[0]),
        "Gaps of 10 ms": (partial(add_gaps, 10), fast_janssen, None),
    }
    for rate in (RATE, 48000):
        excerpts = load_excerpts(speech_directory, "dev", 2, rate)[:10]
        samples = np.concatenate([x / x.std() for x in excerpts])
        for name, (degrade, reference_method, ffmpeg_method) in cases.items():
            damaged, mask = degrade(samples, rate, np.random.default_rng(0))
            methods = make_repair_method(), make_repair_method("online"), reference_method
            with limit_threads(1):
                times = [
                    measure_cpu_seconds(partial(method, damaged, rate, mask)) if method else None
                    for method in methods
                ]
            if ffmpeg_method:  # a child process, whose CPU time `measure_cpu_seconds` omits
                times.append(measure_wall_seconds(partial(ffmpeg_method, damaged, rate, mask)))
            else:
                times.append(None)
            speeds = (f"{len(samples) / rate / t:.1f}" if t else "" for t in times)
            print_row(f"{name}, {rate // 1000} kHz", *speeds)


def benchmark_screening(speech_directory):
    """Time the `speechnlp check` process on the training speakers, on one core."""
    seconds = sum(map(len, load_speech_set(speech_directory, "train", None))) / RATE
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = speech_directory / "librispeech/train", "--jobs", "1", "--out", output_directory
        command = [sys.executable, "-m", "speechnlp", "check", *arguments]
        elapsed = measure_wall_seconds(partial(subprocess.run, command, check=False))
        print(f"{seconds / elapsed:.0f} times real time")


def benchmark_scale(speech_directory):
    """Measure the `speechnlp repair` process on long files, with its report, on all cores."""
    print_header("Clipped to 15 dB", "Wall time (s)", "CPU time (s)", "MiB")
    with tempfile.TemporaryDirectory() as directory:
        output_directory = Path(directory, "out")
        for minutes in (1, 10, 60):
            samples = load_long_speech(speech_directory / "sentences", 60 * minutes, RATE)
            level = clip_to_sdr(15, samples[: 60 * RATE])[0].max()
            path = Path(directory, f"{minutes}.wav")
            soundfile.write(path, samples.clip(-level, level), RATE)
            usage = measure_process("-m", "speechnlp", "repair", path, "--out", output_directory)
            print_row(
                f"{minutes} min",
                *(
                    f"{value:.0f}"
                    for value in (usage.wall_seconds, usage.cpu_seconds, usage.peak_mib)
                ),
            )


if __name__ == "__main__":
    run_parts(
        __doc__,
        benchmark_gaps,
        benchmark_clipping,
        benchmark_clicks,
        benchmark_predictors,
        benchmark_harm,
        benchmark_cases,
        benchmark_harder,
        benchmark_speed,
        benchmark_screening,
        benchmark_scale,
    )
