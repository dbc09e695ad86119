"""Feed fitted models their own output, and listen. Copy this script and change it."""

import argparse

import speechnlp as sn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", default=sn.bundled("arctic_a0009.wav"), metavar="FILE")
parser.add_argument("--out", default="results/iterated_synthesis", help="the folder to write to")
parser.add_argument("--start", type=float, help="of the segment, in seconds")
parser.add_argument("--end", type=float, help="of the segment, in seconds")
parser.add_argument("--duration", type=float, default=1, help="of each run, in seconds")
options = parser.parse_args()

# Read the recording, at 16 kHz at most.
samples, rate = sn.read_audio(options.file, max_rate=16_000)

# Choose the predictors: names, classes of your own, or scikit-learn regressors.
predictors = ["lpc", "lowd", "dynamic"]

# Run. Without times, a vowel and a hiss are found. `search=False` runs a network as configured.
runs = sn.free_runs(
    predictors, samples, rate, duration=options.duration, start=options.start, end=options.end
)
print(runs)

# Plot and save, with a WAV file of each run. `runs.rows()` holds the verdicts.
runs.save(options.out)
print(f"\nOpen {options.out}/report.html for the full report.")
