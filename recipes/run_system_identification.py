"""Find a sum of Gaussians with a dynamic network. Copy this script and change it."""

import argparse

import numpy as np

import speechnlp as sn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="results/system_identification", help="the folder to write to")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="use small models and short runs")
options = parser.parse_args()

# Make the data of a system of your own: a sum of Gaussians on one input.
centres, variances = [0.2, 0.6], [0.01, 0.03]
x = np.linspace(0, 1, 121)[:, None]
y = np.exp(-((x - centres) ** 2) / variances).sum(axis=1)

# Choose a trainer: "lm" is the default, and "gd" is the paper's.
model = sn.DynamicRBFRegressor(trainer="lm", random_state=options.seed).fit(x, y)
print(f"In your system, the centres found are {np.sort(model.centers_[:, 0]).round(3)}.\n")

# Repeat the paper's own experiments, plot them and save them.
tables = sn.repeat_system_identification(seed=options.seed, quick=options.quick)
print(tables)
tables.save(options.out)
print(f"\nOpen {options.out}/report.html to see it all.")
