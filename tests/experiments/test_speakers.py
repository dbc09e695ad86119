"""Speakers, their labels, and intervals over them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import speechnlp as sn
from speechnlp.corpus.labels import label_files
from speechnlp.corpus.statistics import summarise
from speechnlp.experiments.common.study import COLUMNS


def label(names, table=None, pattern=None):
    return label_files(Path("/corpus"), names, table, pattern, ["rate"])


def column(found, name="speaker"):
    return [labels[name] for labels in found.labels.values()]


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return tmp_path / "table.txt"

    return write


@pytest.mark.parametrize(
    ("name", "speaker"),
    [
        ("TRAIN/DR1/FCJF0/SA1.WAV", "FCJF0"),
        ("19/198/19-198-0001.flac", "19"),
        ("cmu_us_slt_arctic/wav/arctic_a0001.wav", "slt"),
        ("arctic_aew_a0001.wav", "aew"),
        ("wav48/p225/p225_001_mic1.flac", "p225"),
        ("7_jackson_32.wav", "jackson"),
        ("05/7_05_32.wav", "05"),
        ("arctic_a0007.wav", None),
        ("2020-01-15.wav", None),
        ("14-03-2026.wav", None),
        ("14-11-2026.wav", None),
        ("14-11-0930.wav", None),
        ("1_03_26.wav", None),
        ("1_take_2.wav", None),
        ("george/s1_001.wav", None),
        ("george/p225_001.wav", None),
    ],
)
def test_speakers_are_found_in_known_layouts_alone(name, speaker):
    found = label([name])
    assert column(found) == [speaker] and (found.speakers_from is None) == (speaker is None)


def test_a_layout_counts_only_if_every_file_fits():
    assert column(label(["19-198-0001.flac", "memo.wav"])) == [None, None]
    assert column(label(["19-198-0001.flac", "7_jackson_32.wav"])) == [None, None]


@pytest.mark.parametrize(
    "text", ["speaker,sex\nann,F\n", "file,speaker,sex\n19-1-0000.wav,ann,F\n"]
)
def test_a_table_wins_over_a_layout_and_names_what_it_lacks(table, text):
    found = label(["ann/19-1-0000.wav", "bob/20-1-0000.wav"], table(text))
    assert (column(found), column(found, "sex")) == (["ann", None], ["F", None])
    assert (found.speakers_from, found.unlabelled) == ("the table table.txt", ["bob/20-1-0000.wav"])


@pytest.mark.parametrize(
    "names", [["01/1/a.wav", "02/1/a.wav"], ["01/1/a.wav", "04/1/a.wav"], ["01/2_a.wav"]]
)
def test_an_ambiguous_speaker_is_refused_until_the_user_says(table, names):
    sexes = table("speaker,sex\n01,F\n02,M\n03,M\n")
    with pytest.raises(sn.InputError, match=r"several places.*--speaker"):
        label(names, sexes)
    expected = [{"01": "F", "02": "M"}.get(name[:2]) for name in names]
    assert column(label(names, sexes, "{speaker}/**/*"), "sex") == expected


@pytest.mark.parametrize("names", [["S01/1/a.wav", "S02/1/a.wav"], ["ann/1.wav", "bob/1.wav"]])
def test_the_number_of_a_take_is_no_speaker_but_a_name_may_recur(table, names):
    with pytest.raises(sn.InputError, match="several places"):
        label(names, table("speaker,sex\n01,F\n02,M\n"))
    found = label(["monday/ann_1.wav", "friday/ann_2.wav"], table("speaker,sex\nann,F\n"))
    assert column(found, "sex") == ["F", "F"]


def test_a_file_that_may_be_several_is_refused(table):
    with pytest.raises(sn.InputError, match=r"may be x/a\.wav or y/a\.wav"):
        label(["x/a.wav", "y/a.wav"], table("file,speaker\na.wav,ann\n"))


@pytest.mark.parametrize(
    ("pattern", "speakers"),
    [
        ("{speaker}/*/*", ["ann", None]),
        ("**/{speaker}/*", ["day (1)", None]),
        ("**/{speaker}_*", ["x", "bob"]),
        ("*_{speaker}", [None, "2"]),
        (r"*\day ({speaker})\*.wav", ["1", None]),
    ],
)
def test_a_pattern_says_where_the_name_is(pattern, speakers):
    names = ["ann/day (1)/x_y_z.wav", "bob_2.wav"]
    found = label(names, pattern=pattern)
    assert column(found) == speakers
    assert found.unlabelled == [name for name, who in zip(names, speakers, strict=True) if not who]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("*/*", "once"), ("{speaker}/*", "fits no recording"), ("*_{speaker}_*", "may be b or c")],
)
def test_a_bad_pattern_names_its_fault(pattern, cause):
    with pytest.raises(sn.InputError, match=cause):
        label(["a_b_c_d.wav"], pattern=pattern)


SHIPPED = {
    "LibriSpeech": (
        "; Readers, one a line\n;\n;ID  |SEX| SUBSET    |MINUTES| NAME\n"
        "19   | F | train-100 | 25.19 | A, B\n198  | M | train-100 | 20.18 | |C|D\n",
        {
            "19/198/19-198-0001.flac": {"speaker": "19", "sex": "F", "name": "A, B"},
            "198/7/198-7-0001.flac": {"speaker": "198", "sex": "M", "name": "|C|D"},
        },
    ),
    "VCTK": (
        "ID  AGE  GENDER  ACCENTS  REGION COMMENTS \n225  23  F    English    Southern  England\n"
        "p226  22  M    Indian    \ns5  22  F  British  (no second microphone)\n",
        {
            "p225/p225_001.wav": {"speaker": "p225", "gender": "F", "region": "Southern  England"},
            "p226/p226_001.wav": {"speaker": "p226", "gender": "M", "region": None},
            "s5/s5_001_mic1.flac": {"speaker": "s5", "accents": "British", "region": None},
        },
    ),
    "TIMIT": (
        ";  ID - initials\n;ID  Sex DR Use  RecDate    BirthDate  Ht    Race Edu  Comments\n"
        "ABC0  M  6  TRN  03/03/86  06/17/60  5'11\"  WHT  BS\n"
        "ABC0  F  1  TST  03/03/86  06/17/60  5'05\"  WHT  HS   HAS A COLD\n",
        {
            "DR6/MABC0/SA1.WAV": {"speaker": "MABC0", "sex": "M", "dr": "6"},
            "dr1/fabc0/sx13.wav": {"speaker": "fabc0", "sex": "F", "comments": "HAS A COLD"},
        },
    ),
    "Common Voice": (
        'client_id\tpath\tsentence\tgender\nab\t1.mp3\t"Go home.\tmale\n'
        'cd\t2.mp3\tNo,\u2028"no"\tfemale\nab\t3.mp3\t"Yes"\t\n',
        {
            "clips/1.mp3": {"speaker": "ab", "sentence": '"Go home.', "gender": "male"},
            "clips/2.mp3": {"speaker": "cd", "gender": "female"},
            "clips/3.mp3": {"speaker": "ab", "sentence": '"Yes"', "gender": None},
        },
    ),
}


@pytest.mark.parametrize("corpus", SHIPPED)
def test_a_corpus_own_table_is_read_as_it_is(table, corpus):
    text, expected = SHIPPED[corpus]
    found = label(list(expected), table(text)).labels
    assert {name: {k: found[name][k] for k in row} for name, row in expected.items()} == expected


def labelled(tmp_path, content):
    (tmp_path / "labels.csv").write_bytes(content)
    return label(["a/26-1-0000.wav", "b/27-1-0000.wav"], tmp_path / "labels.csv").labels


@pytest.mark.parametrize(
    "text",
    [
        "speaker,sex\n26,F\n27,M\n",
        "\ufeffSpeaker ; Sex;;\r\n026; F;;\r\n;;;\r\n27.0;M;;\r\n",
        'Our speakers\n\n"sex"\t"speaker"\nF\t26\nM\t27\nM\t99',
        "file,sex\na\\26-1-0000.wav,F\n27-1-0000,M\n",
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, text):
    found = labelled(tmp_path, text.encode())
    assert list(found.values()) == [{"speaker": "26", "sex": "F"}, {"speaker": "27", "sex": "M"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,sex\n26,F", "column named file or speaker"),
        (b"speaker,sex\n26,F\n26,M", "line 3"),
        (b"speaker,sex\n1,F", "matches a recording"),
        (b"speaker,sex\n26,F,9", "more cells"),
        ("speaker,sex\n26,F".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_table_names_its_fault(tmp_path, content, cause):
    with pytest.raises(sn.InputError, match=rf"labels\.csv: .*{cause}"):
        labelled(tmp_path, content)


def summary_of(margins, known=True):
    rows = [
        {"speaker": str(speaker) if known else None, "rate": 8000, "margin_db": margin}
        | {"file": f"{margin}.wav"}
        for speaker, files in enumerate(margins)
        for margin in files
    ]
    return summarise(rows, COLUMNS)[0]


def test_the_interval_is_students_over_the_speakers_means():
    found = summary_of([[1, 3], [5], [0, 0, 3]])
    expected = stats.ttest_1samp([2, 5, 1], 0).confidence_interval()
    assert (found["margin_low_db"], found["margin_high_db"]) == pytest.approx(expected)
    assert (found["n_files"], found["n_speakers"], found["margin_db"]) == (
        6,
        3,
        pytest.approx(8 / 3),
    )


def test_intervals_cover_with_three_speakers_and_many_files():
    rng = np.random.default_rng(0)
    found = [summary_of(rng.normal(size=(3, 1)) + rng.normal(0, 0.3, (3, 8))) for _ in range(1000)]
    assert np.mean([each["margin_low_db"] < 0 < each["margin_high_db"] for each in found]) > 0.93


def test_unknown_speakers_get_quartiles_and_no_interval():
    found = summary_of([[1, 2, 3, 4, 5]], known=False)
    assert [
        found[key] for key in ("n_speakers", "margin_low_db", "margin_q1_db", "margin_q3_db")
    ] == [None, None, 2, 4]


def test_a_file_that_dominates_a_mean_is_named_and_an_ordinary_one_is_not():
    margins = [[1.0], [1.5, 2.5], [1.2], [1.8], [1.5]]
    assert summary_of(margins)["margin_dominated_by"] is None
    found = summary_of([*margins, [11.0]])
    assert found["margin_dominated_by"] == "11.0.wav"
    assert found["margin_without_it_db"] == pytest.approx(1.5)
    assert summary_of([*margins * 40, [11.0]])["margin_dominated_by"] is None


@pytest.mark.parametrize("key", ["predictor", "order", "mode", "rate", "baseline", "condition"])
def test_rows_that_differ_in_what_was_measured_are_never_pooled(key):
    row = {"file": "a.wav", "speaker": "a", "rate": 8000}
    rows = [row | {key: value, "gain_db": value} for value in (1, 2)]
    assert [mean["gain_db"] for mean in summarise(rows, COLUMNS)] == [1, 2]
