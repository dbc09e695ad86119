import pytest
import soundfile

import speechnlp as sn
from speechnlp.corpus.phone_classes import classify_label, detect_phone_set, read_classes

VOICELESS, VOICED = "voiceless fricative", "voiced fricative"


def classify_labels(labels, table):
    phone_set = detect_phone_set(labels, table)
    return {label: classify_label(label, phone_set, table) for label in labels}


@pytest.mark.parametrize(
    "expected",
    [
        {"AH0": "vowel", "Y": "approximant", "NG": "nasal", "DH": VOICED, "spn": "other"},
        {"h#": "pause", "y": "approximant", "ax-h": "vowel", "sh": VOICELESS},
        {"x-sil+hh": "pause", "sil-hh+iy": VOICELESS, "IY1_E": "vowel"},
        {"b-ax-h+t": "vowel", "th+ih": VOICELESS, "ih-n": "nasal", "n-hh": VOICELESS},
        {"ax-h_B": "vowel", "ax-h-n+t": "nasal", "ax-h1": "vowel", "n-aa1+t": "vowel"},
        {"{B_TRANS}": "pause", "VOCNOISE": "other", "tq": "stop", "ihn": "vowel", "ssil": "pause"},
        {"y": "vowel", "r": "tap or trill", "aw": "vowel", "ˈɛ̃ː": "vowel", "tʰ": "stop"},
        {"t͡ʃ": "affricate", "ts": "affricate", "ç": VOICELESS, "nn": "nasal"},
        {"a": "vowel", "m̩": "nasal", "é": "vowel", "ɡ": "stop"},
        {"k͡p": "stop", "ɡ͡b": "stop", "ŋ͡m": "nasal", "k'": "stop", "z̩": "syllable nucleus"},
        {"a": "vowel", "n": "nasal", "s": VOICELESS},
    ],
)
def test_classify_label_gives_expected_class(expected):
    assert classify_labels(expected, {}) == expected


@pytest.mark.parametrize(
    "labels",
    [
        "sil k o N n i ch i w a",  # Japanese
        "y a m a",  # Japanese, within the letters of the IPA
        "j i1 q v3 c a4 z i",  # pinyin
        "j ī q ǔ",
        "T I N k @",  # SAMPA
        "S T",
        "b ao3 zh ao4",
        "j q c z ê a1",
        "s2 s3 sil",  # HMM states
        "AH0 ʃ",  # two phone sets
    ],
)
def test_detect_phone_set_rejects_unknown_or_ambiguous_labels(labels):
    with pytest.raises(sn.InputError, match="--classes"):
        detect_phone_set(labels.split(), {})


def test_read_classes_table_overrides_phone_set(tmp_path):
    (table := tmp_path / "classes.csv").write_text("Label;Class\nN;Nasal\ne\u0301;long\nt;click\n")
    classes = classify_labels(["N", "é", "tʰ", "a"], read_classes(table))
    assert list(classes.values()) == ["nasal", "long", "click", "vowel"]
    table.write_text("label,class\na,x\na,y\n")
    with pytest.raises(sn.InputError, match=r"classes\.csv: line 3"):
        read_classes(table)


def test_score_corpus_uses_one_phone_set_for_all_files(speech_8k, tmp_path):
    for name, label in ("a", "y"), ("b", "iy"):
        soundfile.write(tmp_path / f"{name}.wav", speech_8k[6000:9200], 8000)
        (tmp_path / f"{name}.lab").write_text(f"0 0.4 {label}")
    options = {"experiment": "phones", "jobs": 1}
    rows = sn.score_corpus(["lpc"], tmp_path, **options).rows()
    assert [row["class"] for row in rows] == ["approximant", "vowel"]
    (tmp_path / "b.lab").write_text("0 0.4 zh\n0.4 0.4 ang")
    with pytest.raises(sn.InputError, match=r"is in .*b\.lab.*--classes"):
        sn.score_corpus(["lpc"], tmp_path, **options)


def test_detect_phone_set_rejects_pinyin_with_partial_table():
    with pytest.raises(sn.InputError, match="--classes"):
        detect_phone_set(["a1", "ao2", "q", "zh", "sh"], {"a": "vowel"})
