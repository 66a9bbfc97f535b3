"""The one place where users' files are opened and their bytes become lines."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_TEXT_FILE
from darknet_py.formats.paths import named_as_weights

_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
_FIRST_BYTES = 1 << 16
# Joining files leaves a BOM between them and Ctrl-Z at the end. The rest come with text that is pasted.
_INVISIBLE = re.compile("[\ufeff\x1a\u200b\u202a\u202c]")


class Line(NamedTuple):
    """One line of a file, and its number."""

    number: int
    text: str


def unreadable(path: Path, error: OSError) -> FileError:
    if isinstance(error, FileNotFoundError):
        return FileError(path, "no such file. Check the path and the current folder.")
    if os.path.isdir(path):  # noqa: PTH112  (pathlib's raises if the name is too long)
        return FileError(path, "this is a folder, but a file is needed here.")
    return FileError(path, f"cannot be read: {error.strerror}.")


def too_large(path: Path, limit: int) -> FileError:
    problem = f"this file is past the limit of {limit // 2**20:,} MiB for its kind."
    return FileError(path, f"{problem} Is this the right file?")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None


def read_text(path: Path, limit: int = LARGEST_TEXT_FILE) -> str:
    """With one kind of line end, and nothing invisible. ``limit`` is in bytes."""
    match = charset_normalizer.from_bytes(_text_bytes(path, limit), cp_isolation=_ENCODINGS).best()
    if match is None or "\0" in (text := str(match)):
        raise _not_text(path)
    return re.sub(r"\r{1,2}\n|\r", "\n", _INVISIBLE.sub("", text))


def read_lines(path: Path, limit: int = LARGEST_TEXT_FILE) -> list[Line]:
    """The lines that are not blank, stripped, with their numbers in the file."""
    lines = (line.strip() for line in read_text(path, limit).split("\n"))
    return [Line(number, line) for number, line in enumerate(lines, 1) if line]


def _not_text(path: Path) -> FileError:
    if named_as_weights(path):
        return FileError(path, "this is not readable text, but weights. Check the order of the arguments.")
    return FileError(path, "this is not readable text. If it is the right file, save it as UTF-8.")


def _text_bytes(path: Path, limit: int) -> bytes:
    """Weights or a video, given in the wrong place, are refused without being read to their end."""
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise _not_text(path) if named_as_weights(path) else too_large(path, limit)
            data = file.read(_FIRST_BYTES)
            if b"\0\0\0" in data:  # Not even UTF-16 has these.
                raise _not_text(path)
            if len(data) == _FIRST_BYTES:
                data += file.read(limit)
    except OSError as error:
        raise unreadable(path, error) from None
    if len(data) > limit:  # A pipe does not tell its size.
        raise too_large(path, limit)
    return data
