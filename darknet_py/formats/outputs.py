"""Decides whose file this is, so that a command replaces only an earlier output of its own kind.

A single file is known by its contents, which include a mark where the format has room for one. Other files
are known by a digest: NCNN's weights by the one in the .param file, and a report's by a list in its folder.
"""

import hashlib
import logging
import os
import re
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from darknet_py.errors import FileError
from darknet_py.formats.text import read_bytes
from darknet_py.system.atomic import keep_copy, make_folder, write_bytes

log = logging.getLogger(__name__)

PREDICTIONS = Path("predictions.jpg")  # Where Darknet draws an image.
MARK = b"Drawn by darknet-py"
_HEAD, _TAIL = 2**16, 128  # The bytes that are read at each end of a file.
_PICTURE_FOLDERS = WORST, WORST_BY_CLASS = "worst", "worst_by_class"
_DIGESTS = ".darknet-py-report"
_PICTURE = re.compile(r"\d\d+_.*\.jpg", re.DOTALL)


class Kind(NamedTuple):
    """A kind of output, and the pattern that its files' bytes match."""

    name: str
    pattern: bytes

    @classmethod
    def report(cls, command: str, *keys: str) -> "Kind":
        """Return the kind of a command's JSON, which is known by its first keys."""
        return cls(
            f"the JSON of {command}", rb"\{\n" + b".*?".join(b'  "%b": ' % key.encode() for key in keys)
        )


DRAWING = Kind("a picture that darknet-py drew", rb"(\xff\xd8|\x89PNG).{,200}" + MARK)
VIDEO = Kind("a video that darknet-py drew", rb".*" + MARK + rb"\Z")
DETECTIONS = Kind("a file of detections", rb'(\[\n\{\n |\{)"frame_id":\d')
TABLE = Kind("a table of detections", rb"filename,frame_id,seconds,track_id,class_id,")
LABELMAP = Kind("a label map that darknet-py wrote", rb"000 [^\n]*\n(\d{3,} |\Z)")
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


def check_output(path: Path, kind: Kind, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or whose place is taken."""
    if path.is_dir():
        raise FileError(path, "this is a folder, but a file to write is needed here.")
    if not path.parent.is_dir():
        raise FileError(path, f"cannot be written: there is no folder {path.parent}. Create it first.")
    if path.is_file() and any(each and each.is_file() and path.samefile(each) for each in inputs):
        raise FileError(path, "this is one of the inputs. Write the result to another file.")
    check_replaceable(path, kind)


def result_in(folder: Path | None, name: str, kind: Kind) -> Path | None:
    """Make the folder that --out gives, if any, and return the checked place of a result in it."""
    if folder is None:
        return None
    make_folder(folder)
    check_output(folder / name, kind)
    return folder / name


def check_ncnn_output(param: Path) -> None:
    """Check a .param file as ``check_output`` does, and also the .bin file that goes with it."""
    check_output(param, NCNN)
    weights = param.with_suffix(".bin")
    paired = param.is_file() and weights.is_file() and _digest("", read_bytes(weights)) in read_bytes(param)
    if weights.exists() and not paired:
        problem = "this is not from an earlier export, so it is not replaced."
        raise FileError(weights, f"{problem} Move it, or give another name.")


def make_way(path: Path, kind: Kind) -> None:
    """Move a user's file away from one of Darknet's fixed output names, which scripts rely on."""
    if not is_replaceable(path, kind):
        log.warning("%s is not %s. It is kept as %s.", path, kind.name, keep_copy(path))
        path.unlink()


def marked_image(data: bytes) -> bytes:
    """Return a JPEG or a PNG with the mark added as a comment, after its first segment."""
    if data.startswith(b"\x89PNG"):
        chunk, end = b"tEXtComment\0" + MARK, 33
        comment = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    else:
        comment, end = b"\xff\xfe" + struct.pack(">H", len(MARK) + 2) + MARK, 4 + int.from_bytes(data[4:6])
    return data[:end] + comment + data[end:]


def video_mark(suffix: str) -> bytes:
    """Return the mark as padding that may follow the end of this kind of container."""
    if suffix == ".avi":
        return b"JUNK" + struct.pack("<I", len(MARK) + 1) + b" " + MARK
    if suffix in (".mkv", ".webm"):
        return bytes([0xEC, 0x80 + len(MARK)]) + MARK
    return struct.pack(">I", len(MARK) + 8) + b"free" + MARK


class ReportFolder:
    """The folder of a report. The earlier report in it may be replaced, and nothing else."""

    def __init__(self, path: Path, names: Iterable[str], pictures: Sequence[str] = _PICTURE_FOLDERS) -> None:
        """Make the folder, and refuse it if files of these names cannot go there."""
        self._path = path
        make_folder(path)
        if not os.access(path, os.W_OK):
            raise FileError(path, "this folder is not writable. Give --out another.")
        self._pictures = pictures
        for folder in (path / name for name in pictures):
            if os.path.lexists(folder) and not folder.is_dir():
                raise _in_the_way(folder)
        self._digests = set(read_bytes(path / _DIGESTS).split()) if (path / _DIGESTS).is_file() else set()
        self._check(names)

    def replace(self, files: Mapping[str, bytes]) -> None:
        """Write the files, named by their paths in the folder, and remove the earlier report's pictures."""
        self._check(files)
        earlier = [
            f"{folder}/{path.name}"
            for folder in self._pictures
            for path in self._path.glob(f"{folder}/*")
            if _PICTURE.match(path.name)
        ]
        digests = {_digest(name, data) for name, data in files.items()}
        self._note(self._digests | digests)  # After a kill there may be files of both.
        for name in filter(self._is_ours, earlier):
            try:
                (self._path / name).unlink()
            except OSError as error:
                raise FileError(self._path / name, f"cannot be removed: {error.strerror}.") from None
        for folder in {Path(name).parent for name in earlier}:
            with suppress(OSError):
                (self._path / folder).rmdir()
        for name, data in files.items():
            make_folder((self._path / name).parent)
            write_bytes(self._path / name, data)
        self._note(digests)

    def _check(self, names: Iterable[str]) -> None:
        for name in names:
            if os.path.lexists(self._path / name) and not self._is_ours(name):
                raise _in_the_way(self._path / name)

    def _is_ours(self, name: str) -> bool:
        path = self._path / name
        return path.is_file() and _digest(name, read_bytes(path)) in self._digests

    def _note(self, digests: set[bytes]) -> None:
        write_bytes(self._path / _DIGESTS, b"\n".join(sorted(digests)))
        self._digests = digests


def _digest(name: str, data: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(name) + data).hexdigest().encode()


def _in_the_way(path: Path) -> FileError:
    problem = "the report would replace this, but it is not from an earlier report, or was changed since."
    return FileError(path, f"{problem} Move it, or give --out another folder.")
