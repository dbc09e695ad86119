"""`speechnlp repair`: the files that it writes, and those that it must never touch."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

import speechnlp as sn


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clipped(speech_8k):
    return speech_8k[6000:9200].clip(-0.25, 0.25)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT", "DOUBLE"])
def test_a_file_keeps_its_format_and_its_sound_samples(
    subtype, command, clipped, short_wav_path, tmp_path
):
    soundfile.write(
        "a.wav", np.column_stack([soundfile.read(short_wav_path)[0], clipped]), 8000, subtype
    )
    found = command.json("repair", "a.wav", "--out", "out")
    before, after = (soundfile.read(name)[0] for name in ("a.wav", "out/a.repaired.wav"))
    info = soundfile.info("out/a.repaired.wav")
    assert (info.subtype, info.samplerate, after.shape) == (subtype, 8000, before.shape)
    assert np.array_equal(np.abs(after) > np.abs(before), np.abs(before) == 0.25)
    assert np.array_equal(after[np.abs(before) != 0.25], before[np.abs(before) != 0.25])
    assert len(rows_of(tmp_path / "out/repair.csv")) == len(found["results"]) > 0
    assert (tmp_path / "out/report.html").read_text("utf-8").count("<audio") == 2


def test_repair_attenuates_by_power_of_two_unless_keep_level(command, clipped):
    soundfile.write("a.flac", 4 * clipped, 8000)
    output = " ".join(command.run("repair", "a.flac", "--keep-level").out.split())
    assert "32-bit floats" in output and "exceeds full scale" in output
    unscaled = soundfile.read("results/repair/a.repaired.wav")[0]
    result = command.json("repair", "a.flac")
    scaled, original = (soundfile.read(n)[0] for n in ("results/repair/a.repaired.wav", "a.flac"))
    assert 2 < np.abs(unscaled).max() < 4 and result["format"] == "24-bit integers"
    assert result["output_gain_db"] == pytest.approx(20 * np.log10(1 / 4))
    assert scaled == pytest.approx(unscaled / 4, abs=2**-22)
    is_intact = np.abs(original) < 0.9999
    assert np.array_equal(4 * scaled[is_intact], original[is_intact])


def test_repair_reports_gain_of_each_file(command, clipped, short_wav_path):
    for name in "ab":
        soundfile.write(f"{name}.wav", 4 * clipped, 8000)
    output = command.run("repair", ".", "-j", 1).out
    assert all(
        f"{name}.repaired.wav: The file is attenuated by 12.04 dB" in output for name in "ab"
    )
    assert [
        float(row["output_gain_db"]) < 0 for row in rows_of(Path("results/repair/summary.csv"))
    ] == [True, True, False]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_repair_copies_tags_and_layout_and_names_dropped_metadata(command, short_wav_path):
    tags = "-metadata title=Café -metadata artist=Studio -metadata time_reference=48000"
    options = f"-af pan=5.1(side)|c2=c0 -write_bext 1 {tags} a.wav"
    subprocess.run(["ffmpeg", "-v", "0", "-i", short_wav_path, *options.split()], check=True)
    with Path("a.wav").open("ab") as file:
        file.write(b"iXML\4\0\0\0<a/>")
    assert command.json("repair", "a.wav")["dropped_metadata"] == "the chunk iXML"
    with av.open("results/repair/a.repaired.wav") as container:
        expected = {"title": "Café", "artist": "Studio", "time_reference": "48000"}
        assert expected.items() <= container.metadata.items()
        assert container.streams.audio[0].codec_context.layout.name == "5.1(side)"
    subprocess.run(
        ["ffmpeg", "-v", "0", "-i", short_wav_path, "-metadata", "mic=left", "b.flac"], check=True
    )
    assert command.json("repair", "b.flac")["dropped_metadata"] == "mic"


def test_repair_jobs_limits_threads_of_one_file(command, speech_8k, monkeypatch):
    soundfile.write("a.wav", speech_8k.clip(-0.2, 0.2), 8000)
    monkeypatch.setattr("speechnlp.util.threads.ThreadPoolExecutor", None)
    monkeypatch.setattr("speechnlp.util.threads.count_cores", lambda: 4)
    assert command.json("repair", "a.wav", "-j", 1)["results"]
    with pytest.raises(TypeError):
        command.run("repair", "a.wav", "-j", 2)


def test_nan_is_restored_or_silenced_and_named_spans_are_filled(command, speech_8k):
    damaged = speech_8k.copy()
    damaged[6900:6950] = damaged[20000:22000] = np.nan
    soundfile.write("a.wav", damaged, 8000, "FLOAT")
    rows = command.json("repair", "a.wav", "--missing", "1-1.01,1.5-1.51", "-p", "rls")["results"]
    assert [row["kind"] for row in rows] == ["dropout", "missing", "missing", "dropout"]
    written = soundfile.read("results/repair/a.repaired.wav")[0]
    assert written[6900:6950].all() and not written[20000:22000].any()


def test_no_recording_and_no_earlier_repair_is_lost(command, short_wav_path, clipped, tmp_path):
    soundfile.write("b.wav", clipped, 8000)
    for name in (short_wav_path, "b.wav", "b.wav", short_wav_path):
        assert command.run("repair", name, "--out", ".").status == 0
    assert rows_of(tmp_path / "repair.csv") == [] and (tmp_path / "b.repaired.wav").exists()
    (tmp_path / "day2").mkdir()
    soundfile.write("day2/b.wav", -clipped, 8000)
    command.assert_fails(
        "repair", "day2/b.wav", "--out", ".", message="repair of another recording"
    )
    kept = (tmp_path / "b.repaired.wav").read_bytes()[:-2] + b"\x01\x02"  # its last sample, edited
    (tmp_path / "b.repaired.wav").write_bytes(kept)
    command.assert_fails("repair", "b.wav", "--out", ".", message="has been changed")
    assert (tmp_path / "b.repaired.wav").read_bytes() == kept
    short_wav_path.unlink()
    short_wav_path.symlink_to("word.repaired.wav")
    command.assert_fails("repair", short_wav_path, "--out", ".", message="is an input")


def test_a_folder_is_mirrored_and_resumes(command, clipped, short_wav_path, tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("deep/a.wav", "deep/a.flac", "b.wav"):
        soundfile.write(name, clipped, 8000)
    (tmp_path / "broken.wav").write_text("no audio")
    first = command.json("repair", ".", "-j", 2)
    names = ["b", "deep/a.flac", "deep/a.wav", "word"]
    assert [row["repaired_file"] for row in first["summary"]] == [
        f"{n}.repaired.wav" for n in names
    ]
    assert [row["file"] for row in first["failures"]] == ["broken.wav"]
    assert {row["file"] for row in first["results"]} == {"b.wav", "deep/a.flac", "deep/a.wav"}

    copy = tmp_path / "results/repair/b.repaired.wav"
    content = copy.read_bytes()
    copy.unlink()
    second = command.json("repair", ".", "-j", 1)
    assert (second["n_resumed"], second["results"]) == (3, first["results"])
    assert copy.read_bytes() == content
    assert command.json("repair", ".", "-j", 1, "-p", "rls")["n_resumed"] == 0
    assert command.json("repair", ".", "-j", 1)["n_resumed"] == 1  # rls changed the other copies


def test_a_folder_resumes_with_a_predictor_of_the_user(command, clipped, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    code = "import speechnlp as sn\nclass Own(sn.RLSPredictor): pass"
    (tmp_path / "repairing.py").write_text(code)
    for name in "abc":
        soundfile.write(f"{name}.wav", clipped, 8000)
    runs = (command.json("repair", ".", "-j", 1, "-p", "repairing.Own") for _ in range(3))
    assert [each["n_resumed"] for each in runs] == [0, 3, 3]


def test_the_recipe_fills_gaps_with_each_predictor(short_wav_path, tmp_path):
    recipe = Path(__file__).parents[2] / "recipes/run_repair.py"
    assert subprocess.check_output([sys.executable, recipe, short_wav_path]).count(b"dB SDR") == 6
    assert len(rows_of(tmp_path / "results/gaps/repair.csv")) == 2


def test_a_saved_result_has_integers_at_their_full_scale(clipped, tmp_path):
    result = sn.repair(np.rint(clipped * 2**15).astype(np.int16), 8000)
    result.save(tmp_path, name="a")
    written = soundfile.read(tmp_path / "a.repaired.wav", dtype="int16")[0]
    assert np.array_equal(written, np.rint(result.samples)) and (tmp_path / "repair.csv").exists()
    with pytest.raises(sn.InputError, match="must end in"):
        result.write("a.flac")


def test_options_that_do_not_apply_are_refused(command, short_wav_path):
    command.assert_fails("repair", ".", "--missing", "0-0.01", message="goes with one file")
    command.assert_fails("repair", short_wav_path, "--missing", "0.01", message="is no span")
    command.assert_fails(
        "repair", short_wav_path, "--missing", "5-6", message="word.wav: the missing span"
    )
    command.assert_fails("repair", short_wav_path, "--scheduler", "a", message="goes with a folder")
    command.assert_fails(
        "repair", short_wav_path, "-p", "rls", "-p", "lpc", message="one predictor"
    )
