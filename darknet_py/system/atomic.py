"""The one place where files are written: whole, or not at all."""

import glob
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from itertools import count
from pathlib import Path
from typing import BinaryIO

from darknet_py.errors import FileError

_KEPT_OF_NAME = 32  # Characters. With more, a long name's partial file could pass the system's limit.


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Write beside ``path`` and rename at the end, so that a kill or a full disk leaves the old file."""
    with writing(path):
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
    with writing(partial), partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def written_together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Give a partial file for each path. Once all are whole, they replace their paths in order."""
    targets = [Path(os.path.realpath(path)) for path in paths]
    partials = list(map(new_partial, targets))
    try:
        yield partials
        for path, partial, target in zip(paths, partials, targets, strict=True):
            with writing(path):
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
def growing_file(path: Path, in_place: bool = True) -> Iterator[Callable[[str], None]]:
    """Give a function that appends a record whole. With no record, the old file stays.

    ``in_place`` lets others read the records as they come. Otherwise they replace the old file at the end or
    on Ctrl-C, and after another error only if there is no old file to lose.
    """
    file: BinaryIO | None = None
    failed = False

    def append(text: str) -> None:
        nonlocal file, failed
        data, done = text.encode(), 0
        with writing(path):
            if not file:
                remove_stale_partials(path)
                file = stack.enter_context(FileIO(path, "w") if in_place else atomic_writer(path))
            try:
                while done < len(data):
                    done += file.write(data[done:])
            except OSError:
                failed = True
                with suppress(OSError):  # A full disk takes the start of a record.
                    file.truncate(file.tell() - done)
                raise

    with ExitStack() as stack:
        try:
            yield append
        except BaseException as error:
            if not failed and (isinstance(error, KeyboardInterrupt | BrokenPipeError) or not path.is_file()):
                stack.close()
            raise


def new_partial(path: Path, suffix: str = "") -> Path:
    """Return a hidden name beside a file, under which its next version can be written."""
    target = Path(os.path.realpath(path))
    return target.with_name(f"{_partial_start(target)}{secrets.token_hex(4)}.partial{suffix}")


def remove_stale_partials(path: Path) -> None:
    """Remove what killed commands left of this one file. It lists the folder, so it suits large outputs."""
    target = Path(os.path.realpath(path))
    for partial in target.parent.glob(f"{glob.escape(_partial_start(target))}????????.partial*"):
        with suppress(OSError):
            partial.unlink()


def remove_partials(folder: Path, *starts: str) -> None:
    """Remove the partial files that a kill left, for names with these starts. None may be in use."""
    name = re.compile(rf"({'|'.join(re.escape(_start(each)) for each in starts)}).*\.[0-9a-f]{{12}}\.partial")
    with suppress(OSError):
        for path in folder.iterdir():
            if name.fullmatch(path.name):
                path.unlink()


def sync_folder(folder: Path) -> None:
    """Make a folder's renames outlast a power cut. Windows and some file systems cannot."""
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


def _partial_start(target: Path) -> str:
    """The checksum tells apart long names that start alike."""
    return f"{_start(target.name)}.{zlib.crc32(os.fsencode(target.name)) >> 16:04x}"


def _start(name: str) -> str:
    return f".{name.lstrip('.')[:_KEPT_OF_NAME]}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report an OSError in the block as a failure to write this file."""
    try:
        yield
    except OSError as error:
        cause = "it is a folder" if os.path.isdir(path) else error.strerror or error  # noqa: PTH112
        raise FileError(path, f"cannot be written: {cause}.") from None
