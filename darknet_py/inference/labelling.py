"""Where detections are saved as labels, and which labels must not be lost."""

import os
from pathlib import Path

from darknet_py.errors import FileError
from darknet_py.formats.labels import label_paths
from darknet_py.formats.lists import Locator, existing_file


class LabelTargets:
    """Picks the label file for each image's detections."""

    def __init__(self, overwrite: bool = False) -> None:
        self._overwrite = overwrite
        self._owners: dict[str, Path] = {}
        self._locator = Locator()

    def claim(self, image: Path) -> Path:
        """``reserve``, for a file that is about to be written."""
        taken = len(self._owners)
        path = self.reserve(image)
        if len(self._owners) > taken and path.exists() and not self._overwrite:
            self._owners.popitem()
            raise FileError(path, "these labels already exist. Add --overwrite to replace them.")
        return path

    def reserve(self, image: Path) -> Path:
        """The file that training reads for this image, which no other image may share."""
        path = self._place(image)
        owner = self._owners.setdefault(os.path.normcase(path.resolve()), image)
        if not owner.samefile(image):
            raise FileError(path, f"this would hold the labels of both {owner} and {image}. Rename one.")
        return path

    def _place(self, image: Path) -> Path:
        places = label_paths(image) + label_paths(image.absolute())
        found = (exists(place) for exists in (existing_file, self._locator.ignoring_case) for place in places)
        if existing := next(filter(None, found), None):
            return existing
        # A dataset that keeps its labels in a folder of their own gets the new ones there.
        beside = image.with_suffix(".txt").absolute()
        apart = (place for place in places if place.absolute() != beside and place.parent.is_dir())
        return next(apart, places[0])
