"""Unpacks a zip that nobody has vouched for."""

import os
import re
import shutil
import stat
import zipfile
from contextlib import suppress
from pathlib import Path

from darknet_py.dataset.readers.tree import is_litter
from darknet_py.errors import FileError
from darknet_py.formats.limits import (
    DEEPEST_FOLDER,
    LARGEST_ZIP_RATIO,
    MOST_ZIP_MEMBERS,
    UNPACKED_AT_ANY_RATIO,
)
from darknet_py.formats.text import unreadable
from darknet_py.system.progress import report

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
# zipfile expands the other methods with no bound on memory.
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
_DAMAGED = "this zip is cut short or damaged. Copy or download it again."
_BY_HAND = "If you trust it, unpack it yourself and give the folder."


def is_zip(path: Path) -> bool:
    """Whether a file is a zip, by its name or by its first bytes."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return path.suffix.lower() == ".zip" or file.read(4) == b"PK\3\4"
    return path.suffix.lower() == ".zip"


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip into an empty folder. Every member is checked before the first is written."""
    try:
        file = archive.open("rb")
    except OSError as error:
        raise unreadable(archive, error) from None
    with file:
        try:
            with zipfile.ZipFile(file) as opened:
                members = _members(archive, opened.infolist())
                _check_size(archive, [info for info, _ in members], folder)
                for done, (info, name) in enumerate(members, 1):
                    _extract(archive, opened, info, folder / name)
                    report("Unpacking", done, len(members))
        except (FileError, MemoryError):
            raise
        except Exception:  # zipfile and zlib fail on a damaged file with errors of every kind.
            raise FileError(archive, _DAMAGED) from None


def _members(archive: Path, infos: list[zipfile.ZipInfo]) -> list[tuple[zipfile.ZipInfo, Path]]:
    if len(infos) > MOST_ZIP_MEMBERS:
        raise FileError(archive, f"it has more than the limit of {MOST_ZIP_MEMBERS:,} files. {_BY_HAND}")
    members = []
    for info in infos:
        name = info.filename.replace("\\", "/")
        if not info.flag_bits & _UTF8_NAME:
            with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
                name = name.encode("cp437").decode()
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if not parts:
            continue
        if fault := _fault(info, name, parts):
            raise FileError(archive, f"its member {name[:200]!r} {fault}. {_BY_HAND}")
        if not name.endswith("/") and not is_litter(parts):
            members.append((info, Path(*parts)))
    return members


def _fault(info: zipfile.ZipInfo, name: str, parts: list[str]) -> str | None:
    # Windows drops the spaces that end a name, and starts again at any part that names a drive.
    climbs = any(re.fullmatch(r"\.\.[. ]*", part) or Path(part).drive for part in parts)
    if climbs or re.match(r"/|[A-Za-z]:/", name):
        return "would be unpacked outside its folder"
    if stat.S_ISLNK(info.external_attr >> 16):
        return "is a symbolic link, which could lead anywhere"
    if info.flag_bits & _ENCRYPTED:
        return "is encrypted"
    if info.compress_type not in _METHODS:
        return "is compressed by a method other than Deflate"
    if len(parts) > DEEPEST_FOLDER:
        return f"lies past the limit of {DEEPEST_FOLDER} folders deep"
    return None


def _check_size(archive: Path, infos: list[zipfile.ZipInfo], folder: Path) -> None:
    """Refuse a zip whose members declare too much. zipfile unpacks no more than a member declares."""
    size, free = sum(info.file_size for info in infos), shutil.disk_usage(folder).free
    unpacks = f"it unpacks to {size / 2**20:,.0f} MiB"
    if size > max(UNPACKED_AT_ANY_RATIO, LARGEST_ZIP_RATIO * archive.stat().st_size):
        raise FileError(
            archive, f"{unpacks}, past the limit of {LARGEST_ZIP_RATIO} times its size. {_BY_HAND}"
        )
    if size > free:
        raise FileError(archive, f"{unpacks}, and {free / 2**20:,.0f} MiB is free in --out. Make room.")


def _extract(archive: Path, opened: zipfile.ZipFile, info: zipfile.ZipInfo, target: Path) -> None:
    with opened.open(info) as member:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                shutil.copyfileobj(member, file)
        except OSError as error:
            clash = isinstance(error, FileExistsError | NotADirectoryError) or os.path.isdir(target)  # noqa: PTH112
            cause = "another member has its name" if clash else error.strerror
            problem = f"its member {info.filename[:200]!r} cannot be unpacked: {cause}."
            raise FileError(archive, f"{problem} {_BY_HAND}") from None
