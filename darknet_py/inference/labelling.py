"""Where detections are saved as labels, and which labels must not be lost."""

import os
from contextlib import suppress
from pathlib import Path

from darknet_py.dataset.images import SUFFIXES
from darknet_py.errors import FileError
from darknet_py.formats.labels import label_paths
from darknet_py.formats.lists import Locator, existing_file
from darknet_py.formats.text import read_bytes
from darknet_py.system.atomic import keep_copy, make_folder, write_text


class LabelTargets:
    """Picks the label file for each image's detections."""

    def __init__(self, overwrite: bool = False) -> None:
        self._overwrite = overwrite
        self._owners: dict[str, Path] = {}
        self._locator = Locator()
        self._nearby: dict[tuple[Path, str], dict[str, Path]] = {}

    def claim(self, image: Path) -> Path:
        """``reserve``, for a file that is about to be written."""
        taken = len(self._owners)
        path = self.reserve(image)
        if len(self._owners) > taken and not self._overwrite and (existing := self.existing(image)):
            self._owners.popitem()
            raise FileError(existing, "these labels already exist. Add --overwrite to replace them.")
        return path

    def reserve(self, image: Path) -> Path:
        """The file that training reads for this image, which no other image may share."""
        path = self._place(image)
        owner = self._owners.setdefault(os.path.normcase(path.resolve()), image)
        if not owner.samefile(image):
            raise FileError(path, f"this would hold the labels of both {owner} and {image}. Rename one.")
        return path

    def existing(self, image: Path) -> Path | None:
        """The image's labels, if it has any: where training reads them, or where ``init`` would find them."""
        folder = image.absolute().parent
        beside = self._place(image), image.with_suffix(".xml"), image.with_name(f"{image.name}.txt")
        nearby = (folder, ""), (folder.parent, ""), (folder.parent.parent, folder.name)
        found = (self._labels_under(*place, folder).get(image.stem.casefold()) for place in nearby)
        return next(filter(None, map(existing_file, beside)), None) or next(filter(None, found), None)

    def _labels_under(self, parent: Path, inner: str, images: Path) -> dict[str, Path]:
        """By stem, the label files in each ``parent/*/inner`` that has no images of its own."""
        if (parent, inner) not in self._nearby:
            found = self._nearby[parent, inner] = {}
            for folder in (child / inner for child in _listed(parent)):
                files, partner = _listed(folder), parent / "images" / inner
                taken = folder == parent / "labels" / inner and partner != images and partner.is_dir()
                if not (taken or any(path.suffix.lower() in SUFFIXES for path in files)):
                    found |= {path.stem.casefold(): path for path in files if path.suffix in (".txt", ".xml")}
        return self._nearby[parent, inner]

    def _place(self, image: Path) -> Path:
        places = label_paths(image) + label_paths(image.absolute())
        found = (exists(place) for exists in (existing_file, self._locator.ignoring_case) for place in places)
        if existing := next(filter(None, found), None):
            return existing
        # A dataset that keeps its labels in a folder of their own gets the new ones there.
        beside = image.with_suffix(".txt").absolute()
        apart = (place for place in places if place.absolute() != beside and place.parent.is_dir())
        return next(apart, places[0])


def write_labels(path: Path, text: str) -> None:
    """Labels that it replaces are kept beside it, as ``NAME.txt.earlier-N``."""
    make_folder(path.parent)
    if path.is_file() and read_bytes(path) != text.encode():
        keep_copy(path)
    write_text(path, text)


def _listed(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []
