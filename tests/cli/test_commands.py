import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample

import speechnlp as sn

RECIPES = Path(__file__).parents[2] / "recipes"


def test_predict_reports_what_the_library_measures(command, short_wav_path, tmp_path):
    found = command.json("predict", short_wav_path, "--out", tmp_path / "out")
    samples, rate = sn.read_audio(short_wav_path)
    assert [row["predictor"] for row in found["results"][:5]] == [
        "lpc",
        "rls",
        "lowd",
        "dynamic",
        "online",
    ]
    for row in found["results"][:5]:
        name = row["predictor"]
        assert row["gain_db"] == pytest.approx(
            sn.evaluate(name, samples, rate, mode="causal").gain_db
        )
        parts = [
            sn.read_audio(tmp_path / "out" / f"{name}.{p}.wav")[0]
            for p in ("prediction", "residual")
        ]
        assert np.allclose(sum(parts), samples, atol=1e-6)
    split, running = found["gain_split"], 0
    for stages, part in (
        ("short-term", "short_term_db"),
        ("pitch", "linear_pitch_db"),
        ("memory", "rbf_db"),
    ):
        running += split[part]
        assert running == pytest.approx(
            sn.evaluate(f"online:stages={stages}", samples, rate, mode="causal").gain_db
        )
    assert 0 < split["linear_stage_db"] < split["linear_stage_db"] + split["rbf_stage_db"]
    with (tmp_path / "out" / "predict.csv").open() as file:
        assert [float(row["gain_db"]) for row in csv.DictReader(file)] == [
            row["gain_db"] for row in found["results"]
        ]


def test_the_default_rate_is_capped_and_never_raised(command, short_wav_path):
    rates = [
        command.json(*words, "-p", "lpc", "--order", 4)["rate"]
        for words in (
            ["predict"],
            ["predict", "--rate", "native"],
            ["gain"],
            ["gain", short_wav_path],
        )
    ]
    assert rates == [16000, 44100, 10000, 8000]


def test_gain_has_both_modes_at_each_order(command, short_wav_path):
    rows = command.json("gain", short_wav_path, "-p", "lpc", "--order", "2-3,8")["results"]
    expected = [("in-sample", "lpc"), ("held-out", "lpc"), ("held-out", "lpc:method=covariance")]
    assert sorted((r["order"], r["mode"], r["predictor"]) for r in rows) == sorted(
        (order, *pair) for order in (2, 3, 8) for pair in expected
    )


def test_gain_falls_with_the_snr(command, short_wav_path):
    rows = command.json("noise", short_wav_path, "-p", "lpc", "--mode", "in-sample")["results"]
    gains = [row["gain_db"] for row in rows if row["condition"] != "noise-like"]
    assert len(gains) == 5 and gains == sorted(gains, reverse=True)


def test_the_thesis_set_up_iterates_both_segments_as_configured(command, tmp_path):
    found = command.json("iterate", "--thesis", "--duration", 0.2, "--out", tmp_path)
    assert found["rate"] == 10000
    assert {row["excitation"] for row in found["results"]} == {"none"}
    assert sn.make_predictor(found["results"][1]["chosen"]).scale_range
    assert [(row["segment"], row["predictor"], row["n_trials"]) for row in found["results"]] == [
        (segment, name, 1)
        for segment in ("voiced", "noise-like")
        for name in ("lpc", "lowd:trainer=lms")
    ]
    for row in found["results"]:
        info = soundfile.info(tmp_path / row["file"])
        assert (info.frames, info.subtype) == (2000, "PCM_16")


def test_a_whole_word_is_stretched(command, short_wav_path, tmp_path):
    words = "iterate", short_wav_path, "--whole", "-p", "lpc", "--stretch", 1.5
    (row,) = command.json(*words, "--out", tmp_path)["results"]
    assert soundfile.info(tmp_path / row["file"]).duration == 0.6
    assert row["excitation"] == "pulses"


def test_a_saved_model_knows_its_training_audio(command, short_wav_path, tmp_path):
    model, other = tmp_path / "m.npz", sn.bundled("one.wav")
    command.json("fit", short_wav_path, "-p", "lpc", "--save", model)
    own = command.json("predict", short_wav_path, "--model", model)["results"][0]
    samples, rate = sn.read_audio(short_wav_path)
    fitted = sn.make_predictor("lpc").fit(samples, rate)
    expected = sn.score(fitted, samples, rate, mode="in-sample", start=0.03)
    assert (own["mode"], own["gain_db"]) == ("in-sample", pytest.approx(expected.gain_db, abs=1e-3))
    unseen = command.json("predict", other, "--model", model)["results"][0]
    vouched = command.json("predict", other, "--model", model, "--unseen")["results"][0]
    assert (unseen["mode"], vouched["mode"]) == ("pretrained", "held-out")
    swept = command.json("gain", other, "--model", model, "--unseen")["results"]
    assert {row["mode"] for row in swept if row["role"] == "predictor"} == {
        "held-out",
        "held-out, last 30 %",
    }
    runs = command.json("iterate", short_wav_path, "--model", model, "--out", tmp_path)["results"]
    assert runs[0]["verdict"] == "decayed"
    command.assert_fails(
        "predict", other, "--model", model, "--rate", 16000, message="fitted at 8000 Hz"
    )
    assert (
        command.json("predict", short_wav_path, "--model", model, "--bits", 12)["results"][0][
            "mode"
        ]
        == "in-sample"
    )
    command.assert_fails(
        "predict", short_wav_path, "--model", short_wav_path, message="not a speechnlp model"
    )
    command.assert_fails("fit", short_wav_path, other, "--save", model, message="add --rate 8000")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["predict", "-p", "lcp"], "did you mean 'lpc'"),
        (["predict", "--oder", "3"], "--order"),
        (["predict", "--order", "9999"], "order"),
        (["predict", "--channel", "2"], "channel"),
        (["predict", "--rate", "fast"], "--rate"),
        (["predict", "--rate", "0"], "rate"),
        (["gain", "--start", "5"], "outside the recording"),
        (["gain", "--order", "9-3"], "--order"),
        (["noise", "--snr", "nan"], "snr"),
        (["iterate", "--duration", "1e9"], "at most 600"),
        (["iterate", "--stretch", "2"], "--whole"),
        (["iterate", "missing\n.wav"], "No such file"),
        (["corpus", "missing"], "no such folder"),
        (["perdict"], "perdict"),
        (["predict", "--unseen"], "goes with --model"),
        (["predict", "-p", "online", "--order", "8"], "--order does not go with online"),
        (["predict", "-p", "lowd:max_parameters=600"], "set trainer=ols"),
        (["corpus", sn.bundled("one.wav").parent, "-p", "dynamic:prune=false"], "set trainer=lm"),
        (["gain", "--speaker", "{speaker}"], "goes with a folder"),
        (["predict", "--rate", "48000"], "upsampling"),
        (["gain", "--by", "sex"], "goes with a folder"),
        (["code", "--bitrate", "20"], "one of 16000"),
        (["code", "--lossless", "--rate", "8000"], "off that grid"),
        (["code", "--lossless", "--entropy"], "does not go with"),
    ],
)
def test_bad_input_gets_one_line(command, monkeypatch, tmp_path, words, cause):
    monkeypatch.chdir(tmp_path)
    command.assert_fails(*words, message=cause)


@pytest.mark.parametrize("name", ["predict", "gain", "noise", "iterate"])
@pytest.mark.parametrize(
    ("samples", "cause"), [(np.zeros(4000), "silent"), (np.arange(5) / 9, "5 samples")]
)
def test_files_without_speech_are_refused(command, tmp_path, name, samples, cause):
    soundfile.write(tmp_path / "a.wav", samples, 8000)
    command.assert_fails(name, tmp_path / "a.wav", "--out", tmp_path / "out", message=cause)


