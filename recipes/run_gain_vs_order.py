"""Plot prediction gain against order. Copy this script and change it."""

import argparse

import speechnlp as sn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", default=sn.bundled("one.wav"), metavar="FILE")
parser.add_argument("--out", default="results/gain_vs_order", help="the folder to write to")
parser.add_argument("--start", type=float, help="of the segment, in seconds")
parser.add_argument("--end", type=float, help="of the segment, in seconds")
parser.add_argument("--orders", type=int, nargs="+", default=range(2, 17, 2))
options = parser.parse_args()

# Read the recording, at the thesis's 10 kHz at most.
samples, rate = sn.read_audio(options.file, max_rate=10_000)

# Choose the predictors: names, classes of your own, or scikit-learn regressors.
predictors = ["lpc", "lowd", "dynamic"]

# Run, in-sample and held out. Without times, the segment is the loudest voiced 100 ms.
sweep = sn.gain_by_order(
    predictors, samples, rate, orders=options.orders, start=options.start, end=options.end
)
print(sweep)

# Plot and save. For a figure of your own, give some of `sweep.rows()` to `sn.plot.curves`.
sweep.save(options.out)
print(f"\nOpen {options.out}/report.html for the full report.")
