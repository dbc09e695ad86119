"""`speechnlp check`."""

import csv
import json

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_check_exits_with_0_and_writes_empty_table_for_intact_file(
    command, short_wav_path, tmp_path
):
    result = command.run("check", short_wav_path)
    assert result.status == 0 and "confirmed in 0 of 1 file" in result.out
    assert (tmp_path / "results/check/check.csv").read_text().startswith("file,channel,kind,")


def test_check_lists_findings_worst_first_and_resumes(command, short_wav_path, speech_8k, tmp_path):
    gap = speech_8k.copy()
    gap[6900:6980] = 0
    soundfile.write("gap.wav", gap, 8000)
    soundfile.write("clipped.flac", np.c_[speech_8k, speech_8k.clip(-0.2, 0.2)], 8000)
    soundfile.write("silent.wav", np.zeros(800), 8000)
    soundfile.write("upsampled.wav", resample_poly(speech_8k, 4, 1), 32000)
    (tmp_path / "cut.wav").write_bytes(short_wav_path.read_bytes()[:-1000])
    (tmp_path / "=text.wav").write_text("no audio")
    first, second = (command.run("check", ".", "-j", jobs, "--json") for jobs in (2, 1))
    assert first.status == second.status == 1
    first, second = json.loads(first.out), json.loads(second.out)
    assert (second["n_resumed"], second["results"]) == (7, first["results"])
    with (tmp_path / "results/check/check.csv").open() as file:
        rows = {(r["file"], r["channel"], r["kind"], r["confirmed"]) for r in csv.DictReader(file)}
    assert rows == {
        ("'=text.wav", "", "decode_error", "True"),
        ("clipped.flac", "1", "clipping", "True"),
        ("cut.wav", "", "truncation", "True"),
        ("gap.wav", "0", "dropout", "True"),
        ("silent.wav", "", "silence", "True"),
        ("upsampled.wav", "", "band_limited", "False"),
    }
    expected = ["clipped.flac", "gap.wav", "upsampled.wav", "word.wav"]
    assert [row["file"] for row in first["summary"]][3:] == expected
    page = (tmp_path / "results/check/report.html").read_text()
    assert page.index("silent.wav") < page.index("clipped.flac") < page.index("gap.wav")
    assert not list((tmp_path / "results").rglob("*.wav"))


def test_check_rejects_missing_path(command):
    command.assert_fails("check", "absent.wav", message="no such file or directory")
