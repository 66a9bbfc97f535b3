"""Lists of images, and how a path that one file gives for another is found."""

import filecmp
import os
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_LIST_FILE
from darknet_py.formats.text import Line, read_lines

CVAT_PREFIX = "data"
WITHOUT_PREFIX = f"Images found only without the {CVAT_PREFIX}/ that their paths start with, and used"
_LONGEST_PATH = 4096


class Found(NamedTuple):
    """A file that was found, and how."""

    path: Path
    without_prefix: bool  # It exists only without the data/ that CVAT puts in front.


def typed_path(text: str) -> Path:
    """Read a path as people type it: perhaps quoted, with backslashes, or starting with ``~``."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1]
    if sys.getfilesystemencoding() == "ascii":  # With no locale set, names on disk are still UTF-8.
        text = os.fsdecode(text.encode(errors="surrogateescape"))
    # Unlike pathlib's, this one leaves a name such as ~draft.jpg alone.
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111


class Locator:
    """Finds files from the current folder, and then from ``folders``.

    If both have the file, the two must be the same. With ``as_darknet``, the current folder's is taken.
    """

    def __init__(self, folders: Sequence[Path] = (), as_darknet: bool = False) -> None:
        self._folders = list(dict.fromkeys([Path(), *folders]))
        self._elsewhere = not as_darknet and any(folder.resolve() != Path.cwd() for folder in folders)
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, text: str) -> Found | None:
        if len(text) > _LONGEST_PATH:
            return None
        path = typed_path(text)
        for exists in existing_file, self.ignoring_case:
            for candidate, without_prefix in self._candidates(path):
                if found := exists(candidate):
                    return Found(self._settled(found) if candidate == path else found, without_prefix)
        return None

    def _settled(self, here: Path) -> Path:
        """Of two equal files, the one beside what names it is taken, since its labels are there too."""
        rivals = (existing_file(folder / here) for folder in self._folders[1:] if self._elsewhere)
        if (rival := next(filter(None, rivals), None)) is None or rival.samefile(here):
            return here
        if not filecmp.cmp(here, rival, shallow=False):
            problem = f"this and {here} in the current folder differ, and either could be meant."
            raise FileError(rival, f"{problem} Run the command from the folder of the one that you mean.")
        return rival

    def ignoring_case(self, path: Path) -> Path | None:
        """Find the one file that differs from ``path`` at most in case and in how accents are encoded."""
        found = Path(path.anchor)
        for part in path.parts[bool(path.anchor) :]:
            names = [part] if part == ".." else self._listing(found).get(_folded(part), [])
            if part not in names and len(names) != 1:
                return None
            found /= part if part in names else names[0]
        return existing_file(found)

    def _candidates(self, path: Path) -> Iterator[Found]:
        for folder in self._folders:
            yield Found(folder / path, False)
        if path.is_absolute() or len(path.parts) < 2:
            return
        first, rest = path.parts[0], Path(*path.parts[1:])
        for folder in self._folders[1:]:
            # pets/train.txt saying pets/a.jpg was written to be used from the folder above.
            if folder.resolve().name == first:
                yield Found(folder / rest, False)
        if first == CVAT_PREFIX:
            for folder in reversed(self._folders):
                yield Found(folder / rest, True)

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            names = defaultdict(list)
            with suppress(OSError):
                for entry in folder.iterdir():
                    names[_folded(entry.name)].append(entry.name)
            self._listings[folder] = names
        return self._listings[folder]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def existing_file(path: Path) -> Path | None:
    with suppress(OSError):  # Such as a line too long to be a file's name.
        if path.is_file():
            return path
    return None


class ImageList:
    """A file with an image's path on each line, sought from here, the list's folder, then ``folders``."""

    def __init__(self, path: Path, folders: Sequence[Path] = (), as_darknet: bool = False) -> None:
        self.path, self.lines = path, read_lines(path, LARGEST_LIST_FILE)
        self._locator = Locator([path.parent, *folders], as_darknet)
        if not self.lines:
            raise FileError(path, "this list is empty. Write one image's path on each line.")

    def find(self, line: Line) -> Found:
        if found := self._locator.find(line.text):
            return found
        problem = f"{line.text[:300]} is not a file in the current folder or beside this list."
        raise FileError(self.path, f"{problem} Correct or remove the line.", line.number)
