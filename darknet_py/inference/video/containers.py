"""Whether a video file has all the bytes that its container says it has.

OpenCV ends a cut video as it ends a whole one. Its count of frames cannot tell them apart: that is often
a guess from the duration, which sound or a varying frame rate make wrong.
"""

import os
from pathlib import Path
from typing import BinaryIO

_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"skip")
_VIDEO_BOXES = (b"moov", b"moof", b"mdat")
_MATROSKA, _SEGMENT = bytes.fromhex("1a45dfa3"), bytes.fromhex("18538067")
_ASF, _ASF_PROPERTIES = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("a1dcab8c47a9cf11")
_UNKNOWN_SIZE = 0xFFFFFFFF  # What a program leaves that writes to a pipe.
_HEAD = 4096
_LONG_RUN = 1024


def is_cut(path: Path) -> bool:
    """Whether a video is shorter than its container says. It is False if the format does not say."""
    with path.open("rb") as file:
        head, size = file.read(_HEAD), file.seek(0, os.SEEK_END)
        if head[4:8] in _FIRST_BOXES:
            return _boxes_overrun(file, size)
        if head.startswith(b"RIFF"):
            return _chunks_overrun(file, size)
        if head.startswith(_MATROSKA):
            return _segment_end(head) > size
        if head.startswith(_ASF) and (at := head.find(_ASF_PROPERTIES)) > 0:
            return int.from_bytes(head[at + 40 : at + 48], "little") > size
        if head.startswith(b"FLV"):  # Each tag is followed by its length, and starts with its data's.
            length = int.from_bytes(_read(file, size - 4, 4))
            return int.from_bytes(_read(file, size - 3 - length, 3)) != length - 11
    for packet in 188, 192:  # A transport stream, in which every packet has a G near its start.
        if head[packet - 188 :: packet].startswith(b"GGGG"):
            return size % packet != 0
    return False


def ends_in_zeros(path: Path) -> bool:
    """Whether a file ends in zeros, as an unfinished download or a padded video does."""
    with path.open("rb") as file:
        return _read(file, file.seek(0, os.SEEK_END) - _LONG_RUN, _LONG_RUN) == bytes(_LONG_RUN)


def lists_its_frames(path: Path) -> bool:
    """Whether a video is MP4, QuickTime or AVI, for which OpenCV's frame count is exact."""
    with path.open("rb") as file:
        head = file.read(_HEAD)
    return head.startswith(b"RIFF") or (head[4:8] in _FIRST_BOXES and b"mvex" not in head)


def _read(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(max(start, 0))
    return file.read(count)


def _boxes_overrun(file: BinaryIO, size: int) -> bool:
    start = 0
    while start + 8 <= size:
        header = _read(file, start, 16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:  # It reaches to the end, wherever that is.
            return False
        start += length
        if start > size:
            return header[4:8] in _VIDEO_BOXES  # Cameras append data of their own, which is no box.
    return False


def _chunks_overrun(file: BinaryIO, size: int) -> bool:
    start = 0
    while (header := _read(file, start, 8)).startswith(b"RIFF"):
        length = int.from_bytes(header[4:], "little")
        if length != _UNKNOWN_SIZE and start + length > size:  # Some cameras count the header's 8 bytes.
            return True
        start += 8 + length + length % 2
    return False


def _segment_end(head: bytes) -> int:
    """Return where a Matroska segment ends, or 0 if that is not given, as in a browser's recordings."""
    at = head.find(_SEGMENT) + len(_SEGMENT)
    if not len(_SEGMENT) < at < len(head):
        return 0
    width = 9 - head[at].bit_length()  # The leading zeros tell how many bytes the number has.
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[at : at + width]) & unknown
    return 0 if length == unknown else at + width + length
