import json
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import settings
from scipy.signal import lfilter

from speechnlp.audio.reading import bundled, read_audio
from speechnlp.cli import main

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def speech_8k():
    """Four seconds of male speech at 8 kHz."""
    samples, _ = read_audio(bundled("arctic_a0007.wav"), rate=8000)
    samples.flags.writeable = False
    return samples


@pytest.fixture(scope="session")
def vowel(speech_8k):
    """Its loudest 100 ms."""
    start = np.convolve(speech_8k**2, np.ones(800), "valid").argmax()
    return speech_8k[start : start + 800]


@pytest.fixture(scope="session")
def ar2():
    """(signal, A): a known process, driven by white noise of unit variance."""
    a = np.array([1, -1.5, 0.8])
    return lfilter([1], a, np.random.default_rng(0).standard_normal(20_000)), a


@pytest.fixture
def short_wav_path(tmp_path, speech_8k):
    """A 16-bit file of 0.4 s at 8 kHz, with a vowel and a fricative."""
    path = tmp_path / "word.wav"
    soundfile.write(path, speech_8k[6000:9200], 8000, "PCM_16")
    return path


@pytest.fixture
def run_praat(tmp_path):
    """Return a function that runs a Praat script in `tmp_path` and returns its output."""
    if not shutil.which("praat"):
        pytest.skip("praat is not installed")

    def run_script(script):
        path = tmp_path / "script.praat"
        path.write_text(script)
        return subprocess.check_output(["praat", "--no-pref-files", "--run", path], text=True)

    return run_script


@pytest.fixture
def command(capfd):
    """Run the command line in this process; `.json` also adds --json and expects success."""

    def run_command(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit_error:
            status = exit_error.code
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    def run_json(*arguments):
        result = run_command(*arguments, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out, parse_constant=pytest.fail)

    def assert_fails(*arguments, message):
        result = run_command(*arguments)
        assert (result.status, result.out) == (2, "")
        assert result.err.count("\n") == 1 and message in result.err, result.err

    return SimpleNamespace(run=run_command, json=run_json, assert_fails=assert_fails)
