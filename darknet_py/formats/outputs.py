"""Tells an earlier result from a user's file, so that a command replaces only an output of its own kind."""

import logging
import os
import re
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

from darknet_py.errors import FileError
from darknet_py.system.atomic import keep_copy

log = logging.getLogger(__name__)

MARK = b"Drawn by darknet-py"
_HEAD, _TAIL = 2**16, 128


class Kind(NamedTuple):
    """A kind of result, and what its files' bytes match from their start."""

    name: str
    pattern: bytes

    @classmethod
    def report(cls, command: str, *keys: str) -> "Kind":
        """A command's JSON, by its first keys."""
        return cls(
            f"the JSON of {command}", rb"\{\n" + b".*?".join(b'  "%b": ' % key.encode() for key in keys)
        )


DRAWING = Kind("a picture that darknet-py drew", rb"(\xff\xd8|\x89PNG).{,200}" + MARK)
VIDEO = Kind("a video that darknet-py drew", rb".*" + MARK + rb"\Z")
DETECTIONS = Kind("a file of detections", rb'(\[\n\{\n |\{)"frame_id":\d')
ONNX = Kind("a model that darknet-py exported", rb"\x08.\x12\x0adarknet-py")
NCNN = Kind("a model that darknet-py exported", rb'7767517.*"bin": "[0-9a-f]{64}"\}\}\s*\Z')
WEIGHTS = Kind("a weights file", rb"(..\0\0){3}")
BACKBONE = Kind("a backbone", rb"(..\0\0){3}\0{8}")  # It has seen no image.
COCO_RESULTS = Kind("a file of results", rb'\[\n(\{"image_id":|\]\n)')
VOC_RESULTS = Kind("a file of results", rb"\Z|[^\n]+( -?\d+\.\d{6}){5}\n")
ANCHORS = Kind("a list of anchors", rb"[\d ,.]+\Z")
COUNTERS = Kind("a list of counters", rb"counters_per_class = [\d ,]+\Z")


def is_replaceable(path: Path, kind: Kind) -> bool:
    """Whether writing there loses nothing but an earlier result. An empty .txt file may be a label file."""
    try:
        if not path.is_file():
            return True
        with path.open("rb") as file:
            content = file.read(_HEAD)
            file.seek(max(os.fstat(file.fileno()).st_size - _TAIL, len(content)))
            content += file.read()
    except OSError:
        return False
    return bool(re.match(kind.pattern, content, re.DOTALL)) or not (content or path.suffix.lower() == ".txt")


def check_replaceable(path: Path, kind: Kind, fix: str = "Move it, or write to another place.") -> None:
    if not is_replaceable(path, kind):
        raise FileError(path, f"this file is not {kind.name}, so it is not replaced. {fix}")


def make_way(path: Path, kind: Kind) -> None:
    """For a name that Darknet's command lines fix, and that scripts expect: another file there is moved."""
    if not is_replaceable(path, kind):
        log.warning("%s is not %s. It is kept as %s.", path, kind.name, keep_copy(path))
        path.unlink()


def marked_image(data: bytes) -> bytes:
    """A JPEG or a PNG with the mark as a comment, after its first segment."""
    if data.startswith(b"\x89PNG"):
        chunk, end = b"tEXtComment\0" + MARK, 33
        comment = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    else:
        comment, end = b"\xff\xfe" + struct.pack(">H", len(MARK) + 2) + MARK, 4 + int.from_bytes(data[4:6])
    return data[:end] + comment + data[end:]


def video_mark(suffix: str) -> bytes:
    """The mark as padding that may follow the end of this kind of container."""
    if suffix == ".avi":
        return b"JUNK" + struct.pack("<I", len(MARK) + 1) + b" " + MARK
    if suffix in (".mkv", ".webm"):
        return bytes([0xEC, 0x80 + len(MARK)]) + MARK
    return struct.pack(">I", len(MARK) + 8) + b"free" + MARK
