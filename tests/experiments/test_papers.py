import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from speechnlp.experiments import mackey_glass as mg


def test_the_generator_matches_scipy_by_the_method_of_steps():
    def past(time):
        return np.array([0.8])

    for start in range(0, 170, 17):

        def slope(time, x, past=past):
            return 0.2 * past(time - 17) / (1 + past(time - 17) ** 10) - 0.1 * x

        span = start, start + 17
        past = solve_ivp(slope, span, past(start), dense_output=True, rtol=1e-10, atol=1e-12).sol
    assert mg.mackey_glass(17, 171)[153:] == pytest.approx(past(np.arange(153, 171))[0], abs=1e-7)


def test_the_thesis_is_reproduced_and_then_beaten_with_half_the_parameters():
    task, series = mg.TAU_17, mg.mackey_glass(17, 7000)
    thesis = mg.measure("", task.thesis_network(0), task, series)
    default = mg.measure("", task.default_network(0), task, series)
    assert 0.04 < thesis.training_nrms < 0.08
    assert 800 < thesis.n_parameters < 1500
    assert default.n_parameters <= 384
    assert default.training_nrms <= 0.02
    assert default.later_nrms < 0.6 * thesis.later_nrms


def test_iterated_errors_line_up_with_the_series():
    class Oscillator:
        def predict(self, rows):
            return 2 * np.cos(0.6) * rows[:, 0] - rows[:, 1]

    assert (
        mg.iterated_errors(Oscillator(), mg.TAU_30, np.sin(0.1 * np.arange(mg.LENGTH))).max() < 1e-9
    )


def run(recipe, folder):
    script = Path(__file__).parents[2] / "recipes" / f"run_{recipe}.py"
    subprocess.run([sys.executable, script, "--quick", "--out", folder], check=True)
    assert (folder / "report.html").read_text().count("<img") == len(list(folder.glob("*.png"))) > 2
    return json.loads((folder / "results.json").read_text())["results"]


def test_mackey_glass_recipe(tmp_path):
    rows = [row for row in run("mackey_glass", tmp_path) if row["source"] == "here"]
    sizes = {(row["network"], row["n_parameters"]) for row in rows if row["tau"] == 17}
    assert {("MLP", 171), ("conventional RBF", 601)} < sizes  # as in table 3.1
    assert {"initial_threshold", "decay"} < {key for row in rows for key in row}
    assert all(row["horizon"] > 0 for row in rows if row["tau"] == 30 and "decay" not in row)


def test_system_identification_recipe(tmp_path):
    rows = [row for row in run("system_identification", tmp_path) if row["network"] == "dynamic"]
    assert [row["centre"] for row in rows[:3]] == pytest.approx([0.3, 0.5, 0.7], abs=1e-3)
    assert [row["units"] for row in rows[3:]] == [3, 5, 3]
