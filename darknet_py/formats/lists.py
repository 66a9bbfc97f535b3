"""Lists of images, and how a path that one file gives for another is found."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from darknet_py.formats.text import read_lines

CVAT_PREFIX = "data"


class Found(NamedTuple):
    path: Path
    without_prefix: bool  # It exists only without the data/ that CVAT puts in front.


class Listed(NamedTuple):
    line: int
    text: str
    found: Found | None


def as_path(text: str) -> Path:
    """A path as people type it: perhaps quoted, with backslashes, or starting with ``~``."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1]
    # Unlike pathlib's, this one leaves a name such as ~draft.jpg alone.
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111


class Locator:
    """Finds files from the current folder first, as Darknet does, and then from ``folders``."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        self._folders = list(dict.fromkeys([Path(), *folders]))
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, text: str) -> Found | None:
        path = as_path(text)
        for exists in existing_file, self.ignoring_case:
            for candidate, without_prefix in self._candidates(path):
                if found := exists(candidate):
                    return Found(found, without_prefix)
        return None

    def ignoring_case(self, path: Path) -> Path | None:
        """The one file that differs from ``path`` in letter case at most, as Windows would find it."""
        found = Path(path.anchor)
        for part in path.parts[bool(path.anchor) :]:
            names = [part] if part == ".." else self._listing(found).get(part.lower(), [])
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
            names = self._listings[folder] = defaultdict(list)
            with suppress(OSError):
                for entry in folder.iterdir():
                    names[entry.name.lower()].append(entry.name)
        return self._listings[folder]


def existing_file(path: Path) -> Path | None:
    with suppress(OSError):  # Such as a line too long to be a file's name.
        if path.is_file():
            return path
    return None


def read_list(path: Path, folders: Sequence[Path] = ()) -> list[Listed]:
    """Each line with the file that it names, sought from here, the list's folder, then ``folders``."""
    locator = Locator([path.parent, *folders])
    return [Listed(number, text, locator.find(text)) for number, text in read_lines(path)]
