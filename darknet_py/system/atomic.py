"""The one place where files are written: whole, or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import count
from pathlib import Path
from typing import BinaryIO

from darknet_py.errors import FileError

_KEPT_OF_NAME = 32  # Characters. With more, a long name's partial file could pass the system's limit.


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Write beside ``path`` and rename at the end, so that a kill or a full disk leaves the old file."""
    with _writing(path):
        # Renaming over /dev/stdout or a pipe would replace it, so those are written directly.
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        with written_together([path]) as (partial,), synced_writer(partial) as file:
            yield file


@contextmanager
def synced_writer(partial: Path) -> Iterator[BinaryIO]:
    """Open one of the files of ``written_together``, and wait for the disk at the end."""
    with _writing(partial), partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def written_together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """A file to write in the place of each path. Only once all are whole do they replace them, in order."""
    targets = [Path(os.path.realpath(path)) for path in paths]
    partials = [each.with_name(f"{_start(each.name)}.{secrets.token_hex(6)}.partial") for each in targets]
    try:
        yield partials
        for path, partial, target in zip(paths, partials, targets, strict=True):
            with _writing(path):
                partial.replace(target)
    except FileError as error:
        if error.path in partials:
            raise FileError(paths[partials.index(Path(error.path))], error.problem) from None
        raise
    finally:
        for partial in partials:
            with suppress(OSError):
                partial.unlink()


@contextmanager
def growing_file(path: Path) -> Iterator[Callable[[str], None]]:
    """For records that are read as they come: each is appended whole. The first replaces the old file."""
    file: FileIO | None = None

    def append(text: str) -> None:
        nonlocal file
        data, done = text.encode(), 0
        with _writing(path):
            file = file or FileIO(path, "w")
            try:
                while done < len(data):
                    done += file.write(data[done:])
            except OSError:
                with suppress(OSError):  # A full disk takes the start of a record.
                    file.truncate(file.tell() - done)
                raise

    try:
        yield append
    finally:
        if file:
            file.close()


def remove_partials(folder: Path, *starts: str) -> None:
    """Remove what a kill left of files whose names start so. Nobody else may be writing them."""
    name = re.compile(rf"({'|'.join(re.escape(_start(each)) for each in starts)}).*\.[0-9a-f]{{12}}\.partial")
    with suppress(OSError):
        for path in folder.iterdir():
            if name.fullmatch(path.name):
                path.unlink()


def sync_folder(folder: Path) -> None:
    """Make its renames outlast a power cut. Windows and some file systems cannot be asked to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(folder, f"this folder cannot be made: {error.strerror}.") from None


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_writer(path) as file:
        file.write(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))


def keep_copy(path: Path) -> Path:
    """Copy a file that is about to be replaced to the first free name of the form ``NAME.earlier-N``."""
    names = (path.with_name(f"{path.name}.earlier-{number}") for number in count(1))
    copy = next(name for name in names if not os.path.lexists(name))
    with atomic_writer(copy) as target, path.open("rb") as source:
        shutil.copyfileobj(source, target)
    return copy


def _start(name: str) -> str:
    return f".{name.lstrip('.')[:_KEPT_OF_NAME]}"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is a folder" if os.path.isdir(path) else error.strerror or error  # noqa: PTH112
        raise FileError(path, f"cannot be written: {cause}.") from None
