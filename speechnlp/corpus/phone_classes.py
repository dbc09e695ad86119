"""The phone class of a label: in ARPAbet with TIMIT's and Buckeye's additions, or in the IPA."""

import os
import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path

from speechnlp.corpus.label_lists import HMM_STATE
from speechnlp.corpus.tables import read_columns
from speechnlp.util.checks import InputError, prefix_errors
from speechnlp.util.files import PathLike

VOWEL, NASAL, STOP, AFFRICATE = "vowel", "nasal", "stop", "affricate"
NUCLEUS, PAUSE, OTHER = "syllable nucleus", "pause", "other"
ARPABET, IPA, CUSTOM = "ARPAbet", "IPA", "custom"
_VOWELS = "aa ae ah ao aw ay eh er ey ih iy ow oy uh uw"  # Buckeye appends n if nasalised
# For each class, its ARPAbet symbols and its IPA letters.
_SYMBOLS = {
    VOWEL: (
        f"{_VOWELS} {_VOWELS.replace(' ', 'n ')}n ax ax-h axr ix ux",
        "aeiouyæøœɐɑɒɔɘəɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻ",
    ),
    NUCLEUS: ("", "ɿʅ"),  # and any syllabic fricative
    "approximant": ("l r w y el wh", "jlwɥɫɭɰɹɻʋʍʎʟ"),
    "tap or trill": ("dx", "rɺɽɾʀʙⱱ"),
    NASAL: ("m n ng em en eng nx", "mnŋɱɲɳɴȵ"),
    STOP: ("b d g p t k q tq bcl dcl gcl pcl tcl kcl", "bcdgkpqtɓɖɗɟɠɡɢʄʈʔʛʡʘǀǁǂǃ"),
    AFFRICATE: ("ch jh", "ʣʤʥʦʧʨ"),
    "voiced fricative": ("v dh z zh hv", "vzðɣɦɮʁʐʑʒʕʝβ"),
    "voiceless fricative": ("f th s sh hh h", "fhsxçħɕɧɬɸʂʃθχ"),
}
CLASSES = *_SYMBOLS, PAUSE, OTHER
_ARPABET = {symbol: name for name, (symbols, _) in _SYMBOLS.items() for symbol in symbols.split()}
_IPA = {letter: name for name, (_, letters) in _SYMBOLS.items() for letter in letters}
_IPA_AFFRICATE = re.compile("[tdʈɖ][szʃʒɕʑʂʐɬɮθð]|pf|bv|cç|ɟʝ|kx|qχ")
_PAUSE = re.compile(r"s?sil[be]?|sp|pau|epi|h#|<sil>|<p:?>|<eps>|\{[be]_trans\}", re.IGNORECASE)
_NON_SPEECH = re.compile(
    r"spn|nsn|brth|(?:voc)?noise|laugh|iver|unknown|<.+>|\{.+\}|\[.+\]|\+.+\+", re.IGNORECASE
)
_DIACRITIC_CATEGORIES = "Mn", "Lm", "Sk"  # of Unicode; they include length, stress and tone
_SYLLABIC_MARKS, _PINYIN_ACCENTS = "\u0329\u030d", "\u0300\u0301\u0302\u0304\u0308\u030c"
# Pinyin, Japanese and English phone sets give these letters other classes than the IPA does.
_AMBIGUOUS_LETTERS = set("cjqrvyz")
_MAX_LISTED_LABELS = 20


def detect_phone_set(
    labels: Collection[str], table: Mapping[str, str], files: Mapping[str, Path] = frozendict()
) -> str:
    """Return the one phone set that covers all `labels` that `table` does not classify.

    Raise `InputError` if none does, or if the labels would fit other phone sets too. `files`
    gives a file that contains each label, for the message.
    """
    symbols = {label: _extract_symbol(label) for label in labels if not _classify_event(label)}
    unlisted = {label: symbols[label] for label in symbols if not _look_up_class(label, table)}
    if not unlisted:
        return CUSTOM
    not_arpabet = [  # ARPAbet's stress digits end at 2, and higher ones are tones
        label
        for label, symbol in unlisted.items()
        if symbol.lower() not in _ARPABET or label[-1] in "345"
    ]
    # Single letters would fit SAMPA too, and beside a table, so would pinyin's initials and finals.
    evidence = {symbol.lower() for symbol in symbols.values()}
    if not evidence <= _ARPABET.keys():
        evidence -= {"ao", "er", "ch", "sh", "zh", "ng", "en", "eng"}
    if not not_arpabet and any(len(symbol) > 1 and symbol in _ARPABET for symbol in evidence):
        return ARPABET
    not_ipa = [label for label, symbol in unlisted.items() if not _classify_ipa(symbol)]
    characters = set(unicodedata.normalize("NFD", "".join(symbols.values())))
    if all(character.isascii() or character in _PINYIN_ACCENTS for character in characters):
        not_ipa += [label for label, symbol in unlisted.items() if _AMBIGUOUS_LETTERS & set(symbol)]
    if not not_ipa:
        return IPA
    nearest, unknown = min(
        (IPA, not_ipa), (ARPABET, not_arpabet or not_ipa), key=lambda p: len(p[1])
    )
    listed = sorted(set(unknown))
    examples = " ".join(listed[:_MAX_LISTED_LABELS]) + (" …" if listed[_MAX_LISTED_LABELS:] else "")
    location = f"; {listed[0]} is in {files[listed[0]]}" if listed[0] in files else ""
    raise InputError(
        f"no known phone set covers the labels (unknown or ambiguous in {nearest}: {examples}"
        f"{location}); give --classes (classes= in Python) a table with the columns label and"
        " class, which for another phone set must list every label"
    )


