"""The layout of a .state file: named arrays and some JSON, which is all that a run needs to resume.

In order, little-endian: the signature; the version, as uint32; the arrays; the JSON; its length, as
uint64; and the CRC-32 of all that, as uint32. The JSON has ``facts``, and ``arrays``, which gives each
array's name, type and length.
"""

import json
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats.text import unreadable

VERSION = 1
_SIGNATURE = b"darknet-py state"
_START, _END = struct.Struct("<16sI"), struct.Struct("<QI")
_ITEM_BYTES = {"<f4": 4, "<f8": 8}
_LONGEST_JSON = 1 << 25
_CHUNK = 1 << 20
_FIX = "Restore it from a copy, or delete it to resume from the weights alone, without momentum."


class _Place(NamedTuple):
    start: int
    dtype: str
    length: int


@dataclass(frozen=True)
class StateFile:
    """A .state file whose layout and checksum have been checked."""

    path: Path
    facts: Any
    places: dict[str, _Place]
    end: bytes  # Its checksum tells it from a later save.

    def read(self, name: str, length: int | None = None) -> np.ndarray:
        place = self.places.get(name)
        if place is None or length not in (None, place.length):
            raise damaged(self.path, f"its array {name} is missing or has the wrong length")
        with self._reopened() as file:
            file.seek(place.start)
            return np.fromfile(file, place.dtype, place.length)

    def check_unchanged(self) -> None:
        self._reopened().close()

    def _reopened(self) -> BinaryIO:
        try:
            file = self.path.open("rb")
        except OSError as error:
            raise unreadable(self.path, error) from None
        file.seek(max(file.seek(0, 2) - _END.size, 0))
        if file.read() != self.end:
            file.close()
            raise FileError(
                self.path, "another run saved it while this one was starting. Try again after it."
            )
        return file


def damaged(path: Path, cause: str) -> FileError:
    return FileError(path, f"this training state is damaged: {cause}. {_FIX}")


def write_state(file: BinaryIO, facts: object, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write a state file. The arrays are float32 or float64, and are stored flat."""
    checksum, index = 0, []

    def put(data: bytes | memoryview) -> None:
        nonlocal checksum
        checksum = zlib.crc32(data, checksum)
        file.write(data)

    put(_START.pack(_SIGNATURE, VERSION))
    for name, array in arrays:
        values = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel()
        index.append((name, values.dtype.str, values.size))
        put(values.data)
    text = json.dumps({"facts": facts, "arrays": index}, separators=(",", ":"), allow_nan=False).encode()
    put(text + struct.pack("<Q", len(text)))
    file.write(struct.pack("<I", checksum))


def read_state(path: Path) -> StateFile:
    """Checks the whole file, and leaves the arrays in it until they are asked for."""
    try:
        with path.open("rb") as file:
            return _read(path, file)
    except OSError as error:
        raise unreadable(path, error) from None


def file_checksum(path: Path) -> int | None:
    """Return a file's CRC-32, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return _checksum(file, file.seek(0, 2))
    except OSError:
        return None


def _read(path: Path, file: BinaryIO) -> StateFile:
    start, size = file.read(_START.size), file.seek(0, 2)
    if size < _START.size + _END.size or not start.startswith(_SIGNATURE):
        raise damaged(path, f"it has {size:,} bytes, and does not start as a state does")
    if (version := _START.unpack(start)[1]) > VERSION:
        found = f"this training state has format {version}, and this darknet-py reads up to {VERSION}."
        raise FileError(path, f"{found} Upgrade darknet-py to the version that wrote it.")
    file.seek(-_END.size, 2)
    end = file.read()
    length, checksum = _END.unpack(end)
    if _checksum(file, size - 4) != checksum:
        raise damaged(path, "its checksum is wrong, so it was cut short or changed")
    try:
        if version < 1 or length > min(_LONGEST_JSON, size - _START.size - _END.size):
            raise ValueError
        arrays_end = file.seek(size - _END.size - length)
        content = json.loads(file.read(length))
        return StateFile(path, content["facts"], _places(content["arrays"], arrays_end), end)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise damaged(path, "its index cannot be read") from None


def _places(index: Any, end: int) -> dict[str, _Place]:
    places, start = {}, _START.size
    for name, dtype, length in index:
        if type(length) is not int or length < 0:
            raise ValueError
        places[name] = _Place(start, dtype, length)
        start += _ITEM_BYTES[dtype] * length
    if start != end:
        raise ValueError
    return places


def _checksum(file: BinaryIO, size: int) -> int:
    file.seek(0)
    checksum = 0
    for start in range(0, size, _CHUNK):
        checksum = zlib.crc32(file.read(min(_CHUNK, size - start)), checksum)
    return checksum
