"""Finds the image of each frame, for the formats that give only a frame's number."""

import re
from collections.abc import Collection
from pathlib import Path

from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError


class Frames:
    """The images of one sequence, in order. They are in ``folder``, or in the only folder near it."""

    def __init__(self, tree: Tree, path: Path, folder: Path, fix: str) -> None:
        self._path, self._fix = path, fix
        images = tree.images if tree.lenders else []
        for above in folder, *folder.parents:
            if not images and (known := tree.at(above)):
                images = tree.images_in(known)
        folders = sorted({image.parent for image in images})
        if len(folders) != 1:
            cause = f"could be in {folders[0]} or {folders[1]}" if folders else "are not here as images"
            raise FileError(path, f"the frames that this file labels {cause}. {fix}")
        self.images = sorted(images, key=natural_order)

    def numbered(
        self, labelled: Collection[int], declared: range, first: int, own_name: str
    ) -> dict[int, str]:
        """Return each frame's image. A labelled frame that has none gets a name that will be found missing.

        ``declared`` holds all the frames, or is empty if the file does not say. The format calls its first
        frame ``first``, and ``own_name`` is the pattern of the names that its program gives to frames.
        """
        by_number = {_last_number(image): image for image in self.images}
        distinct = len(by_number) == len(self.images) and -1 not in by_number
        low, count = min(by_number), len(self.images)
        unbroken = distinct and max(by_number) - low + 1 == count
        if count == len(declared):
            images = dict(zip(declared, self.images, strict=True))
        elif unbroken and low == 0 and first == 1:
            images = dict(enumerate(self.images, 1))
        elif distinct and (
            low in (0, first) or all(re.fullmatch(own_name, each.stem) for each in self.images)
        ):
            images = {frame: image for frame, image in by_number.items() if not declared or frame in declared}
        elif unbroken and low == 1 and declared and count > declared[-1]:  # A whole video, as ffmpeg counts.
            images = {frame: self.images[frame] for frame in declared}
        elif not declared and count == max(labelled, default=0) - first + 1:
            images = dict(enumerate(self.images, first))
        else:
            problem = f"the names of the images in {self.images[0].parent} do not tell which frames they are."
            raise FileError(self._path, f"{problem} {self._fix}")
        missing = {
            frame: self.images[0].with_name(f"frame {frame}") for frame in labelled if frame not in images
        }
        return {frame: str(image) for frame, image in sorted((images | missing).items())}


def _last_number(image: Path) -> int:
    # Roboflow ends a name with its old suffix and a hash.
    found = re.findall(r"[0-9]+", image.stem.partition(".rf.")[0])
    return int(found[-1]) if found else -1


def natural_order(image: Path) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"([0-9]+)", image.name)]
