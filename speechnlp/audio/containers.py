"""Structural checks of audio containers.

libsndfile and FFmpeg stop at a truncation and skip corrupt data without raising an error, so the
lengths and checksums that a container declares are verified here.
"""

import os
import re
import struct
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import BinaryIO, NamedTuple

from speechnlp.util.checks import InputError

# The keys of `DecodedAudio.notices`.
TRUNCATION, TIMESTAMP_GAP, UNREAD_TRACK = "truncation", "timestamp_gap", "unread_track"
TRUNCATION_TEMPLATE = "The file is truncated: its stream ends unexpectedly after {:.3g} s."
# A program that writes to a pipe declares the largest size, signed (sox, arecord) or unsigned
# (FFmpeg), minus a margin for the header and for whole frames. For AIFF, sox declares 0x7F000000.
_PLACEHOLDER_SIZES = 0x7F001000, 2**31, 2**32, 2**63, 2**64
_PLACEHOLDER_MARGIN = 2**16
_MAX_CHUNKS = 100  # before the samples
_ADTS_SYNC = rb"\xff[\xf0\xf1\xf8\xf9]"
_MIN_ZERO_FILL_BYTES = 2048  # more than any frame of digital silence
_BIT_REVERSAL = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ASF_FILE_PROPERTIES = b"\xa1\xdc\xab\x8c"  # start of its GUID
_EBML_SEGMENT, _EBML_CLUSTER, _EBML_BLOCKS = 0x18538067, 0x1F43B675, (0xA0, 0xA3)


class _ChunkLayout(NamedTuple):
    first_offset: int
    header_format: str  # `struct` format of (tag, size)
    alignment: int
    size_includes_header: bool = False


_CHUNK_LAYOUTS = {
    b"RIFF": _ChunkLayout(12, "<4sI", 2),
    b"RF64": _ChunkLayout(12, "<4sI", 2),
    b"RIFX": _ChunkLayout(12, ">4sI", 2),
    b"FORM": _ChunkLayout(12, ">4sI", 2),  # AIFF
    b"caff": _ChunkLayout(8, ">4sQ", 1),
    b"riff": _ChunkLayout(40, "<4s12xQ", 8, size_includes_header=True),  # W64
}


def read_wav_format_tag(file: BinaryIO) -> int | None:
    """Return the codec's format tag if `file` is a little-endian WAV file, else None."""
    if _read_signature(file) == b"RIFF":
        for tag, _ in _iter_chunks(file, _CHUNK_LAYOUTS[b"RIFF"]):
            if tag == b"fmt ":
                return int.from_bytes(file.read(2), "little")
    return None


def list_wav_chunks(file: BinaryIO) -> list[str]:
    """Return the chunk names of a WAV file; none for any other format."""
    if (signature := _read_signature(file)) not in (b"RIFF", b"RF64", b"RIFX"):
        return []
    names = (
        tag.decode("latin-1").strip() for tag, _ in _iter_chunks(file, _CHUNK_LAYOUTS[signature])
    )
    return list(takewhile(lambda name: name.isascii() and name.isidentifier(), names))


def get_id3_size(header: bytes) -> int:
    """Return the size in bytes of the ID3v2 tag that `header` starts with, or 0 if none."""
    if not header.startswith(b"ID3"):
        return 0
    return 10 + sum((byte & 0x7F) << (21 - 7 * i) for i, byte in enumerate(header[6:10]))


def check_container(
    file: BinaryIO, sample_count: int, rate: int, packet_offsets: Sequence[int] = ()
) -> str:
    """Return a notice if `file` declares a length that differs from the decoded one, else "".

    `sample_count` is per channel. `packet_offsets` are the sorted byte offsets of the packets that
    FFmpeg demuxed. Raises `InputError` if the container is corrupt before its end.
    """
    file_size, seconds = file.seek(0, os.SEEK_END), sample_count / rate
    signature, declared_count, is_complete = _read_signature(file), 0.0, True
    if signature in _CHUNK_LAYOUTS:
        return _check_data_size(file, _find_data_chunk(file, _CHUNK_LAYOUTS[signature]), seconds)
    if signature in (b".snd", b"dns."):  # AU
        offset, size = struct.unpack(">4xII" if signature == b".snd" else "<4xII", file.read(12))
        file.seek(offset)
        return _check_data_size(file, size, seconds)
    if signature == b"NIST":
        field = re.search(rb"\nsample_count -i (\d+)", file.read(2**14))
        declared_count = int(field[1]) if field else 0
    elif re.match(_ADTS_SYNC, signature):
        _check_adts_frames(file.read())
    elif signature.startswith(b"\xff"):
        frame_count, frame_length = _read_xing_header(file)
        if frame_count > len(packet_offsets) + 1:  # some encoders count the header's own frame
            declared_count = frame_count * frame_length
    elif signature == b"OggS":
        is_complete = _check_ogg_pages(file)
    elif signature == b"\x1a\x45\xdf\xa3":
        is_complete = _check_matroska_elements(file, file_size, packet_offsets)
    elif signature == b"\x30\x26\xb2\x75":  # ASF (WMA)
        field = re.search(_ASF_FILE_PROPERTIES + rb".{36}(.{8})", file.read(2**16), re.DOTALL)
        is_complete = not field or int.from_bytes(field[1], "little") <= file_size
    elif (header := file.read(2**14))[4:8] == b"ftyp" and b"mvex" in header:  # fragmented MP4
        file.seek(max(packet_offsets, default=0))
        is_complete = not re.search(rb"(?<!\0\0\0\x08)mdat", file.read())  # an unread fragment
    if declared_count > sample_count:
        return format_truncation_notice(seconds, declared_count / rate)
    return "" if is_complete else TRUNCATION_TEMPLATE.format(seconds)


