"""The gain over time, and one `end` for files of any length."""

import csv

import numpy as np
import pytest
import soundfile

import speechnlp as sn


def test_predict_writes_the_rows_that_an_evaluation_gives(command, short_wav_path, tmp_path):
    command.json("predict", short_wav_path, "-p", "lpc", "-p", "lowd", "--out", tmp_path / "out")
    with (tmp_path / "out" / "gain_over_time.csv").open() as file:
        written = [*csv.DictReader(file)]
    assert {row["predictor"] for row in written} == {"lpc", "lowd", "rls"}
    samples, rate = sn.read_audio(short_wav_path)
    result = sn.evaluate("lpc", samples, rate, mode="causal")
    rows = result.gain_over_time()
    assert [{key: str(value) for key, value in row.items()} for row in rows] == written[: len(rows)]
    assert np.mean([r["gain_db"] for r in rows if r["active"]]) == pytest.approx(
        result.segmental_gain_db
    )
    start, stop = (round(rate * rows[5][key]) for key in ("start", "end"))
    error = np.sum(result.residual[start - result.scored.start :][: stop - start] ** 2)
    signal = np.sum((samples[start:stop] - samples[result.scored].mean()) ** 2)
    assert stop - start == 160 and rows[5]["gain_db"] == pytest.approx(
        10 * np.log10(signal / error)
    )


def test_digital_silence_has_no_gain(speech_8k):
    samples = np.insert(speech_8k[6000:8400], 1200, np.zeros(800))
    rows = sn.evaluate("rls", samples, 8000, mode="causal").gain_over_time()
    assert [row["start"] for row in rows if row["gain_db"] is None] == [
        0.15,
        0.17,
        0.19,
        0.21,
        0.23,
    ]


@pytest.mark.parametrize("name", ["corpus", "gain", "noise", "code"])
def test_a_short_file_is_scored_to_its_end(command, short_wav_path, speech_8k, tmp_path, name):
    soundfile.write(tmp_path / "long.wav", speech_8k[6000:14000], 8000)
    words = "-p", "lpc", "--start", 0.1, "--end", 0.6, "--rate", 8000, "--out", tmp_path / "out"
    found = command.json(name, tmp_path, "-j", 1, *words)
    rows = [row for row in found["results"] if row.get("condition") != "noise-like"]
    assert {(row["file"], row["end"]) for row in rows} == {("long.wav", 0.6), ("word.wav", 0.4)}
    assert "In 1 file of under 0.6 s" in command.run(name, tmp_path, "-j", 1, *words).out


def test_fit_takes_a_short_file_of_a_folder(command, short_wav_path, tmp_path):
    found = command.json("fit", tmp_path, "-p", "lpc", "--end", 9, "--save", tmp_path / "m.npz")
    assert found["results"][0]["seconds"] == 0.4
