"""The folder of a report. It notes a digest of each file, to tell its own from the user's next time."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from darknet_py.errors import FileError
from darknet_py.formats.text import read_bytes
from darknet_py.inference.sources import make_folder
from darknet_py.system.atomic import write_bytes

_PICTURE_FOLDERS = WORST, WORST_BY_CLASS = "worst", "worst_by_class"
_DIGESTS = ".darknet-py-report"
_PICTURE = re.compile(r"\d\d+_.*\.jpg", re.DOTALL)


class ReportFolder:
    """A folder whose earlier report may be replaced, and nothing else."""

    def __init__(self, path: Path, names: Iterable[str], pictures: Sequence[str] = _PICTURE_FOLDERS) -> None:
        """Makes the folder, and refuses it if files of these names cannot go there."""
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
        """By their paths inside the folder. The earlier report's other pictures are removed."""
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