def check_zero_fill(file: BinaryIO) -> str:
    """Return a notice if a stream without a declared length starts or ends with many zero bytes.

    An interrupted download leaves them, and FFmpeg skips them.
    """
    _read_signature(file)
    content = file.read()
    if re.search(b"Xing|Info|VBRI", content.lstrip(b"\0")[:44]):
        return ""
    if (byte_count := len(content) - len(content.strip(b"\0"))) < _MIN_ZERO_FILL_BYTES:
        return ""
    return f"The file starts or ends with {byte_count} zero bytes, where audio may be missing."


def format_truncation_notice(seconds: float, declared_seconds: float) -> str:
    """Return the notice for a file that is shorter than its header declares."""
    digits = next((n for n in range(1, 6) if 0 < round(seconds, n) < round(declared_seconds, n)), 6)
    return (
        f"The file is truncated: it contains {seconds:.{digits}f} s of the"
        f" {declared_seconds:.{digits}f} s that its header declares."
    )


def _read_signature(file: BinaryIO) -> bytes:
    """Return the first four bytes after any ID3v2 tag, and seek to them."""
    file.seek(0)
    start = file.seek(get_id3_size(file.read(10)))
    signature = file.read(4)
    file.seek(start)
    return signature


def _iter_chunks(file: BinaryIO, layout: _ChunkLayout) -> Iterator[tuple[bytes, int]]:
    """Yield (tag, size in bytes) of each chunk, with `file` positioned at its content."""
    offset, header_size = file.tell() + layout.first_offset, struct.calcsize(layout.header_format)
    file_size = file.seek(0, os.SEEK_END)
    for _ in range(_MAX_CHUNKS):
        if offset + header_size > file_size:
            return
        file.seek(offset)
        tag, size = struct.unpack(layout.header_format, file.read(header_size))
        size -= header_size if layout.size_includes_header else 0
        yield tag, size
        offset += header_size + size + -size % layout.alignment


def _find_data_chunk(file: BinaryIO, layout: _ChunkLayout) -> int:
    """Seek to the samples, and return their declared size in bytes, or 0 if there is none."""
    rf64_size = 0
    for tag, size in _iter_chunks(file, layout):
        if tag == b"ds64":
            rf64_size = int.from_bytes(file.read(16)[8:], "little")
        elif tag in (b"data", b"SSND"):
            return rf64_size or size
        elif tag == b"LIST" and file.read(4) == b"movi":  # AVI
            return size - 4
    return 0


def _check_data_size(file: BinaryIO, declared_size: int, seconds: float) -> str:
    """Return a notice if `declared_size` differs from the bytes after the position of `file`."""
    if declared_size <= 0 or any(
        0 <= placeholder - declared_size <= _PLACEHOLDER_MARGIN
        for placeholder in _PLACEHOLDER_SIZES
    ):
        return ""
    start = file.tell()
    available_size = file.seek(0, os.SEEK_END) - start
    if declared_size > available_size:
        return format_truncation_notice(seconds, seconds * declared_size / max(available_size, 1))
    # A recorder that crashes leaves an outdated size. Valid trailers are padding, chunks and tags.
    file.seek(start + declared_size)
    trailer = file.read(2**16).lstrip(b"\0")
    if len(trailer) < 16 or re.match(rb"ID3|TAG|(?!RIF[FX])[A-Za-z_][\w ]{3}", trailer):
        return ""
    return (
        f"The header declares {seconds:.3g} s of audio; the {available_size - declared_size} bytes"
        " that follow it were not read."
    )


