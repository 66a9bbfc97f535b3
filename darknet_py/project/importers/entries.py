"""What each format's reader gives, and the steps that they share."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.project.importers.naming import folded, holds_masks, shared_start, splits_by_path
from darknet_py.project.importers.tree import Tree

_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff\u200b\u202a\u202c]")


@dataclass(eq=False)
class Entry:
    """One image of a dataset, with its labels."""

    image: Path
    origin: Path  # The file that its boxes come from, or the image if there is none.
    # (n, 5): the class, then the centre and size as fractions, or the corners if the dataset is in pixels.
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 5)))
    splits: set[str] = field(default_factory=set)
    declared_size: tuple[float, float] | None = None
    upright: bool = False  # Its program is known to draw on the upright image, whatever size it gives.


@dataclass
class Dataset:
    """A dataset as one of the readers found it."""

    kind: str  # The format, as a note calls it.
    names: list[str]
    entries: list[Entry]
    in_pixels: bool = False
    notes: list[str] = field(default_factory=list)
    missing: list[FileError] = field(default_factory=list)  # Images that are named, but are not there.


def split_by_folder(entries: Sequence[Entry]) -> None:
    """By the images' folders, or else by the labels'."""
    splits = splits_by_path([entry.image.parent.parts for entry in entries])
    labelled = [entry for entry in entries if entry.origin != entry.image]
    if not any(splits):
        entries, splits = labelled, splits_by_path([entry.origin.parent.parts for entry in labelled])
    for entry, its_own in zip(entries, splits, strict=True):
        entry.splits = its_own


def nearness(label: Path, image: Path) -> tuple[bool, int, int, bool]:
    """Greater for the likelier owner of a label file, among images of one name."""
    ours, theirs = ([folded(part) for part in path.parent.parts] for path in (label, image))
    start = shared_start(ours, theirs)
    return ours == theirs, start, len(set(ours) & set(theirs)), not any(map(holds_masks, theirs[start:]))


def with_background(tree: Tree, entries: list[Entry], images: Iterable[Path]) -> list[Entry]:
    """Add the images that have no label file, if they lie among some that have."""
    labelled = {entry.image for entry in entries}
    folders = {image.parent for image in labelled}
    for image in images:
        if image not in labelled and image.parent in folders:
            entries.append(Entry(image, image))
        elif image not in labelled:
            tree.findings.warn("Images in folders where none has a label file, left out", image)
    return entries


def class_name(value: object, path: Path, line: int | None = None) -> str:
    """As one line of a names file. macOS and Windows encode accents differently, which makes no new class."""
    text = str(value) if isinstance(value, str | int | float) else ""
    name = " ".join(_UNWRITABLE.sub(" ", unicodedata.normalize("NFC", text)).split())
    if not name:
        raise FileError(path, "a class here has no name, or one that is not text. Give it one.", line)
    return name


def numbered_names(count: int, path: Path) -> list[str]:
    if count > MOST_CHANNELS:
        raise FileError(path, f"{count:,} classes are past the limit of {MOST_CHANNELS:,}.")
    return [str(class_id) for class_id in range(count)]
