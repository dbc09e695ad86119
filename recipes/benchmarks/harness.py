"""Benchmark utilities: CPU time and peak memory, speech sets, and Markdown tables.

Import this first: it limits the libraries that are imported after it to one thread.
"""

import os

for _name in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{_name}_NUM_THREADS"] = "1"

import argparse  # noqa: E402
import subprocess  # noqa: E402
import sys  # noqa: E402
import time  # noqa: E402
import tracemalloc  # noqa: E402
from collections import namedtuple  # noqa: E402
from pathlib import Path  # noqa: E402

import numpy as np  # noqa: E402

from speechnlp.audio.reading import read_audio  # noqa: E402

DURATIONS = {"0.5 s": 0.5, "1 min": 60, "10 min": 600}
ResourceUsage = namedtuple("ResourceUsage", ["cpu_seconds", "wall_seconds", "peak_mib"])
# A child inherits its parent's peak RSS, so a small intermediate process launches the command.
_MEASURE_SCRIPT = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)"""


def measure_cpu_seconds(function, min_total_seconds=1.0):
    """Return the minimum CPU time of 2 to 200 calls, or of a single call that takes over 15 s."""
    times = []
    while len(times) < 2 or (sum(times) < min_total_seconds and len(times) < 200):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
        if times[0] > 15:
            break
    return min(times)


def measure_peak_mib(function):
    """Return the peak memory in MiB that Python and NumPy allocate during one call."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def measure_process(*arguments, **environment):
    """Run Python with `arguments` and extra `environment` variables; return its `ResourceUsage`."""
    command = [sys.executable, "-c", _MEASURE_SCRIPT, sys.executable, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if process.returncode:
        raise SystemExit(process.stderr)
    return ResourceUsage(*map(float, process.stdout.split()))


def load_long_speech(directory, seconds, rate):
    """Concatenate the recordings, skip the first 0.5 s, and tile or truncate to `seconds`."""
    recordings = load_recordings(directory, rate=rate).values()
    concatenated = np.concatenate([samples for samples, _ in recordings])
    return np.resize(concatenated[rate // 2 :], round(seconds * rate))


def load_recordings(directory, pattern="*.wav", rate=None):
    """Return {file stem: (samples, rate)} for the files that match the glob `pattern`."""
    paths = sorted(Path(directory).glob(pattern))
    if not paths:
        raise SystemExit(f"no file matches {pattern} in {directory}")
    return {path.stem: read_audio(path, rate) for path in paths}


def load_speech_set(directory, name, rate):
    """Return the samples of each file of a set that docs/benchmarks.md describes."""
    patterns = {
        "sentences": "sentences/*.wav",
        "digits": "digits/*.wav",
        "train": "librispeech/train/*.flac",
        "dev": "librispeech/dev/*.flac",
        "other": "librispeech/other/*/*.flac",
    }
    return [samples for samples, _ in load_recordings(directory, patterns[name], rate).values()]


def run_parts(description, *parts):
    """Run the parts that the command line names, or all, on its speech directory.

    Each part is a function `benchmark_NAME(speech_directory)`.
    """
    parts_by_name = {part.__name__.removeprefix("benchmark_"): part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("speech_directory", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts_by_name)}; default: all")
    arguments = parser.parse_args()
    for name in arguments.parts or parts_by_name:
        if name not in parts_by_name:
            parser.error(f"unknown part {name!r}; choose from {', '.join(parts_by_name)}")
        parts_by_name[name](arguments.speech_directory)


def select_loudest_window(samples, rate, seconds=0.1):
    """Return the window of `seconds` with the highest energy."""
    length = round(seconds * rate)
    start = int(np.convolve(samples**2, np.ones(length), "valid").argmax())
    return samples[start : start + length]


def load_digit_one_takes(digits_directory):
    """Return {name: (samples, rate)}: the loudest 100 ms of each take of "one"."""
    takes = load_recordings(digits_directory, "1_*.wav")
    return {
        name: (select_loudest_window(samples, rate), rate)
        for name, (samples, rate) in takes.items()
    }


def print_row(*cells):
    """Print one row of a Markdown table."""
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*cells):
    """Start a Markdown table with these column headings."""
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
