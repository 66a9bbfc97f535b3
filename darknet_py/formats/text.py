"""The one place where users' files are opened and their bytes become lines."""

import errno
import os
import re
from pathlib import Path
from typing import NamedTuple

import chardet

from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_TEXT_FILE
from darknet_py.formats.paths import named_as_weights

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "gb18030", "cp932", "cp949"]
_ENCODINGS += [f"cp{page}" for page in range(1250, 1258)]
_FIRST_BYTES = 1 << 16
# Joining files leaves a BOM between them and Ctrl-Z at the end. The rest come with text that is pasted.
_INVISIBLE = re.compile("[\ufeff\x1a\u200b\u202a\u202c]")


class Line(NamedTuple):
    number: int
    text: str


def unreadable(path: Path, error: OSError) -> FileError:
    if isinstance(error, FileNotFoundError) or error.errno == errno.EINVAL:  # Windows, of a name like "a?".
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


def encoding_of(data: bytes) -> str | None:
    if data.isascii():  # Nearly every label file is, and a dataset may have 100,000 of them.
        return "utf-8"
    return chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]


def decoded(data: bytes) -> str | None:
    """Decode bytes in the encoding that chardet detects, or return None if they are not text."""
    try:
        return data.decode(encoding) if (encoding := encoding_of(data)) else None
    except UnicodeError:
        return None


def read_text(path: Path, limit: int = LARGEST_TEXT_FILE) -> str:
    """Read a text file of at most ``limit`` bytes, with uniform line ends and no invisible characters."""
    data = _text_bytes(path, limit)
    try:
        text = data.decode(encoding) if (encoding := _declared_encoding(data)) else decoded(data)
    except (LookupError, UnicodeError):
        raise FileError(path, f"this is not in {encoding}, as it says it is. Save it as UTF-8.", 1) from None
    if text is None or "\0" in text:
        raise _not_text(path)
    return _uniform(text)


def _uniform(text: str) -> str:
    return re.sub(r"\r{1,2}\n|\r", "\n", _INVISIBLE.sub("", text))


def _declared_encoding(data: bytes) -> str | None:
    """Return the encoding that an XML file declares, except UTF, which programs declare even falsely."""
    if found := re.match(
        rb"""\s{,99}<\?xml[^>]{,99}encoding=["']((?!utf)[\w-]{1,40})""", data, re.IGNORECASE
    ):
        return re.sub(r"(?i)^gb(2312|k)$", "gb18030", found[1].decode())  # Windows writes the superset.
    return None


def read_lines(path: Path, limit: int = LARGEST_TEXT_FILE) -> list[Line]:
    """The lines that are not blank, stripped, with their numbers in the file."""
    return lines_of(read_text(path, limit))


def lines_of(text: str) -> list[Line]:
    lines = (line.strip() for line in _uniform(text).split("\n"))
    return [Line(number, line) for number, line in enumerate(lines, 1) if line]


def _not_text(path: Path) -> FileError:
    if named_as_weights(path):
        return FileError(path, "this is not readable text, but weights. Check the order of the arguments.")
    return FileError(path, "this is not readable text. If it is the right file, save it as UTF-8.")


def _text_bytes(path: Path, limit: int) -> bytes:
    """Read a file's bytes. Weights or a video given by mistake are refused before they are read in full."""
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
