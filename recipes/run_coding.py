"""Compare predictors in a waveform coder. Copy this script and change it."""

import argparse

import speechnlp as sn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", default=sn.bundled("arctic_a0007.wav"), metavar="FILE")
parser.add_argument("--out", default="results/coding", help="the folder to write to")
parser.add_argument("--bitrates", type=float, nargs="+", default=[16, 24, 32], help="in kbit/s")
parser.add_argument("--entropy", action="store_true", help="use a code of variable length")
parser.add_argument("--shaping", action="store_true", help="hide the noise under the speech")
parser.add_argument("--against", nargs="+", default=[], help="codecs, such as opus or g726")
options = parser.parse_args()

# Read the recording, at the telephone's 8 kHz at most.
samples, rate = sn.read_audio(options.file, max_rate=8000)

# Choose the predictors: names, classes of your own, or scikit-learn regressors.
predictors = ["lpc", "rls", "online"]

# Run. Each row comes from one `sn.code` and one `sn.decode`.
bitrates = [1000 * kilobits for kilobits in options.bitrates]
coders = sn.compare_coders(
    predictors,
    samples,
    rate,
    bitrates=bitrates,
    entropy=options.entropy,
    shaping=options.shaping,
    against=options.against,
)
print(coders)

# Plot and save, with a WAV file of all that was decoded. `coders.rows()` holds the numbers.
coders.save(options.out)
print(f"\nOpen {options.out}/report.html for the full report.")