def classify_label(label: str, phone_set: str, table: Mapping[str, str]) -> str:
    """Return the class of `label` in `table`, or else in `phone_set`."""
    symbol = _extract_symbol(label)
    builtin = _ARPABET.get(symbol.lower()) if phone_set == ARPABET else _classify_ipa(symbol)
    return _look_up_class(label, table) or _classify_event(label) or builtin or OTHER


def is_speech_label(label: str) -> bool:
    """Tell whether `label` is neither a pause nor a non-speech event."""
    return _classify_event(label) is None


def _classify_event(label: str) -> str | None:
    """Return the class of a pause or a non-speech event, whose labels all phone sets share."""
    forms = label, _extract_symbol(label)
    if any(map(_PAUSE.fullmatch, forms)):
        return PAUSE
    return OTHER if any(map(_NON_SPEECH.fullmatch, forms)) else None


def _look_up_class(label: str, table: Mapping[str, str]) -> str | None:
    symbol = _extract_symbol(label)
    forms = _normalise_label(label), symbol, symbol.rstrip("ːˑ:"), _strip_diacritics(symbol)
    return next((table[form] for form in forms if form in table), None)


def _extract_symbol(label: str) -> str:
    """Remove an HTK triphone's context, Kaldi's word position, and stress or tone digits."""
    if HMM_STATE.fullmatch(label):  # it is no fricative with a stress digit
        return label
    plain = re.sub(r"(?<=\D)\d*(_[BIES])?(?=$|\+)", "", _normalise_label(label))
    centre = re.fullmatch(r"(?:(?:ax-h|[^-+]+)-)??(ax-h|[^-+]+)(?:\+.*)?", plain)
    return centre[1] if centre else plain


def _strip_diacritics(symbol: str) -> str:
    return "".join(
        letter
        for letter in unicodedata.normalize("NFD", symbol).replace("c\u0327", "ç")
        if letter in _IPA
        or not (unicodedata.category(letter) in _DIACRITIC_CATEGORIES or letter in ":'’")
    )


def _classify_ipa(symbol: str) -> str | None:
    letters = _strip_diacritics(symbol)
    first = _IPA.get(letters[:1])
    if len(set(letters)) == 1:  # a doubled letter is a long phone
        is_syllabic = any(mark in symbol for mark in _SYLLABIC_MARKS)
        return NUCLEUS if is_syllabic and first and "fricative" in first else first
    if first == VOWEL and all(_IPA.get(letter) == VOWEL or letter in "jwɹ" for letter in letters):
        return VOWEL  # a diphthong
    if letters in ("kp", "gb", "ɡb", "ŋm"):  # doubly articulated
        return first
    return AFFRICATE if _IPA_AFFRICATE.fullmatch(letters) else None


def _normalise_label(label: str) -> str:
    return unicodedata.normalize("NFC", label)


def read_classes(source: PathLike | Mapping[str, str] | None) -> dict[str, str]:
    """Return a user's {label: class}, from a mapping or a CSV file with those two columns."""
    if source is None or isinstance(source, Mapping):
        return {_normalise_label(str(label)): str(name) for label, name in (source or {}).items()}
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"classes must be a path or a dict of {{label: class}}, not {source!r}")
    classes: dict[str, str] = {}
    spellings = {name: name for name in CLASSES}  # "Nasal" is the class "nasal"
    with prefix_errors(source):
        for line, row in read_columns(Path(source), ("label", "class")):
            label, name = row.get("label"), row.get("class")
            if label and not name:
                raise InputError(f"line {line} gives the label {label} no class")
            if label and name:
                name = spellings.setdefault(name.casefold(), name)
                if classes.setdefault(_normalise_label(label), name) != name:
                    raise InputError(f"line {line} gives {label} another class than an earlier one")
    return classes
