"""Who speaks in each file, by its path: in a known corpus's layout, or by the user's pattern."""

import re
from pathlib import Path, PurePosixPath

from speechnlp.corpus.tables import Labels
from speechnlp.util.checks import InputError

# Each in full, up to the suffix, so that no date or number of a take passes for a speaker.
_LAYOUTS = {
    "LibriSpeech": r"(?P<speaker>\d{1,4})-[1-9]\d*-0[0-2]\d\d",
    "VCTK": r"(?P<speaker>p[23]\d\d|s5)/(?P=speaker)_\d{3}(_mic\d)?",
    "TIMIT": r"(?P<speaker>(?P<sex>[mf])[a-z]{3}\d)/s[aix]\d{1,4}(\.wav)?",
    "CMU ARCTIC": r"cmu_us_(?P<speaker>[a-z]+)_arctic/\w+/arctic_[ab]\d{4}",
    "CMU ARCTIC in one folder": r"arctic_(?P<speaker>[a-z]{3})_[ab]\d{4}",
    "AudioMNIST": r"(?P<speaker>\d\d)/\d_(?P=speaker)_\d\d?",
    "the Free Spoken Digit Dataset": (
        r"\d_(?P<speaker>george|jackson|lucas|nicolas|theo|yweweler)_\d\d?"
    ),
}
_SPEAKER = "{speaker}"


def by_layout(root: Path, names: list[str]) -> tuple[dict[str, Labels], str]:
    """Return each file's labels and the corpus's name, if all files fit one layout."""
    for corpus, layout in _LAYOUTS.items():
        form, found = re.compile(rf"/{layout}\.\w+$", re.IGNORECASE), dict[str, Labels]()
        for name in names:
            if not (match := form.search((root / name).as_posix())):
                break
            sex = {"sex": match["sex"].upper()} if "sex" in form.groupindex else {}
            found[name] = {"speaker": match["speaker"], **sex}
        else:
            return found, corpus
    return {}, ""


def by_pattern(names: list[str], pattern: str) -> dict[str, Labels]:
    """Return the speaker of each file that fits. The name ends as soon as the rest can match.

    `*` stands for any text within a name, and `**/` for any folders. The suffix may be left out.
    """
    if not isinstance(pattern, str) or pattern.count(_SPEAKER) != 1:
        raise InputError(f"the speaker pattern needs {_SPEAKER} once, as in '{_SPEAKER}/*/*'")
    pieces = re.split(r"(\{speaker\}|\*\*/|\*+)", pattern.replace("\\", "/").removeprefix("./"))

    def compiled(lazy: str) -> re.Pattern[str]:
        wild = {_SPEAKER: "([^/]+?)", "**/": f"(?:[^/]+/)*{lazy}"}
        parts = (
            wild.get(piece, f"[^/]*{lazy}") if i % 2 else re.escape(piece)
            for i, piece in enumerate(pieces)
        )
        return re.compile("".join(parts))

    forms, found = (compiled("?"), compiled("")), dict[str, Labels]()
    for name in names:
        bare = str(PurePosixPath(name).with_suffix(""))
        readings = {m[1] for form in forms if (m := form.fullmatch(bare) or form.fullmatch(name))}
        if len(readings) > 1:
            raise InputError(
                f"the speaker pattern {pattern} is ambiguous: in {name} the speaker may be "
                + " or ".join(sorted(readings))
            )
        if readings:
            found[name] = {"speaker": readings.pop()}
    if not found:
        raise InputError(f"the speaker pattern {pattern} fits no recording, such as {names[0]}")
    return found