def _read_xing_header(file: BinaryIO) -> tuple[int, int]:
    """Return the frame count that an MP3 file declares (0 if none), and its samples per frame."""
    header = file.read(54)
    frame_length = 1152 if header[1] & 0x08 else 576  # MPEG-1; MPEG-2 and 2.5
    if field := re.search(rb"(?:Xing|Info)\0\0\0[\1\3\5\7\t\v\r\17](....)", header, re.DOTALL):
        return int.from_bytes(field[1]), frame_length
    return int.from_bytes(header[50:54]) if header[36:40] == b"VBRI" else 0, frame_length


def _check_adts_frames(content: bytes) -> None:
    """Raise `InputError` if anything but a tag lies between two AAC frames."""
    offset = 0
    while len(header := content[offset : offset + 10]) == 10:
        size = 128 if header.startswith(b"TAG") else get_id3_size(header)
        if re.match(_ADTS_SYNC, header):
            size = int.from_bytes(header[3:6]) >> 5 & 0x1FFF
        if not size:
            if content.find(content[:3], offset) < 0:  # a trailing tag or padding
                return
            raise InputError(f"is corrupt: there is no valid AAC frame at byte {offset}")
        offset += size


def _check_ogg_pages(file: BinaryIO) -> bool:
    """Verify each page (RFC 3533), and return whether the last one is complete.

    A missing end-of-stream flag does not imply truncation: segmenters and recorders omit it.
    """
    next_sequence: dict[int, int] = {}  # by serial number, for the streams that have not ended
    while len(header := file.read(27)) == 27:
        offset = file.tell() - 27
        signature, flags, serial, sequence, checksum, segment_count = struct.unpack(
            "<4sxB8xII4sB", header
        )
        if signature != b"OggS" and b"OggS" not in file.read():
            return not next_sequence or header.startswith((b"TAG", b"ID3"))
        lacing = file.read(segment_count)
        body = file.read(sum(lacing))
        is_partial = len(lacing) < segment_count or len(body) < sum(lacing)
        if signature == b"OggS" and is_partial and b"OggS" not in body:
            return False
        if _compute_ogg_crc(header[:22] + bytes(4) + header[26:] + lacing + body) != checksum:
            raise InputError(f"is corrupt: the Ogg page at byte {offset} fails its checksum")
        # A recording of a live stream starts with the headers and then joins at any page.
        expected = next_sequence.get(serial, sequence)
        if sequence != expected and expected > 2:
            raise InputError(f"is corrupt: an Ogg page is missing before byte {offset}")
        next_sequence[serial] = sequence + 1
        if flags & 0x04:  # end of stream
            del next_sequence[serial]
    return not header.startswith(b"O")


def _compute_ogg_crc(page: bytes) -> bytes:
    """Return Ogg's CRC-32, which is zlib's with reversed bit order and neither inversion."""
    reflected = zlib.crc32(page.translate(_BIT_REVERSAL), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return reflected.to_bytes(4).translate(_BIT_REVERSAL)


def _check_matroska_elements(file: BinaryIO, file_size: int, packet_offsets: Sequence[int]) -> bool:
    """Verify the element structure (RFC 8794), and return whether the last element is complete."""
    offset, segment_end = file.tell(), None
    while offset < min(file_size, segment_end or file_size):
        file.seek(offset)
        header = file.read(12).ljust(12, b"\xff")
        id_length = 9 - header[0].bit_length()
        size_length = 9 - header[min(id_length, 4)].bit_length()
        if id_length > 4 or size_length > 8:
            if not (header[0] or file.read().strip(b"\0")):
                return False  # zeros, as after an interrupted download
            raise InputError(f"is corrupt: there is no valid Matroska element at byte {offset}")
        element_id, unknown_size = int.from_bytes(header[:id_length]), 2 ** (7 * size_length) - 1
        size = int.from_bytes(header[id_length : id_length + size_length]) & unknown_size
        start = offset + id_length + size_length
        if element_id == _EBML_SEGMENT and size != unknown_size:
            segment_end = start + size
        end = start if element_id in (_EBML_SEGMENT, _EBML_CLUSTER) else start + size
        if end > file_size and (
            segment_end == file_size or _EBML_CLUSTER.to_bytes(4) in file.read()
        ):
            raise InputError(f"is corrupt: the Matroska element at byte {offset} has a wrong size")
        has_packet = bisect_left(packet_offsets, offset) < bisect_left(packet_offsets, end)
        is_block = element_id in _EBML_BLOCKS and size > 4  # a block's header takes 4 bytes
        if is_block and not has_packet and end <= file_size:
            raise InputError(f"is corrupt: the Matroska block at byte {offset} cannot be read")
        offset = end
    return max(offset, segment_end or 0) <= file_size
