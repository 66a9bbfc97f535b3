"""What each format's reader gives, and the steps that they share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from darknet_py.errors import FileError
from darknet_py.importers.tree import Tree, folded, shared_start
from darknet_py.limits import MOST_CHANNELS

SPLITS = "train", "valid", "test"
_SPLIT_WORDS = {"train": "train", "training": "train", "trainval": "train", "test": "test", "testing": "test"}
_SPLIT_WORDS |= dict.fromkeys(("val", "valid", "validation", "validate", "eval", "minival"), "valid")
_PLAIN_WORDS = {"obj", "data", "set", "image", "images", "img", "imgs", "instances", "annotations", "coco"}


@dataclass(eq=False)
class Entry:
    image: Path
    origin: Path  # The file that its boxes come from, or the image if there is none.
    # (n, 5): the class, then the centre and size as fractions, or the corners if the dataset is in pixels.
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 5)))
    splits: set[str] = field(default_factory=set)
    declared_size: tuple[float, float] | None = None


@dataclass
class Dataset:
    kind: str  # The format, as a note calls it.
    names: list[str]
    entries: list[Entry]
    in_pixels: bool = False
    notes: list[str] = field(default_factory=list)
    missing: list[FileError] = field(default_factory=list)  # Images that are named, but are not there.


def split_named(name: str, strictly: bool = False) -> str | None:
    """The split that a file or folder is called after. Unless ``strictly``, other words may be with it."""
    words = set(re.findall(r"[a-z]+", name.lower())) - _PLAIN_WORDS
    splits = {_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 and (len(words) == 1 or not strictly) else None


def splits_by_path(paths: Sequence[Sequence[str]]) -> list[set[str]]:
    """The split that each path's names put it in. What they all start with says nothing."""
    start = shared_start(min(paths, default=()), max(paths, default=()))

    def sort(strictly: bool) -> list[set[str]]:
        named = {parts: [split_named(part, strictly) for part in parts[start:]] for parts in set(paths)}
        return [set([each for each in named[parts] if each][:1]) for parts in paths]

    # pets_test is a split if there is a pets_train, but test_tubes alone is none.
    loosely = sort(strictly=False)
    return loosely if {"train"} in loosely and {"train"} not in sort(strictly=True) else sort(strictly=True)


def split_by_folder(entries: Sequence[Entry]) -> None:
    for entry, splits in zip(entries, splits_by_path([e.image.parent.parts for e in entries]), strict=True):
        entry.splits = splits


def by_stem(paths: Iterable[Path]) -> dict[str, list[Path]]:
    stems = defaultdict(list)
    for path in paths:
        stems[folded(path.stem)].append(path)
    return stems


def nearness(label: Path, image: Path) -> tuple[bool, int, int]:
    """Greater for the likelier owner of a label file, among images of one name."""
    ours, theirs = ([folded(part) for part in path.parent.parts] for path in (label, image))
    return ours == theirs, shared_start(ours, theirs), len(set(ours) & set(theirs))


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
    """As one line of a names file."""
    text = str(value) if isinstance(value, str | int | float) else ""
    name = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    if not name:
        raise FileError(path, "a class here has no name, or one that is not text. Give it one.", line)
    return name


def numbered_names(count: int, path: Path) -> list[str]:
    if count > MOST_CHANNELS:
        raise FileError(path, f"{count:,} classes are past the limit of {MOST_CHANNELS:,}.")
    return [str(class_id) for class_id in range(count)]
