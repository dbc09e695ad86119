"""The report page. It holds its figures, tables and sounds, so that it can be sent alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from speechnlp.report.glossary import Glossary
from speechnlp.report.section import Players, Section
from speechnlp.report.table_format import get_template_environment
from speechnlp.util.text import to_data_url
from speechnlp.util.version import __version__

LARGEST_DOWNLOAD = 10 * 2**20  # in bytes; a larger file would make the page too large to send
_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".svg": "image/svg+xml",
}


@dataclass
class Shown:
    """A section with what was made of its attachments."""

    section: Section
    pictures: list[tuple[str, Path, Path]] = field(default_factory=list)  # caption, PNG and vector
    players: list[Players] = field(default_factory=list)
    csv_files: list[Path] = field(default_factory=list)


def page(parts: Sequence[Shown], command: str | None) -> str:
    """Return the page's HTML."""
    helpers = {"data_url": to_data_url, "embedded": _embedded, "glossary": Glossary()}
    template = get_template_environment().get_template("page.html")
    return template.render(parts=parts, command=command, version=__version__, **helpers)


def _embedded(path: Path) -> str | None:
    fits = path.suffix == ".png" or path.stat().st_size <= LARGEST_DOWNLOAD
    return to_data_url(_MEDIA_TYPES[path.suffix], path.read_bytes()) if fits else None
