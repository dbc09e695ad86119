"""The formats of alignments, their time units and their channel."""

import numpy as np
import pytest
import soundfile

import speechnlp as sn
from speechnlp.corpus.alignments import read_alignment

PHONES = [(0.0, 0.1, "ʃ"), (0.1, 0.25, "aː"), (0.25, 0.4, "ŋ")]
PRAAT_TEXTGRID = """
Create TextGrid: -0.2, 0.5, "words Phones tones words", "tones"
Insert boundary: 1, 5e-05
Set interval text: 1, 2, "item [1] a ""word"" ! = 3"
Insert point: 3, 0.2, "H*"
Insert boundary: 2, 0
""" + "".join(
    f'Insert boundary: 2, {end}\nSet interval text: 2, {index}, "{label}"\n'
    for index, (_, end, label) in enumerate(PHONES, 2)
)
SHORT_TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"
0 0.4 <exists> 2 ! 2 tiers, "quoted"
"TextTier" "tones" 0 0.4 points: size = 1
time = 0.2 mark = "H*"
"IntervalTier" "phones" 0 0.4 2
0 5e-05 "" ! interval 1
5e-05 0.4 "a"
"""


def write_list(path, intervals, unit, suffix=""):
    lines = (f"{round(a * unit)} {round(b * unit)} {label}{suffix}\n" for a, b, label in intervals)
    path.write_text("".join(lines))
    return path


def read_intervals(path, text, seconds=0.4):
    path.write_text(text)
    return read_alignment(path, None, seconds, 16000).intervals


@pytest.mark.parametrize("form", ["text", "short text", "chronological text"])
def test_read_alignment_reads_what_praat_writes(run_praat, tmp_path, form):
    run_praat(f'{PRAAT_TEXTGRID}Save as {form} file: "a.TextGrid"\n')
    text = (path := tmp_path / "a.TextGrid").read_text("utf-16")
    crlf = text.replace("\n", "\r\n").encode("utf-8-sig")
    for content in (path.read_bytes(), text.strip().encode(), crlf):
        path.write_bytes(content)
        alignment = read_alignment(path, None, 0.5, 8000)
        assert (alignment.intervals, alignment.notice) == (PHONES, None)
    expected = [(5e-05, 0.5, 'item [1] a "word" ! = 3')]
    assert read_alignment(path, "1", 0.5, 8000).intervals == expected
    for tier, problem in ("tones", "no such"), ("words", "several tiers"):
        with pytest.raises(sn.InputError, match=rf"{problem}.*1 “words”, 2 “Phones”, 4 “words”$"):
            read_alignment(path, tier, 0.5, 8000)


def test_read_alignment_names_binary_textgrid(run_praat, tmp_path):
    run_praat(f'{PRAAT_TEXTGRID}Save as binary file: "a.TextGrid"\n')
    with pytest.raises(sn.InputError, match=r"a\.TextGrid: is a binary TextGrid"):
        read_alignment(tmp_path / "a.TextGrid", None, 0.5, 8000)


def test_read_alignment_ignores_textgrid_comments(tmp_path):
    assert read_intervals(tmp_path / "a.TextGrid", SHORT_TEXTGRID) == [(5e-05, 0.4, "a")]


@pytest.mark.parametrize(("count", "message"), [(1, "end of the file in line 8"), (3, "truncated")])
def test_read_alignment_rejects_wrong_interval_count(tmp_path, count, message):
    with pytest.raises(sn.InputError, match=message):
        read_intervals(tmp_path / "a.TextGrid", SHORT_TEXTGRID.replace("0.4 2", f"0.4 {count}"))


def test_gain_by_phone_scores_interval_from_time_zero(speech_8k):
    negative, zero = (
        sn.gain_by_phone(["lpc"], speech_8k[6000:9200], 8000, [(start, 0.4, "a")])
        for start in (-0.1, 0)
    )
    assert negative.rows()[0]["gain_db"] == zero.rows()[0]["gain_db"]
    assert "start at -0.1 s" in negative.notes[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.lab", "0.00\t0.2\tn\n\n0.2\t0.3\tn\n0.3 0.4 aa"),
        ("a.lab", "0 2000000 n -1.5 word\n2000000 3000000 n -2\n3000000 4000000 aa -3"),
        (
            "a.lab",
            "0 1000000 s2 -67.3 n -90 no\n1000000 2000000 s3 -1\n2000000 3000000 s2 -5 n\n"
            "3000000 3500000 s2 aa\n3500000 4000000 s4",
        ),
        (
            "a.lab",
            "0 1000000 n[2]\n1000000 2000000 n[3]\n2000000 3000000 n[2]\n3000000 4000000 aa[2]",
        ),
        (
            "a.lab",
            "0 1000000 x^x-n+n=aa@1_2/A:0-1+2[2]\n1000000 2000000 x^x-n+n=aa@1_2/A:0-1+2[3]\n"
            "2000000 3000000 x^n-n+aa=x/A:1\n3000000 4000000 n^n-aa+x=x/A:1",
        ),
        ("a.lab", "0 2000000 n\n2000000 2500000 s2 n\n2500000 3000000 s3\n3000000 4000000 aa"),
        ("a.lab", "#\n0.2 125 n\n0.3 125 n\n0.4 125 aa\n"),
        (
            "a.phones",
            "signal a\ntype 0\ncolor 121\nseparator ;\nnfields 1\n#\n"
            "  0.2  122 n; *\n  0.3  122 n\n  0.4  122 aa\n",
        ),
    ],
)
def test_read_alignment_reads_phones_of_label_lists(tmp_path, name, text):
    expected = [(0, 0.2, "n"), (0.2, 0.3, "n"), (0.3, 0.4, "aa")]
    assert read_intervals(tmp_path / name, text) == expected


def test_read_alignment_rejects_states_without_phones(tmp_path):
    with pytest.raises(sn.InputError, match="HMM state s2 but no phone"):
        read_intervals(tmp_path / "a.lab", "0 2000000 s2 -6.5\n2000000 4000000 s3 -1")


@pytest.mark.parametrize(("name", "unit"), [("a.PHN", 16000), ("a.phn", 44100)])
def test_read_alignment_infers_phn_rate_from_duration(tmp_path, name, unit):
    path = write_list(tmp_path / name, PHONES, unit)
    assert read_alignment(path, None, 0.4, 44100).intervals == PHONES


@pytest.mark.parametrize(
    ("rate", "unit", "end"),
    [(22050, 16000, 2.87), (48000, 48000, 1.5), (8000, 16000, 2.8), (16000, 8000, 3)],
)
def test_read_alignment_rejects_ambiguous_phn_rate(tmp_path, rate, unit, end):
    path = write_list(tmp_path / "a.phn", [(0, end, "a")], unit)
    with pytest.raises(sn.InputError, match="--alignment-rate"):
        read_alignment(path, None, 3, rate)
    assert read_alignment(path, None, 3, rate, unit).intervals[0].end == pytest.approx(end)


def test_read_alignment_accepts_timit_file_that_ends_early(tmp_path):
    path = write_list(tmp_path / "a.phn", [(0, 2.6, "a")], 16000)
    assert read_alignment(path, None, 3, 16000).intervals == [(0, 2.6, "a")]


@pytest.mark.parametrize("is_directory", [False, True])
def test_phones_selects_channel_of_labelled_speaker(command, speech_8k, tmp_path, is_directory):
    speech, silence = speech_8k[6000:9200], np.zeros(3200)
    loud, quiet = np.r_[speech, silence], np.r_[silence, speech / 4]
    noise = np.random.default_rng(0).normal(0, 1e-4, (6400, 2))
    (tmp_path / "call.lab").write_text("0 0.4 sil\n0.4 0.8 a")
    source = tmp_path if is_directory else tmp_path / "call.wav"
    arguments = "phones", source, "-p", "lpc", "--out", tmp_path / "out", *["-j", 1] * is_directory

    soundfile.write(tmp_path / "call.wav", np.c_[loud + quiet / 30, quiet] + noise, 8000)
    result = command.json(*arguments)
    assert (result["results"][0] if is_directory else result)["channel"] == 1
    soundfile.write(tmp_path / "call.wav", np.c_[loud + quiet / 2, quiet / 4] + noise, 8000)
    command.assert_fails(*arguments, message="pass channel=")
    assert command.run(*arguments, "--channel", 1).status == 0
