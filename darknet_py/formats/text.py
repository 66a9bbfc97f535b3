"""The one place where users' files are opened and their bytes become lines."""

import re
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from darknet_py.errors import FileError


class Line(NamedTuple):
    number: int
    text: str


def unreadable(path: Path, error: OSError) -> FileError:
    if isinstance(error, FileNotFoundError):
        return FileError(path, "no such file. Check the path and the current folder.")
    if path.is_dir():
        return FileError(path, "this is a folder, but a file is needed here.")
    return FileError(path, f"cannot be read: {error.strerror}.")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None


def read_lines(path: Path) -> list[Line]:
    """The lines that are not blank, stripped, with their numbers in the file."""
    encodings = ["ascii", "utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_bytes(read_bytes(path), cp_isolation=encodings).best()
    if text is None or "\0" in str(text):
        raise FileError(path, "this is not readable text. If it is the right file, save it as UTF-8.")
    lines = (line.strip() for line in re.split(r"\r*\n|\r", str(text)))
    return [Line(number, line) for number, line in enumerate(lines, 1) if line]
