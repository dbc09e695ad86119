import csv

import pystoi
import pytest
import soundfile

import speechnlp as sn


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_flac_stands_beside_lossless_coding(command, tmp_path, speech_8k, subtype):
    soundfile.write(tmp_path / "a.flac", speech_8k[:12000], 8000, subtype)
    words = "code", tmp_path / "a.flac", "-p", "rls", "--lossless", "--against", "flac"
    own, flac = command.json(*words, "--out", tmp_path / "out")["results"]
    assert own["largest_error"] == flac["largest_error"] == 0
    assert own["bits_saved"] == flac["bits_per_sample"] - own["bits_per_sample"] > 0
    assert flac["n_bytes"] < (tmp_path / "a.flac").stat().st_size


def test_a_folder_is_coded_beside_peers_and_resumes(command, tmp_path, speech_8k):
    (tmp_path / "in").mkdir()
    for i in range(3):
        soundfile.write(
            tmp_path / "in" / f"{i}-1-0000.flac", speech_8k[3000 + 7000 * i :][:9000], 8000
        )
    words = "code", tmp_path / "in", "-p", "rls", "--entropy", "--shaping", "--bitrate", "9,12"
    words += "--against", "opus,g726", "-j", 1, "--by", "speaker", "--out", tmp_path / "out"
    found = command.json(*words)
    own, _, opus, _, g726 = found["results"][:5]
    samples, _ = sn.read_audio(tmp_path / "in" / own["file"])
    # Ending a packet every 20 ms takes 200 of the 9000 bit/s.
    decoded = sn.code("rls", samples, 8000, bitrate=8800, entropy=True, shaping=True).samples
    assert own["stoi"] == pytest.approx(pystoi.stoi(samples, decoded, 8000))
    assert (own["baseline"], own["stoi_margin"]) == ("opus", own["stoi"] - opus["stoi"])
    assert (g726["predictor"], g726["kbit_per_second"], g726["baseline"]) == ("g726", 16, None)
    again = command.json(*(word for word in words if word not in ("--by", "speaker")))
    mean = again["summary"][0]
    assert again["n_resumed"] == mean["n_speakers"] == 3
    assert mean["stoi_margin_low"] < mean["stoi_margin"] < mean["stoi_margin_high"]
    with (tmp_path / "out" / "summary.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 5
    assert (tmp_path / "out" / "quality_vs_bitrate.png").exists()


def test_shaping_raises_pesq(speech_8k):
    library = pytest.importorskip("pesq")
    options = {"bitrates": [9000], "entropy": True}
    plain, shaped = (
        sn.compare_coders(["rls"], speech_8k, 8000, shaping=s, **options) for s in (False, True)
    )
    heard = sn.code("rls", speech_8k, 8000, bitrate=9000, entropy=True).samples
    assert plain.rows()[0]["pesq"] == pytest.approx(library.pesq(8000, speech_8k, heard, "nb"))
    assert shaped.rows()[0]["pesq"] > plain.rows()[0]["pesq"] + 0.3
    assert "PESQ" in shaped.answer[0] and "SNR" in plain.answer[0]


def test_missing_scores_are_empty_and_explained(monkeypatch, vowel):
    monkeypatch.setattr("speechnlp.coding.quality.find_spec", lambda name: None)
    result = sn.compare_coders(["rls"], vowel, 8000, bitrates=[16000], shaping=True)
    assert [result.rows()[0][name] for name in ("stoi", "pesq")] == [None, None]
    assert "not installed" in result.notes[0] and "too little speech for STOI" in result.notes[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--against", "g722"], "works at 16000 Hz"),
        (["--against", "flac"], "flac is lossless"),
        (["--against", "opus", "--lossless"], "opus is lossy"),
        (["--against", "mp3"], "unknown codec"),
        (["--shaping", "--lossless"], "does not go with"),
    ],
)
def test_a_peer_that_cannot_run_is_refused(command, tmp_path, words, cause):
    command.assert_fails("code", *words, "--out", tmp_path, message=cause)
