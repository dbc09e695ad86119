"""Compare this version with an earlier one: releases.py SPEECH_DIRECTORY CHECKOUT. Needs Linux.

SPEECH_DIRECTORY contains 16 kHz WAV files, and CHECKOUT is a clone at the earlier version.
"""

import sys
import tempfile
from pathlib import Path

from harness import load_long_speech, measure_process, print_header, print_row

# isort: split
import soundfile

RATE = 16000
CURRENT_CHECKOUT = Path(__file__).parents[2]


def main(speech_directory, earlier_checkout):
    with tempfile.TemporaryDirectory() as work_directory:
        wav_paths = {seconds: Path(work_directory, f"{seconds}.wav") for seconds in (4, 600, 3600)}
        for seconds, path in wav_paths.items():
            soundfile.write(path, load_long_speech(speech_directory, seconds, RATE), RATE, "PCM_16")

        def measure_versions(path, *options):
            """Run `predict` with each version, which has a separate, initially empty cache."""
            arguments = "-P", "-m", "speechnlp", "predict", path, *options
            return [
                measure_process(
                    *arguments,
                    PYTHONPATH=str(checkout),
                    NUMBA_CACHE_DIR=f"{work_directory}/cache{i}",
                )
                for i, checkout in enumerate([earlier_checkout, CURRENT_CHECKOUT])
            ]

        print_header("Job", "Earlier", "Now", "Ratio")
        for label, seconds in ("The first `predict`, 4 s", 4), ("`predict`, ten minutes", 600):
            old, new = (usage.wall_seconds for usage in measure_versions(wav_paths[seconds]))
            print_row(label, f"{old:.1f} s", f"{new:.1f} s", new / old)
        for name, mode in (
            *(("lpc", mode) for mode in ("held-out", "in-sample", "causal")),
            ("rls", "causal"),
        ):
            options = "-p", name, "--mode", mode
            measure_versions(wav_paths[4], *options)  # compiles outside the memory measurement
            old, new = (usage.peak_mib for usage in measure_versions(wav_paths[3600], *options))
            label = f"`predict -p {name} --mode {mode}`, one hour"
            print_row(label, f"{old:.0f} MiB", f"{new:.0f} MiB", new / old)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
