"""The files of a dataset, and how a path written on another machine is found among them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import SUFFIXES
from darknet_py.formats.lists import CVAT_PREFIX, as_path
from darknet_py.project.importers.naming import first_split, folded, shared_start

RECORD = ".made-by-init"  # Marks a project, and lists the files that were written in it.
DARKMARK_CACHE = "darkmark_image_cache"  # Resized and tiled copies of the images beside it.
_LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", DARKMARK_CACHE}
_MOVED = "Paths that lead nowhere as written, each matched by its end to a file of the dataset"


def is_litter(parts: Sequence[str]) -> bool:
    """Whether a file is one that systems and programs leave about."""
    *folders, name = parts
    return name.startswith("._") or any(map(_is_litter_folder, folders))


def _is_litter_folder(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


class Tree:
    """Everything under ``root``, sorted. A ``sealed`` tree is a zip's: no path may lead out of it."""

    def __init__(self, root: Path, sealed: bool, findings: Findings) -> None:
        self.root, self.sealed, self.findings = root, sealed, findings
        self.files = sorted(self._walk(), key=lambda path: path.parts)
        self.images = self.ending(*SUFFIXES)
        self._known = {*self.files, root, *(above for path in self.files for above in self._above(path))}
        self._named: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(self._known - {root}, key=lambda path: path.parts):
            self._named[folded(path.name)].append(path)

    def ending(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def named(self, name: str) -> list[Path]:
        """The files and folders of that name, in any case."""
        return self._named.get(folded(name), [])

    def at(self, path: Path) -> Path | None:
        """The tree's own spelling of ``path``."""
        if (path := Path(os.path.normpath(path))) in self._known:
            return path
        alike = [each for each in self.named(path.name) if folded(str(each)) == folded(str(path))]
        return alike[0] if len(alike) == 1 else None

    def images_in(self, folder: Path) -> list[Path]:
        if folder not in self._known:
            return Tree(folder, False, self.findings).images
        return [image for image in self.images if image.is_relative_to(folder)]

    def find(self, text: str, folders: Sequence[Path], outside: bool = True) -> Path | None:
        """The file or folder that ``text`` means, starting from one of ``folders``.

        What the dataset holds comes first: Roboflow's ../train must not reach the dataset next door.
        """
        path = as_path(text)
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
        if len(matches := self.by_end(text)) != 1:
            return None
        self.findings.warn(_MOVED, text)
        return matches[0]

    def by_end(self, text: str) -> list[Path]:
        """Those that share the most of the path's end. A missing train/a.jpg is not valid/a.jpg."""
        *above, name = re.split(r"[\\/]+", folded(text).strip("\"'").rstrip("\\/"))

        def agreement(folder: Path) -> int:
            return shared_start(above[::-1], [folded(part) for part in reversed(folder.parts)])

        rivals = [each for each in (self.named(above[-1]) if above else []) if each.is_dir()]
        split = first_split([name, *reversed(above[-2:])])
        scores = {
            path: agreement(path.parent)
            for path in self.named(name)
            if not split or first_split(path.parts[len(self.root.parts) :][::-1]) in (split, None)
        }
        best = max([*scores.values(), *map(agreement, rivals)], default=0)
        return [path for path, score in scores.items() if score == best]

    def _above(self, path: Path) -> Iterable[Path]:
        return path.parents[: len(path.parts) - len(self.root.parts)]

    def _walk(self) -> Iterator[Path]:
        """Links are followed, since images/ is often one, but not back to where they came from."""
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
            if way and any(entry.name == RECORD for entry in entries):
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
