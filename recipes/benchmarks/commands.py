"""Time whole processes: commands.py SPEECH_DIRECTORY [PART...]. Needs Linux.

SPEECH_DIRECTORY contains 16 kHz WAV files. The parts are against_peers, every_command and corpora.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from harness import DURATIONS, load_long_speech, measure_process, print_header, print_row

# isort: split
import soundfile

RATE = 16000
SPEECHNLP = "-m", "speechnlp"
READ_SCRIPT = "import sys, numpy as np, soundfile as sf; x, rate = sf.read(sys.argv[1])\n"
REFERENCE_SCRIPTS = {
    "a `librosa.lpc` script": READ_SCRIPT
    + """import librosa
frames = librosa.util.frame(x, frame_length=410, hop_length=160, axis=0)[:-1] * np.hamming(410)
a = librosa.lpc(frames, order=12)
e = [np.convolve(x[160 * i + 398 : 160 * i + 570], f, "valid") for i, f in enumerate(a)]
print(10 * np.log10(x.var() / np.mean(np.square(e))))""",
    "a Praat script": READ_SCRIPT
    + """from parselmouth import Sound, praat
sound = Sound(x, rate)
lpc = praat.call(sound, "To LPC (autocorrelation)", 12, 0.0128, 0.01, 1e9)
print(10 * np.log10(x.var() / praat.call([sound, lpc], "Filter (inverse)").values.var()))""",
}


def measure_fastest_run(*arguments):
    """Return the usage of the run with the least CPU time: of 7, or of 2 if they take over 3 s."""
    usages = [measure_process(*arguments), measure_process(*arguments)]
    while len(usages) < 7 and usages[-1].cpu_seconds < 3:
        usages.append(measure_process(*arguments))
    return min(usages)


def benchmark_against_peers(wav_paths, work_directory):
    """Compare start-up with `import numpy`, and `predict -p lpc` with `REFERENCE_SCRIPTS`."""
    print_header("Process", "Peer", "Our time / the peer's", "MiB, ours / the peer's")

    def print_comparison(label, reference_name, usage, reference_usage):
        memory = f"{usage.peak_mib:.0f} / {reference_usage.peak_mib:.0f}"
        print_row(label, reference_name, usage.cpu_seconds / reference_usage.cpu_seconds, memory)

    numpy_usage = measure_fastest_run("-c", "import numpy")
    usage = measure_fastest_run(*SPEECHNLP, "--help")
    print_comparison("`speechnlp --help`", "`import numpy`", usage, numpy_usage)
    usage = measure_fastest_run("-c", "import speechnlp")
    print_comparison("`import speechnlp`", "`import numpy`", usage, numpy_usage)

    empty_cache = {"NUMBA_CACHE_DIR": str(work_directory / "empty_cache")}
    reference_name, script = next(iter(REFERENCE_SCRIPTS.items()))
    usage = measure_process(*SPEECHNLP, "predict", wav_paths["4 s"], "-p", "lpc", **empty_cache)
    reference_usage = measure_process("-c", script, wav_paths["4 s"], **empty_cache)
    print_comparison("`predict -p lpc`, 4 s, first run", reference_name, usage, reference_usage)

    for duration in ("4 s", *DURATIONS):
        label = f"`predict -p lpc`, {duration}"
        usage = measure_fastest_run(*SPEECHNLP, "predict", wav_paths[duration], "-p", "lpc")
        for reference_name, script in REFERENCE_SCRIPTS.items():
            reference_usage = measure_fastest_run("-c", script, wav_paths[duration])
            print_comparison(label, reference_name, usage, reference_usage)


def benchmark_every_command(wav_paths, work_directory):
    """Measure the wall time and peak memory of each command, by input duration."""
    output_directory = work_directory / "out"
    out_option = "--out", output_directory
    modes = "causal", "in-sample", "held-out"
    up_to_1_min = "0.5 s", "4 s", "1 min"
    up_to_10_min = *up_to_1_min, "10 min"
    cases = [  # (command, further options, durations)
        *((f"predict -p lpc --mode {mode}", (), wav_paths) for mode in modes),
        ("predict -p lpc:pitch=true", (), up_to_10_min),
        ("predict -p rls", (), up_to_10_min),
        ("predict", (), up_to_1_min),
        ("predict", out_option, up_to_1_min),
        *(
            (f"predict -p {name} --mode {mode}", (), up_to_1_min)
            for name in ("lowd", "dynamic")
            for mode in modes
        ),
        ("fit", ("--save", work_directory / "model.npz"), up_to_1_min),
        ("code", out_option, up_to_1_min),
        *((name, out_option, up_to_10_min) for name in ("phones", "gain", "noise", "iterate")),
        ("iterate --whole -p lpc", out_option, up_to_1_min),
        ("iterate --whole", out_option, up_to_1_min[:2]),
    ]
    print_header("Command", *wav_paths)
    for command, options, durations in cases:
        cells = dict.fromkeys(wav_paths, "")
        for duration in durations:
            usage = measure_process(*SPEECHNLP, *command.split(), wav_paths[duration], *options)
            cells[duration] = f"{usage.wall_seconds:.1f} s, {usage.peak_mib:.0f} MiB"
        print_row(
            f"`{command} --out`" if options is out_option else f"`{command}`", *cells.values()
        )
        shutil.rmtree(output_directory, ignore_errors=True)  # it is specific to one command
    demo_arguments = *SPEECHNLP, "demo", *out_option
    uncached = measure_process(*demo_arguments, NUMBA_CACHE_DIR=str(work_directory / "demo"))
    cached = measure_process(*demo_arguments)
    print(f"\ndemo: {uncached.wall_seconds:.0f} s at first, then {cached.wall_seconds:.0f} s")


def benchmark_corpora(wav_paths, work_directory):
    """Measure how `corpus` scales with the process count and the file count."""

    def measure_corpus(path, file_count, *options):
        directory = Path(tempfile.mkdtemp(dir=work_directory))
        for i in range(file_count):
            shutil.copy(path, directory / f"{i}.wav")
        usage = measure_process(
            *SPEECHNLP, "corpus", directory, "--out", directory / "out", *options
        )
        shutil.rmtree(directory)
        return usage

    serial, parallel = (
        measure_corpus(wav_paths["4 s"], 120, "-j", jobs).wall_seconds for jobs in (1, 2)
    )
    speedup = serial / parallel
    print(f"\ncorpus, 120 files of 4 s: two processes are {speedup:.2f} times as fast as one")
    options = "-p", "lpc", "-p", "rls", "-j", 1, "--json"
    for file_count in (100, 10_000):
        usage = measure_corpus(wav_paths["0.5 s"], file_count, *options)
        print(
            f"corpus, {file_count} files of 0.5 s: {usage.peak_mib:.0f} MiB,"
            f" {usage.wall_seconds:.1f} s"
        )


def write_inputs(speech_directory, work_directory):
    """Write a WAV file and a synthetic alignment for each duration; return {label: WAV path}."""
    wav_paths = {}
    durations = DURATIONS | {"4 s": 4, "1 h": 3600}
    for label in sorted(durations, key=durations.get):
        seconds = durations[label]
        path = wav_paths[label] = work_directory / f"{seconds}.wav"
        soundfile.write(path, load_long_speech(speech_directory, seconds, RATE), RATE, "PCM_16")
        starts = range(0, round(seconds * RATE), RATE // 10)  # ten phones per second
        lines = (f"{t} {t + RATE // 10} {'ans'[t % 3]}\n" for t in starts)
        path.with_suffix(".phn").write_text("".join(lines))
    return wav_paths


def main(speech_directory, *part_names):
    functions = benchmark_against_peers, benchmark_every_command, benchmark_corpora
    parts = {function.__name__.removeprefix("benchmark_"): function for function in functions}
    if unknown := [name for name in part_names if name not in parts]:
        sys.exit(f"unknown part {unknown[0]!r}; choose from {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        wav_paths = write_inputs(speech_directory, work_directory)
        for name in part_names or parts:
            parts[name](wav_paths, work_directory)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
