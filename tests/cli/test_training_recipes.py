"""The two recipes that train with PyTorch. Without the `train` extra, most of this is skipped."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

import speechnlp as sn

RECIPES = Path(__file__).parents[2] / "recipes"
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the train extra")


def run(recipe, *words):
    line = [sys.executable, RECIPES / f"{recipe}.py", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    """Four speakers of a nonlinear process, which the shipped stage has never met."""
    (made := tmp_path / "speech").mkdir()
    for i in range(4):
        noise = np.random.default_rng(i).normal(size=64000)
        source = noise + 0.8 * np.roll(noise, 2) ** 2
        soundfile.write(made / f"s{i}_1.wav", lfilter([0.02], [1, -0.5], source), 8000)
    return made


def test_nothing_is_trained_without_a_place_for_it(tmp_path):
    done = run("train_online", tmp_path)
    assert done.returncode == 2 and "--save --rebuild is required" in done.stderr


@needs_torch
def test_fine_tuning_saves_a_model_that_is_better_on_the_held_out_speakers(folder, tmp_path):
    done = run("train_online", folder, "--save", tmp_path / "m.npz", "--speaker", "{speaker}_*")
    assert "2 speakers held out" in done.stdout and "Saved the fine-tuned" in done.stdout
    who, _, *printed = next(line for line in done.stdout.splitlines() if line[0] == "s").split()
    samples, rate = sn.read_audio(folder / f"{who}_1.wav")
    before, after = (
        sn.evaluate(each, samples, rate, mode="causal").gain_db
        for each in ("online", sn.load(tmp_path / "m.npz"))
    )
    assert after > before and printed == [f"{before:.2f}", f"{after:.2f}"]


@needs_torch
def test_wideband_weights_are_not_rebuilt_from_narrowband_speech(folder, tmp_path):
    done = run("train_online", folder, "--rebuild", tmp_path / "weights", "--size", 0.001)
    assert "is at 8000 Hz" in done.stderr and not (tmp_path / "weights").exists()


@needs_torch
def test_an_own_network_stands_beside_rls_and_online(short_wav_path, tmp_path):
    done = run(
        "run_own_network",
        short_wav_path.parent,
        short_wav_path.parent,
        "--steps",
        20,
        "--out",
        tmp_path / "out",
    )
    assert done.returncode == 0, done.stderr
    for name in ("gain", "coder"):
        rows = json.loads((tmp_path / "out" / name / "results.json").read_text())["results"]
        modes = {row["predictor"]: row["mode"] for row in rows}
        assert modes == {"LSTM": "pretrained", "rls": "causal", "online": "causal"}
