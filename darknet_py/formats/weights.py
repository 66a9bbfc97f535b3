"""The layout of a .weights file: a header, then float32 values whose meaning only the cfg gives."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats.text import unreadable

HEADER_BYTES = 20
_OLD_HEADER_BYTES = 16  # With a 32-bit ``seen``.
_VERSION = (0, 2, 5)
_LARGEST_VERSION = 1 << 16


class Header(NamedTuple):
    size: int
    seen: int
    transposed: bool  # Its connected layers are stored inputs first.


class WeightsFile(NamedTuple):
    path: Path
    file: BinaryIO
    size: int
    headers: list[Header]  # The ways to read it: none if it has no header, two if the forks disagree.

    def read(self, count: int) -> np.ndarray:
        values = np.fromfile(self.file, "<f4", count)
        if len(values) < count:
            raise FileError(self.path, "was cut short while it was being read. Try again.")
        return values


@contextmanager
def open_weights(path: Path) -> Iterator[WeightsFile]:
    try:
        with path.open("rb") as file:
            start = file.read(HEADER_BYTES)
            yield WeightsFile(path, file, file.seek(0, 2), _headers(start))
    except OSError as error:
        raise unreadable(path, error) from None


def _headers(start: bytes) -> list[Header]:
    if len(start) < _OLD_HEADER_BYTES:
        return []
    major, minor, revision = struct.unpack_from("<3I", start)
    if max(major, minor, revision) >= _LARGEST_VERSION:
        return []
    transposed = max(major, minor) > 1000
    sizes = [HEADER_BYTES if 10 * major + minor >= 2 else _OLD_HEADER_BYTES]
    if transposed:  # pjreddie's Darknet gives these the old header.
        sizes.append(_OLD_HEADER_BYTES)
    if major == minor == revision == 0:  # PyTorch ports write no version, in a header of five words.
        sizes.append(HEADER_BYTES)
    return [Header(size, int.from_bytes(start[12:size], "little"), transposed) for size in sizes]


def write_weights(file: BinaryIO, seen: int, arrays: Iterable[np.ndarray]) -> int:
    """Write the header and the arrays. Returns the CRC-32 of it all, by which a state knows the file."""
    header = struct.pack("<3iQ", *_VERSION, min(seen, 2**64 - 1))
    file.write(header)
    checksum = zlib.crc32(header)
    for data in (np.ascontiguousarray(array, "<f4").data for array in arrays):
        file.write(data)
        checksum = zlib.crc32(data, checksum)
    return checksum