def test_no_output_replaces_an_input(command, short_wav_path, tmp_path_factory):
    content = short_wav_path.read_bytes()
    command.assert_fails(
        "fit", short_wav_path, "--save", short_wav_path, message="suffix of an audio file"
    )
    plain = shutil.copy(short_wav_path, tmp_path_factory.mktemp("other") / "no_suffix")
    command.assert_fails("fit", plain, "--save", plain, message="overwritten")
    command.assert_fails(
        "fit", sn.bundled("one.wav"), "--save", short_wav_path, message="suffix of an audio file"
    )
    command.assert_fails(
        "predict", short_wav_path, "--out", short_wav_path / "below", message="output directory"
    )
    clash = short_wav_path.rename(short_wav_path.with_name("lpc.residual.wav"))
    command.assert_fails(
        "predict", clash, "-p", "lpc", "--out", clash.parent, message="overwritten"
    )
    assert [path.read_bytes() for path in clash.parent.iterdir()] == [content]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_cleanly(tmp_path, speech_8k):
    soundfile.write(tmp_path / "long.wav", np.tile(speech_8k, 200), 8000)
    words = ["predict", tmp_path / "long.wav", "-p", "online", "--out", tmp_path / "out"]
    with subprocess.Popen(
        [sys.executable, "-m", "speechnlp", *words], stderr=subprocess.PIPE
    ) as process:
        process.stderr.read(1)  # the progress bar has appeared
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read().decode()
    assert process.returncode == 130 and "Traceback" not in errors
    assert not any((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("recipe", "figure"),
    [
        ("gain_vs_order", "gain_vs_order"),
        ("noisy_segment", "gain_in_noise"),
        ("iterated_synthesis", "gain_vs_horizon"),
        ("coding", "quality_vs_bitrate"),
    ],
)
def test_recipes_do_what_their_commands_do(command, short_wav_path, tmp_path, recipe, figure):
    line = [sys.executable, RECIPES / f"run_{recipe}.py", short_wav_path, "--out", tmp_path]
    assert b"report.html" in subprocess.check_output(line)
    name = {"gain": "gain", "nois": "noise", "iter": "iterate", "codi": "code"}[recipe[:4]]
    expected = command.json(name, short_wav_path, "--out", tmp_path / "command")["results"]
    assert json.loads((tmp_path / "results.json").read_text())["results"] == expected
    assert (tmp_path / f"{figure}.svg").exists()
    assert (tmp_path / f"{figure}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [(["--help"], "numpy"), (["predict", "-p", "lpc"], "sklearn matplotlib librosa jinja2")],
)
def test_commands_import_only_what_they_need(words, unwanted):
    script = f"import sys, speechnlp.cli as cli; cli.main({words}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(unwanted.split()) & set(loaded)


@pytest.mark.parametrize("name", ["predict", "gain", "noise", "iterate", "code"])
def test_the_answer_comes_first_and_fits_a_screen(command, short_wav_path, tmp_path, name):
    lines = command.run(name, short_wav_path, "--out", tmp_path).out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    answer = " ".join(lines[: lines.index("")])
    assert 2 <= len(re.findall(r"\.(?: |$)", answer)) <= 3 and len(answer.split()) <= 70


def test_controls_and_settings_come_with_verbose(command, short_wav_path):
    plain, verbose = (
        command.run("predict", short_wav_path, "-p", "lowd", *flag).out
        for flag in ([], ["--verbose"])
    )
    assert ["linear fit beside" in text and "seed=0" in text for text in (plain, verbose)] == [
        False,
        True,
    ]


def test_a_narrow_band_is_analysed_at_its_own_rate_and_says_so(command, tmp_path, speech_8k):
    soundfile.write(tmp_path / "a.wav", resample(speech_8k, 2 * len(speech_8k)), 16000)
    printed = " ".join(command.run("predict", tmp_path / "a.wav", "-p", "lpc").out.split())
    assert "8000 Hz, the rate that its content fills" in printed
    command.assert_fails(
        "fit",
        tmp_path / "a.wav",
        "--rate",
        16000,
        "--save",
        tmp_path / "m.npz",
        message="only the band",
    )


def test_each_of_several_models_is_used_and_wildcards_are_expanded(
    command, short_wav_path, tmp_path
):
    for name in ("lpc", "lowd"):
        command.json("fit", tmp_path / "*.wav", "-p", name, "--save", tmp_path / f"{name}.npz")
    models = "--model", tmp_path / "lpc.npz", "--model", tmp_path / "lowd.npz"
    for name in ("predict", "gain"):
        rows = command.json(name, short_wav_path, *models)["results"]
        assert [row["predictor"] for row in rows[:2]] == ["saved lpc lpc", "saved lowd lowd"]


def test_redirected_output_survives_a_narrow_encoding(short_wav_path):
    line = [
        sys.executable,
        "-m",
        "speechnlp",
        "predict",
        short_wav_path.rename(short_wav_path.with_name("音声.wav")),
        "-p",
        "lpc",
    ]
    assert b"\\u97f3" in subprocess.check_output(
        line, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )


def test_code_writes_what_its_bytes_decode_to(command, short_wav_path, tmp_path):
    rows = command.json(
        "code", short_wav_path, "-p", "online", "--bitrate", 16, "--entropy", "--out", tmp_path
    )["results"]
    coded = sn.code("online", *sn.read_audio(short_wav_path), bitrate=16000, entropy=True)
    assert [(row["predictor"], row["role"]) for row in rows] == [
        ("online", "predictor"),
        ("rls", "baseline"),
    ]
    assert rows[0]["n_bytes"] == len(coded.data)
    assert np.allclose(sn.read_audio(tmp_path / rows[0]["file"])[0], coded.samples, atol=1e-7)


class Previous:
    context = n_parameters = 1

    def fit(self, signals, rate):
        return self

    def predict(self, samples):
        return np.append(0, samples[:-1])

    iterate = None


def test_an_order_is_refused_for_a_class_that_cannot_take_it(command, short_wav_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "own", sys.modules[__name__])
    for name in ("predict", "gain", "noise"):
        words = name, short_wav_path, "-p", "lpc", "-p", "own.Previous"
        command.assert_fails(*words, "--order", 8, message="--order does not go with own.Previous")
        assert command.run(*words).status == 0
    assert command.json("predict", short_wav_path, "--order", 8)["results"][0]["order"] == 8


@pytest.mark.parametrize("name", ["predict", "gain", "corpus"])
def test_a_kept_empty_band_and_a_truncated_file_are_stated(command, tmp_path, speech_8k, name):
    path = tmp_path / "a.wav"
    soundfile.write(path, resample(speech_8k, 2 * len(speech_8k)), 16000)
    path.write_bytes(path.read_bytes()[: 44 + 2 * 48_000])
    words = name, tmp_path if name == "corpus" else path, "-p", "lpc", "--out", tmp_path / "out"
    kept, lowered = (
        " ".join(command.run(*words, "--rate", rate).out.split()) for rate in ("native", 8000)
    )
    assert "a bandwidth of only 4 kHz" in kept and "bandwidth" not in lowered
    assert "contains 3.0 s of the 4.0 s" in lowered


def test_digital_silence_survives_resampling(command, tmp_path):
    samples, rate = sn.read_audio(sn.bundled("one.wav"))
    forms = samples + 0.1, np.r_[np.insert(samples + 0.1, [7001] * rate, 0), np.zeros(rate)]
    gains = []
    for form in forms:
        sn.write_audio(tmp_path / "a.wav", form, rate)
        gains.append(command.json("predict", tmp_path / "a.wav", "-p", "rls")["results"][0])
    assert gains[0] == gains[1]


def test_the_coder_and_free_runs_name_their_trainers(short_wav_path):
    given = ["lowd"], *sn.read_audio(short_wav_path)
    results = sn.compare_coders(*given, bitrates=[16000]), sn.free_runs(*given, search=False)
    assert [each.rows()[0]["trainer"] for each in results] == ["sequential", "ols"]
    assert all("Trainer" in str(each) for each in results)
