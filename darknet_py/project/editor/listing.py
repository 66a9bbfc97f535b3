"""Lists a folder's images, and reads just enough of a large dataset to learn how it is laid out."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.images import SUFFIXES
from darknet_py.dataset.readers.tree import Tree, is_litter, is_project
from darknet_py.dataset.surroundings import dataset_around

_READ_IN_FULL = 2000  # Files.
_SAMPLED = 50  # Images of each folder, with labels and without.
_OTHER_TEXTS = 8  # A dataset may have this many class lists, lists of images and notes.


def files_under(root: Path) -> dict[str, list[str]]:
    """Return the names of the files in each folder, by ``Tree``'s rules but without a Path for each."""
    found, visited = {}, set[Path]()
    for folder, folders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if visited and (real in visited or root.resolve().is_relative_to(real) or is_project(names)):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_litter([name, ""]))
        found[folder] = [name for name in names if not name.startswith("._")]
    return found


def images_under(root: Path) -> list[str]:
    """Return the images' paths from ``root``, in their natural order."""
    images = []
    for folder, names in files_under(root).items():
        start = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        images += [start + name for name in names if _split(name)[1] in SUFFIXES]
    return sorted(images, key=natural_order)


def natural_order(name: str) -> str:
    """Return a key by which frame9 comes before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def layout_of(folder: Path) -> Dataset:
    """Return the dataset around a folder. A large one has only some of its samples."""
    return dataset_around(folder, {}, whole=_Sampled)


class _Sampled(Tree):
    """A tree without most of the images that are plainly paired with a text file, or have none."""

    def _walk(self) -> Iterator[Path]:
        folders = files_under(self.root)
        if sum(map(len, folders.values())) > _READ_IN_FULL:
            spare = _spare_stems(folders)
            folders = {key: [n for n in names if _split(n)[0] not in spare] for key, names in folders.items()}
        for folder, names in folders.items():
            yield from filter(Path.is_file, map(partial(Path, folder), names))


def _spare_stems(folders: dict[str, list[str]]) -> set[str]:
    parts = [sorted(map(_split, names)) for names in folders.values()]
    images = [[stem for stem, suffix in each if suffix in SUFFIXES] for each in parts]
    texts = {stem for each in parts for stem, suffix in each if suffix == ".txt"}
    every, needed = {stem for each in images for stem in each}, set()
    # Label files that an exporter has renamed are paired only by a reader that sees their images.
    renamed = len(texts - every) > _OTHER_TEXTS
    for stems in images:
        needed.update([stem for stem in stems if stem in texts][:_SAMPLED])
        needed.update([stem for stem in stems if stem not in texts][: None if renamed else _SAMPLED])
    return every - needed


def _split(name: str) -> tuple[str, str]:
    stem, dot, suffix = name.rpartition(".")
    return stem, (dot + suffix).lower()
