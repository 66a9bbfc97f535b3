"""Reads and saves label files, and never writes over a version that the page has not seen."""

import threading
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darknet_py.errors import DarknetError, FileError
from darknet_py.formats import unchecked
from darknet_py.formats.limits import LARGEST_TEXT_FILE
from darknet_py.formats.project import LABEL_STATE
from darknet_py.formats.record import digest_of
from darknet_py.formats.text import read_bytes, read_text, too_large
from darknet_py.project.editor.collection import Collection
from darknet_py.project.editor.rows import EditedBox, Rows
from darknet_py.system.atomic import make_folder, sync_folder, write_bytes, writing


class Conflict(DarknetError):
    """A label file is no longer the version that the page last saw."""

    def __init__(self, version: str) -> None:
        super().__init__("The labels were changed on disk or in another tab.")
        self.version = version


class Saved(NamedTuple):
    """What is on disk for one image."""

    content: bytes | None  # None if it has no label file.
    unchecked_from: int  # The first line that a model wrote and nobody has checked, or 0.


class Known(NamedTuple):
    """An image's labels, as they were when they were last read or saved."""

    boxes: np.ndarray
    has_file: bool
    checked: bool


def version_of(content: bytes | None) -> str:
    return "" if content is None else digest_of(content)


class Store:
    """The labels of a collection. Any thread may use it."""

    def __init__(self, collection: Collection) -> None:
        self.collection, self.lock = collection, threading.RLock()
        self.known: dict[int, Known] = {}
        self.box_counts = np.zeros(0, int)  # By class id.
        self.checked = self.without_file = 0
        self.written: dict[Path, str] = {}  # The version that this run last gave to each file.
        self.copies = collection.folder / LABEL_STATE / "copies" / f"{datetime.now():%Y-%m-%d-%H%M%S}"
        self._ledgers: dict[Path, tuple[object, dict[str, dict[str, int]]]] = {}

    def read(self, index: int) -> tuple[Saved, Rows]:
        with self.lock:
            path = self.collection.label_file(index)
            content = self._content(path)
            saved = Saved(content, 0 if content is None else self._unchecked_from(path, content))
            rows = Rows(path, content or b"")
            self._note(index, saved, rows)
            return saved, rows

    def save(self, index: int, version: str, source: Saved, boxes: Sequence[EditedBox], copy: bool) -> str:
        """Replace ``version`` of a label file by ``source`` with these boxes, and return the new version.

        The page sends the bytes that it started from each time, so that undoing a change restores them.
        With ``copy``, the old version is kept even if this run wrote it, as it did for another tab.
        """
        with self.lock:
            path = self.collection.label_file(index)
            new = None if source.content is None else Rows(path, source.content).edited(boxes)
            old = self._content(path)
            if version_of(old) != version and old != new:
                raise Conflict(version_of(old))
            if new is not None and source.unchecked_from:
                self._mark(path, new, source.unchecked_from)
            if new != old:
                if old is not None and (copy or self.written.get(path) != version_of(old)):
                    self._keep_copy(path, old)
                self._replace(path, new)
            if new is not None and not source.unchecked_from:
                self._mark(path, new, 0)
            self.read(index)
            return version_of(new)

    def _content(self, path: Path) -> bytes | None:
        if path.is_symlink() and not path.resolve().is_relative_to(self.collection.root.resolve()):
            raise FileError(path, "this link leads out of the dataset. Put a copy of its file in its place.")
        if not path.is_file():
            return None
        if path.stat().st_size > LARGEST_TEXT_FILE:
            raise too_large(path, LARGEST_TEXT_FILE)
        if not (content := read_bytes(path)).isascii() or b"\0" in content:
            read_text(path)  # It refuses what is not text, whose bytes an edit could not keep.
        return content

    def _replace(self, path: Path, new: bytes | None) -> None:
        if new is None:
            with writing(path):
                path.unlink()
        else:
            make_folder(path.parent)
            write_bytes(path, new)
        sync_folder(path.parent)
        self.written[path] = version_of(new)

    def _keep_copy(self, path: Path, content: bytes) -> None:
        root = self.collection.root
        first = self.copies / (path.relative_to(root) if path.is_relative_to(root) else path.name)
        places = (first.with_name(f"{first.name}.{n}") if n > 1 else first for n in count(1))
        copy = next(place for place in places if not place.exists() or read_bytes(place) == content)
        make_folder(copy.parent)
        write_bytes(copy, content)

    def _note(self, index: int, saved: Saved, rows: Rows) -> None:
        has_file = saved.content is not None
        new = Known(rows.labels.boxes, has_file, has_file and not saved.unchecked_from)
        for sign, known in (-1, self.known.get(index)), (1, new):
            if known:
                counts = np.bincount(known.boxes[:, 0].astype(int), minlength=len(self.box_counts))
                counts *= sign
                counts[: len(self.box_counts)] += self.box_counts
                self.box_counts = counts
                self.checked += sign * known.checked
                self.without_file += sign * (not known.has_file)
        self.known[index] = new

    def _unchecked_from(self, path: Path, content: bytes) -> int:
        return unchecked.first_line_in(self._ledger(path.parent).get(path.name, {}), content) or 0

    def _mark(self, path: Path, content: bytes, first_line: int) -> None:
        if self._unchecked_from(path, content) != first_line:
            files = self._ledger(path.parent)
            files.setdefault(path.name, {}).update(unchecked.mark_unchecked(path, content, first_line))
            self._ledgers[path.parent] = _stamp(path.with_name(unchecked.LEDGER)), files

    def _ledger(self, folder: Path) -> dict[str, dict[str, int]]:
        """Return a folder's ledger, which is read again only if another program has added to it."""
        stamp = _stamp(folder / unchecked.LEDGER)
        if folder not in self._ledgers or self._ledgers[folder][0] != stamp:
            self._ledgers[folder] = stamp, unchecked.read_ledger(folder)
        return self._ledgers[folder][1]


def _stamp(path: Path) -> tuple[int, int] | None:
    return ((status := path.stat()).st_mtime_ns, status.st_size) if path.is_file() else None
