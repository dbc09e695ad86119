"""Cut gaps into a recording, and let each predictor fill them. Copy this script and change it."""

import argparse
from pathlib import Path

import numpy as np

import speechnlp as sn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", default=sn.bundled("arctic_a0009.wav"), metavar="FILE")
parser.add_argument("--out", default="results/gaps", help="the folder to write to")
parser.add_argument("--milliseconds", type=float, default=10, help="the length of each gap")
options = parser.parse_args()

# Read the recording, and lose the end of every 200 ms.
samples, rate = sn.read_audio(options.file, max_rate=16000)
missing = np.arange(len(samples)) / rate % 0.2 >= 0.2 - options.milliseconds / 1000
damaged, lost = np.where(missing, 0, samples), samples[missing]

# Fill the gaps with each predictor: alone, and then refined by least squares.
for predictor in ["lpc", "rls", "online"]:
    for refine in (False, True):
        repaired = sn.repair(damaged, rate, missing=missing, predictor=predictor, refine=refine)
        sdr = 10 * np.log10(np.sum(lost**2) / np.sum((repaired.samples[missing] - lost) ** 2))
        print(f"{predictor}, {'refined' if refine else 'alone'}: {sdr:.1f} dB SDR in the gaps")

# Save the last result, with its page and its WAV file.
repaired.save(options.out, name=f"{Path(options.file).stem}.{options.milliseconds:g}ms")
print(f"\nOpen {options.out}/report.html for the full report.")
