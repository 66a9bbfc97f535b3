"""A .data file. Values stay text until they are asked for, so a key that a command ignores cannot stop it."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from darknet_py.errors import FileError, raise_all, suggestion
from darknet_py.formats.cfg import Assignment
from darknet_py.formats.lists import CVAT_PREFIX, Found, Locator, typed_path
from darknet_py.formats.text import read_lines

log = logging.getLogger(__name__)

_KEYS = frozenset(
    {"classes", "train", "valid", "names", "backup", "saveweights", "savelast"}
    | {"eval", "results", "map", "difficult", "labels", "top", "test"}
)


@dataclass(frozen=True)
class DataFile:
    """The keys and values of a .data file."""

    path: Path
    entries: dict[str, Assignment]
    as_darknet: bool = False  # Its files are found and read as Darknet would, for ``detector``.
    _shortened: list[str] = field(default_factory=list)  # The key that drew the warning about data/.

    def has(self, key: str) -> bool:
        return key in self.entries

    def error(self, key: str, problem: str) -> FileError:
        """Make an error about a key. ``problem`` continues a sentence that starts with the key and value."""
        return FileError(self.path, f"{key} = {self._value(key)} {problem}", self.entries[key].line)

    def integer(self, key: str, default: int) -> int:
        if not self.has(key):
            return default
        if not (digits := re.fullmatch(r"\+?0*([1-9][0-9]{0,8})(\.0*)?", self._value(key))):
            raise self.error(key, "must be a whole number above 0, in plain digits.")
        return int(digits[1])

    def path_of(self, key: str) -> Path:
        """Find the existing file that ``key`` names."""
        if not self.has(key):
            raise FileError(self.path, f"needs a line {key} = PATH.")
        found = self._find(key)
        if found is None:
            raise self.error(key, "is not a file in the current folder or beside this one. Correct the path.")
        if found.without_prefix and not self._shortened:
            done = f"The {CVAT_PREFIX}/ is dropped from this path and any like it: {found.path} is used."
            log.warning("%s", self.error(key, f"is not there. {done}"))
            self._shortened.append(key)
        return found.path

    def folder_of(self, key: str, default: str) -> Path:
        """Return a folder to write to. A new one goes where the training list's path starts from."""
        folder = typed_path(self._value(key) or default) if self.has(key) else Path(default)
        train = self._find("train") if self.has("train") else None
        # A folder of that name here belongs to some other project if this one's list is not here.
        if train is None or train.path == typed_path(self._value("train")):
            beside = self.path.parent / folder
            with suppress(OSError):  # Whoever writes there will say what is wrong.
                if not folder.exists() and beside.is_dir():
                    return beside
            return folder
        return self.path.parent / folder

    def _value(self, key: str) -> str:
        return self.entries[key].value.partition("#")[0].strip()

    def _find(self, key: str) -> Found | None:
        # A # starts a comment, unless it is part of the name of a file that exists.
        locator = Locator([self.path.parent], self.as_darknet)
        return locator.find(self.entries[key].value) or locator.find(self._value(key))


def read_data(path: str | Path, as_darknet: bool = False) -> DataFile:
    path = Path(path)
    entries: dict[str, Assignment] = {}
    problems = []
    for number, text in read_lines(path):
        if text.startswith(("#", ";")):
            continue
        key, equals, value = (part.strip() for part in text.partition("="))
        key = key.lower()
        if not equals or not key:
            problem = f"a .data file holds lines such as train = train.txt, but this is {text[:40]!r}."
            if not entries:
                raise FileError(path, f"{problem} Is this the right file?", number)
            problems.append(FileError(path, problem, number))
        elif key not in _KEYS:
            message = "%s:%d: %s is not a key of a .data file, so it has no effect.%s"
            log.warning(message, path, number, key, suggestion(key, _KEYS))
        elif not value or value.startswith("#"):
            log.warning("%s:%d: %s has no value, so the line is ignored.", path, number, key)
        elif (first := entries.setdefault(key, Assignment(value, number))).value != value:
            message = "%s:%d: %s is set twice. As in Darknet, line %d wins, with %s."
            log.warning(message, path, number, key, first.line, first.value)
    raise_all(problems[:20])
    return DataFile(path, entries, as_darknet)
