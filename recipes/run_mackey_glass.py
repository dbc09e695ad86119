"""Predict the Mackey-Glass series, as Chui's thesis does. Copy this script and change it."""

import argparse

import numpy as np

import speechnlp as sn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="results/mackey_glass", help="the folder to write to")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="use small models and short runs")
options = parser.parse_args()

# Make the series by Euler's method, with ten steps for each sample and a delay of 17 samples.
x = [0.8] * 171
for _ in range(15_000):
    x.append(x[-1] + 0.1 * (0.2 * x[-171] / (1 + x[-171] ** 10) - 0.1 * x[-1]))
series = np.array(x[::10])

# The task is to predict 85 samples ahead from four values that lie six samples apart.
times = np.arange(400, 1400)
rows, targets = series[times[:, None] - [0, 6, 12, 18]], series[times + 85]

# Choose a model, such as any scikit-learn regressor. Fit it on one half, and test it on the other.
model = sn.LowDRBFRegressor(max_parameters=60, random_state=options.seed)
errors = targets[500:] - model.fit(rows[:500], targets[:500]).predict(rows[500:])
print(f"Your model's held-out NRMS is {np.sqrt(np.mean(errors**2)) / targets[500:].std():.3f}.\n")

# Repeat the thesis's own tables, plot them and save them.
tables = sn.repeat_mackey_glass(seed=options.seed, quick=options.quick)
print(tables)
tables.save(options.out)
print(f"\nOpen {options.out}/report.html to see it all.")
