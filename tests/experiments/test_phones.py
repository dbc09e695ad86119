"""Gains by phone: errors, scores and corpus summaries."""

import csv
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind, ttest_rel

import speechnlp as sn

SOUNDS = [(0.0, 0.1, "ʃ"), (0.1, 0.25, "aː"), (0.25, 0.4, "ŋ")]


def write_lab(path, intervals=SOUNDS, unit=10**7, more=""):
    lines = (f"{round(a * unit)} {round(b * unit)} {label}{more}\n" for a, b, label in intervals)
    path.write_text("".join(lines), "utf-8")
    return path


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "word.wav: has no alignment beside it"),
        ("", "word.phn (in samples at 8000 Hz): has no interval"),
        (
            "0 1700 a\n1600 3200 b",
            "word.phn (in samples at 8000 Hz): line 2 (“b”, 0.2 to 0.4 s) overlaps line 1",
        ),
        (
            "0 1600 a\n1600 3600 b",
            "word.phn (in samples at 8000 Hz): line 2 (“b”, 0.2 to 0.45 s) reaches past",
        ),
        (
            "3200 1600 a\n0 3200 b",
            "word.phn (in samples at 8000 Hz): line 1 (“a”, 0.4 to 0.2 s) ends before",
        ),
        ("0 1600 a\n1600 3200", "word.phn: line 2 is not a start, an end and a label"),
        ("0 nan a", "word.phn: line 1 is not"),
    ],
)
def test_a_fault_is_named_with_its_file_and_place(command, short_wav_path, text, message):
    if text is not None:
        short_wav_path.with_suffix(".phn").write_text(text)
    command.assert_fails(
        "phones", short_wav_path, "--out", short_wav_path.parent / "out", message=message
    )


def test_a_missing_interval_is_named(speech_8k):
    result = sn.gain_by_phone(["lpc"], speech_8k[6000:9200], 8000, SOUNDS[::2])
    assert "No interval covers 0.1 to 0.25 s." in result.notes


@given(st.sets(st.integers(3, 39), min_size=2, max_size=8), st.booleans())
def test_each_gain_is_that_of_the_causal_residual(speech_8k, borders, silent):
    samples, times = speech_8k[6000:9200].copy(), np.array(sorted(borders)) / 100
    samples[1003:1403] *= not silent
    triples = [(a, b, "an"[i % 2]) for i, (a, b) in enumerate(pairwise(times))]
    whole = sn.evaluate("rls", samples, 8000, mode="causal")
    errors = np.pad(whole.residual, (whole.scored.start, 0))
    result, sums = sn.gain_by_phone(["rls"], samples, 8000, [*triples, (0.39, 0.4, "s")]), {}
    for row, (start, end, label) in zip(result.rows()[:-1], triples, strict=True):
        assert (row["start"], row["end"], row["label"]) == (start, end, label)
        kept = [t for t in range(round(8000 * start), round(8000 * end)) if samples[t]]
        if not kept:
            assert row["gain_db"] is None
            continue
        energies = np.array([len(kept) * samples[kept].var(), np.sum(errors[kept] ** 2)])
        sums[label] = sums.get(label, 0) + energies
        assert row["gain_db"] == pytest.approx(10 * np.log10(np.divide(*energies)))
    for row in (row for row in result.summary if row["label"] in sums):
        assert row["gain_db"] == pytest.approx(10 * np.log10(np.divide(*sums[row["label"]])))


def test_online_stands_beside_its_linear_form_on_the_bundled_sentence(command, tmp_path):
    words = "phones", sn.bundled("arctic_a0009.wav"), "--rate", 8000, "--out", tmp_path
    rows = command.json(*words, "-p", "online", "-p", "online:stages=pitch", "-p", "rls")["results"]
    online, pitch, rls = np.reshape([row["gain_db"] for row in rows], (3, -1))
    assert [row["control_margin_db"] for row in rows[: len(rls)]] == pytest.approx(online - pitch)
    assert [row["margin_db"] for row in rows[: len(rls)]] == pytest.approx(online - rls)
    with (tmp_path / "phones.csv").open(encoding="utf-8") as file:
        assert [row["label"] for row in csv.DictReader(file)] == [row["label"] for row in rows]
    assert "other" not in {row["class"] for row in rows}
    assert (tmp_path / "gain_by_class.png").exists()


def test_a_study_has_intervals_over_speakers_and_follows_its_alignments(speech_8k, tmp_path):
    (folder := tmp_path / "speech").mkdir()
    for i in range(7):
        soundfile.write(folder / f"s{i}.wav", speech_8k[4000 + 3200 * i :][:3200], 8000)
        write_lab(folder / f"s{i}.lab")
    (folder / "s6.lab").unlink()
    (tmp_path / "sex.csv").write_text(
        "speaker,sex\n" + "".join(f"s{i},{'FM'[i % 2]}\n" for i in range(7))
    )
    options = {
        "labels": tmp_path / "sex.csv",
        "by": "sex",
        "resume_in": tmp_path / "run",
        "jobs": 1,
        "classes": {"$m$<b>": "$custom$<i>"},
    }
    study = sn.score_corpus(["lpc"], folder, experiment="phones", rate=8000, **options)
    assert [each["file"] for each in study.facts["failures"]] == ["s6.wav"]
    vowels, nasals = ([r["gain_db"] for r in study.rows() if r["label"] == s] for s in ("aː", "ŋ"))
    low, high = ttest_rel(nasals, vowels).confidence_interval()
    assert f"{low:+.1f} to {high:+.1f}" in study.answer[-1]
    found = next(r for r in study.facts["contrasts"] if (r["class"], r["label"]) == ("vowel", None))
    welch = ttest_ind(vowels[::2], vowels[1::2], equal_var=False).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(tuple(welch))
    study.save(tmp_path / "out")
    assert (tmp_path / "out" / "contrasts.csv").exists()

    write_lab(folder / "s0.lab", [(0, 0.4, "$m$<b>")])
    again = sn.score_corpus(["lpc"], folder, experiment="phones", rate=8000, **options)
    assert (again.facts["n_resumed"], again.rows()[0]["label"]) == (5, "$m$<b>")
