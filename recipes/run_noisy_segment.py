"""Test predictors in white noise, and on a noise-like segment. Copy this script and change it."""

import argparse

import speechnlp as sn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", default=sn.bundled("arctic_a0007.wav"), metavar="FILE")
parser.add_argument("--out", default="results/noisy_segment", help="the folder to write to")
parser.add_argument("--start", type=float, help="of the voiced segment, in seconds")
parser.add_argument("--end", type=float, help="of the voiced segment, in seconds")
parser.add_argument("--snrs", type=float, nargs="+", default=[30, 20, 10, 0], help="in dB")
options = parser.parse_args()

# Read the recording, at 16 kHz at most.
samples, rate = sn.read_audio(options.file, max_rate=16_000)

# Choose the predictors: names, classes of your own, or scikit-learn regressors.
predictors = ["lpc", "lowd", "dynamic"]

# Run. The noise-like segment is found, unless you add `noise_start` and `noise_end`.
noisy = sn.gain_in_noise(
    predictors, samples, rate, snrs=options.snrs, start=options.start, end=options.end
)
print(noisy)

# Plot and save. `noisy.rows()` holds the numbers, and `noisy.plot()` gives the main figure.
noisy.save(options.out)
print(f"\nOpen {options.out}/report.html for the full report.")
