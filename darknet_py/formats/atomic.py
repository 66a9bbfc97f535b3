"""The one place where files are written: whole, or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from darknet_py.errors import FileError


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Write beside ``path`` and rename at the end, so that a kill or a full disk leaves the old file."""
    # Renaming over /dev/stdout or a pipe would replace it, so those are written directly.
    direct = path.exists() and not path.is_file()
    target = path if direct else path.resolve()
    partial = target if direct else target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if not direct:
                file.flush()
                os.fsync(file.fileno())
        if not direct:
            partial.replace(target)
    except OSError as error:
        raise FileError(path, f"cannot be written: {error.strerror or error}.") from None
    finally:
        if not direct:
            with suppress(OSError):
                partial.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_writer(path) as file:
        file.write(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))
