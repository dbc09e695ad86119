"""Escaping of user-supplied text, and HTML fragments for notebooks."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape


def escape_control_characters(text: str) -> str:
    """Backslash-escape control characters and undecodable bytes, which a file name may contain."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def to_data_url(media_type: str, content: bytes) -> str:
    """Return a base64 `data:` URL that embeds `content`."""
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def format_audio_player(wav: bytes) -> str:
    """Return an HTML audio element that embeds the WAV file `wav`."""
    return f'<audio controls src="{to_data_url("audio/wav", wav)}"></audio>'


def format_record_table(record: Mapping[str, object]) -> str:
    """Return an HTML table with one column for each value of `record` that is not None."""
    cells = {
        key: f"{value:.4g}" if isinstance(value, float) else escape_control_characters(str(value))
        for key, value in record.items()
        if value is not None
    }
    headings = "".join(f"<th>{escape(key)}</th>" for key in cells)
    values = "".join(f"<td>{escape(text)}</td>" for text in cells.values())
    return f"<table><thead><tr>{headings}</tr></thead><tbody><tr>{values}</tr></tbody></table>"
