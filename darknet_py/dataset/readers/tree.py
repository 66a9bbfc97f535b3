"""The files of a dataset, and how a path written on another machine is found among them."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import SUFFIXES, UNREAD_FORMATS, check_image
from darknet_py.dataset.readers.namesakes import Namesakes, Renamed
from darknet_py.dataset.readers.naming import first_split, folded
from darknet_py.errors import FileError
from darknet_py.formats.lists import CVAT_PREFIX, typed_path
from darknet_py.formats.project import DATA, OLD_RECORD, RECORD

DARKMARK_CACHE = "darkmark_image_cache"  # Resized and tiled copies of the images beside it.
_LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", DARKMARK_CACHE}
_DEEPEST_END = 64
_MOST_NAMES = 64
_A_SUFFIX = re.compile(
    f"({'|'.join(map(re.escape, [*SUFFIXES, *UNREAD_FORMATS, '.xml', '.json', '.txt']))})$", re.IGNORECASE
)
_MOVED = "Paths that lead nowhere as written, each matched by its end to a file of the dataset"


def is_project(names: Collection[str]) -> bool:
    """Whether a folder with files of these names is a project."""
    return OLD_RECORD in names or (RECORD in names and DATA in names)


def is_litter(parts: Sequence[str]) -> bool:
    """Whether a file is one that systems and programs leave about."""
    *folders, name = parts
    return name.startswith("._") or any(map(_is_litter_folder, folders))


def _is_litter_folder(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


class Tree:
    """Everything under ``root``, sorted. A ``sealed`` tree is a zip's: no path may lead out of it."""

    def __init__(
        self,
        root: Path,
        sealed: bool,
        findings: Findings,
        typed: Path | None = None,
        size_of: Callable[[Path], tuple[int, int]] = check_image,
    ) -> None:
        self.root, self.sealed, self.findings, self.size_of = root, sealed, findings, size_of
        self.typed = typed or root  # The root, as the user knows it.
        self.bad_images: list[FileError] = []  # Those that are named but are not there, or cannot be read.
        self.left_out: dict[Path, str] = {}  # Images that have no sample, each with the warning to give.
        self.orphans: list[Path] = []  # Label files with boxes, for which no image was found.
        self.wanted: set[Path] | None = None  # The only images to make samples of, if not all.
        # Gives a folder that lasts as long as the dataset is open, for images that lie inside label files.
        self.spare_folder: Callable[[], Path] | None = None
        self.lists_read: set[Path] = set()  # Lists of images that have given their splits.
        self.lenders: list[Tree] = []  # Those whose images it has borrowed.
        self.class_names: list[str] | None = None  # Its own class list's, once a reader has needed them.
        self._index(self._walk())

    def _index(self, files: Iterable[Path]) -> None:
        self.files = sorted(set(files), key=lambda path: path.parts)
        self.images = self.ending(*SUFFIXES)
        self.stems, self._renamed = Namesakes(self.images), cache(lambda: Renamed(self.images))
        # Photos in formats such as HEIC, unless they are here in a format that is read too.
        self.unread = [path for path in self.ending(*UNREAD_FORMATS) if path.stem not in self.stems]
        self._renamed_unread = Renamed(self.unread)
        self._known = {*self.files, self.root}
        for folder in {path.parent for path in self.files}:
            self._known.update([folder, *folder.parents[: len(self.inside(folder))]])
        # The files and folders by each end of their paths, name first.
        self._ends: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in sorted(self._known - {self.root}, key=lambda path: path.parts):
            backwards = tuple(map(folded, reversed(path.parts)))
            for count in range(1, min(len(self.inside(path)) + 2, len(backwards)) + 1):
                self._ends[backwards[:count]].append(path)
        self._matches: dict[str, tuple[list[Path], Namesakes]] = {}

    def borrow(self, lenders: list["Tree"], everything: bool) -> None:
        """Take the images of other trees in place of its own, and perhaps their other files too."""
        self.lenders = lenders
        borrowed = [path for tree in lenders for path in (tree.files if everything else tree.images)]
        self._index([*set(self.files).difference(self.images), *borrowed])

    def inside(self, path: Path) -> tuple[str, ...]:
        """Return the names in a path that come after the root, or after the root of the tree that lent it."""
        roots = (tree.root.parts for tree in (*self.lenders, self))
        return path.parts[next((len(root) for root in roots if path.parts[: len(root)] == root), 0) :]

    def on_trial(self, wanted: set[Path] | None = None) -> "Tree":
        """Return a view of the same files, in which what a reader finds wrong is kept apart."""
        trial = copy(self)
        trial.findings, trial.bad_images, trial.left_out, trial.wanted = Findings(), [], {}, wanted
        trial.orphans = []
        return trial

    def ending(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def extracted(self, label_file: Path, image: bytes) -> Path:
        """Write the image that a label file holds outside the dataset, and return its path."""
        path = label_file.with_suffix(".png" if image.startswith(b"\x89PNG") else ".jpg")
        if not self.spare_folder:
            raise FileError(label_file, f"its image is only inside it. Save that as {path.name}.")
        path = self.spare_folder() / path.relative_to(self.root)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image)
        return path

    def named(self, name: str) -> list[Path]:
        """Return the files and folders of that name, in any case."""
        return self._ends.get((folded(name),), [])

    def at(self, path: Path) -> Path | None:
        """Return the tree's own spelling of a path, if it has that file or folder."""
        if (path := Path(os.path.normpath(path))) in self._known:
            return path
        inside = path.parts[max(len(self.root.parts) - 1, 0) :]
        endings = self._ends.get(tuple(map(folded, reversed(inside))), [])
        alike = [each for each in endings if folded(str(each)) == folded(str(path))]
        return alike[0] if len(alike) == 1 else None

    def images_in(self, folder: Path) -> list[Path]:
        if folder == self.root:
            return self.images
        if folder not in self._known:
            return Tree(folder, False, self.findings).images
        first = bisect_left(self.images, folder.parts, key=lambda image: image.parts)
        later = (self.images[index] for index in range(first, len(self.images)))
        return list(takewhile(lambda image: image.is_relative_to(folder), later))

    def find(self, text: str, folders: Sequence[Path], outside: bool = True) -> Path | None:
        """Find the file or folder that ``text`` means, starting from one of ``folders``.

        What the dataset holds comes first: Roboflow's ../train must not reach the dataset next door.
        """
        path = typed_path(text)
        plain = Path(*(part for part in path.parts if part != ".."))
        forms = [path, plain, *([Path(*path.parts[1:])] if path.parts[:1] == (CVAT_PREFIX,) else [])]
        for form in dict.fromkeys(forms):
            for folder in folders:
                if found := self.at(folder / form):
                    return found
        if outside and not self.sealed:
            for folder in *folders, *self.root.parents[:2]:
                with suppress(OSError, ValueError):
                    if (found := Path(os.path.normpath(folder / path))).exists():
                        self.findings.warn("Paths that lead out of the dataset's folder, followed", found)
                        return found
        matches = self.by_end(text)
        if not matches and path.suffix.lower() in SUFFIXES:
            matches = self.images_called(text)
        if len(matches) != 1:
            return None
        if not self.lenders:
            self.findings.warn(_MOVED, text)
        return matches[0]

    def images_called(self, text: str, near: Path | None = None) -> list[Path]:
        """Return the images that a name may mean, though it has another suffix or an exporter changed it."""

        def images(name: str) -> list[Path]:
            return [
                path for path in self.by_end(name, near) if path.suffix.lower() in SUFFIXES and path.is_file()
            ]

        if found := images(text) or images(text := unquote(text)):
            return found
        folder, _, name = text.strip("\"'").replace("\\", "/").rpartition("/")
        stem = _A_SUFFIX.sub("", name)
        alike = self.stems.near(stem, near or self.root) or self._renamed().matching(stem)
        names = dict.fromkeys(path.name for path in alike[:_MOST_NAMES])
        return [image for each in names for image in images(f"{folder}/{each}")]

    def unread_called(self, text: str) -> Path | None:
        """Return the photo in a format such as HEIC that an image's name or a label file's may mean."""
        matches = self._renamed_unread.matching(_A_SUFFIX.sub("", typed_path(text).name))
        return next(iter(matches), None)

    def by_end(self, text: str, near: Path | None = None) -> list[Path]:
        """Return the paths that share most of this one's end. Of very many, give a few that are ``near``."""
        if text not in self._matches:
            self._matches[text] = (matches := self._by_end(text)), Namesakes(matches)
        matches, index = self._matches[text]
        return index.near(matches[0].stem, near) if near and matches else matches

    def _by_end(self, text: str) -> list[Path]:
        """Match a path by its end, but never take valid/a.jpg for a missing train/a.jpg."""
        backwards = tuple(re.split(r"[\\/]+", folded(text).strip("\"'").rstrip("\\/"))[::-1])[:_DEEPEST_END]
        split = first_split(backwards[:3])

        def fits(path: Path) -> bool:
            return not split or bool(self.lenders) or first_split(self.inside(path)[::-1]) in (split, None)

        for count in range(len(backwards), 0, -1):
            if matches := list(filter(fits, self._ends.get(backwards[:count], []))):
                return matches
            if count > 1 and any(map(self._holds_images, self._ends.get(backwards[1:count], []))):
                return []  # The folder is there, and lacks the file.
        return []

    def _holds_images(self, folder: Path) -> bool:
        first = bisect_left(self.images, folder.parts, key=lambda image: image.parts)
        return first < len(self.images) and self.images[first].is_relative_to(folder)

    def _walk(self) -> Iterator[Path]:
        """List the files. Links are followed, since images/ is often one, but not in a loop."""
        waiting: list[tuple[Path, tuple[Path, ...]]] = [(self.root, ())]
        while waiting:
            folder, way = waiting.pop()
            real = folder.resolve()
            if any(earlier.is_relative_to(real) for earlier in way):
                continue
            try:
                with os.scandir(folder) as listing:
                    entries = list(listing)
            except OSError as error:
                self.findings.warn("Folders that cannot be read, left out", f"{folder} ({error.strerror})")
                continue
            if way and is_project({entry.name for entry in entries}):
                continue
            for entry in entries:
                path = folder / entry.name
                if os.path.isdir(entry):  # noqa: PTH112  (the others raise at a loop of links)
                    if not _is_litter_folder(entry.name):
                        waiting.append((path, (*way, real)))
                elif not os.path.isfile(entry):  # noqa: PTH113
                    self.findings.warn("Broken links and special files, left out", path)
                elif not is_litter([entry.name]):
                    yield path
