"""Text labels, one file to an image, however the images are listed."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from darknet_py.dataset.images import SUFFIXES
from darknet_py.errors import FileError
from darknet_py.formats.labels import LabelReader, label_paths, read_labels
from darknet_py.formats.limits import LARGEST_LIST_FILE, MOST_CHANNELS
from darknet_py.formats.lists import existing_file
from darknet_py.formats.text import read_lines
from darknet_py.project.importers.class_lists import CLASS_LISTS, agreed_names, class_lists, disagree
from darknet_py.project.importers.entries import (
    Dataset,
    Entry,
    nearness,
    numbered_names,
    split_by_folder,
    with_background,
)
from darknet_py.project.importers.named_rows import has_named_rows, read_named_rows
from darknet_py.project.importers.namesakes import Namesakes
from darknet_py.project.importers.naming import split_named
from darknet_py.project.importers.tree import DARKMARK_CACHE, Tree
from darknet_py.system.progress import report


@dataclass
class Description:
    """What a .data or YAML file says of a dataset, or what its lists do where there is neither."""

    path: Path
    kind: str = "YOLO text labels"
    names: list[str] = field(default_factory=list)
    classes: int = 0
    keypoints: bool = False  # It says that they follow each box.
    images: dict[Path, set[str]] = field(default_factory=dict)  # With their splits. Empty means all.
    missing: list[FileError] = field(default_factory=list)

    def add(self, split: str, images: Iterable[Path]) -> None:
        for image in images:
            self.images.setdefault(image, set()).add(split)

    def add_list(self, tree: Tree, split: str, path: Path, folders: list[Path]) -> None:
        lines = read_lines(path, LARGEST_LIST_FILE)
        if not lines or any(DARKMARK_CACHE in line.text for line in lines):
            tree.findings.warn("Lists that are empty or name DarkMark's resized copies, not used", path)
            return
        for number, text in lines:
            image = tree.find(text, list(dict.fromkeys([path.parent, *folders, tree.root])))
            if image and existing_file(image):
                self.add(split, [image])
            else:
                self.missing.append(
                    FileError(path, f"{not_found(tree, text)} Correct or remove the line.", number)
                )


def not_found(tree: Tree, text: str) -> str:
    if len(matches := tree.by_end(text)) > 1:
        return f"{text[:300]} could be {matches[0]} or {matches[1]}."
    return f"{text[:300]} is not a file of the dataset."


def describe_by_lists(tree: Tree) -> Description:
    description = Description(tree.root)
    texts = [path for path in tree.ending(".txt", ".list") if split_named(path.stem, strictly=True)]
    for path in filter(_lists_images, texts):
        description.add_list(tree, split_named(path.stem) or "train", path, [])
    return description


def label_files(tree: Tree, images: Iterable[Path]) -> dict[Path, Path]:
    """The label file of each image that has one."""
    found, images, texts = {}, list(images), Namesakes(tree.ending(".txt"))
    for image in images:
        exists = tree.at if tree.sealed or tree.at(image) else existing_file
        places = [*label_paths(image), image.with_name(f"{image.name}.txt")]
        escaped = (
            each
            for place in places
            for each in texts.near(place.stem, place.parent)
            if each.parent == place.parent
        )
        if label := next(filter(None, chain(map(exists, places), escaped)), None):
            found[image] = label
    # Folders of other names pair up too. Only whole folders do, or a detector's output might be taken.
    served = {path.parent for pair in found.items() for path in pair}
    labels = Namesakes(path for path in tree.ending(".txt") if path.parent not in served)
    owners = Namesakes(images)
    for image in images:
        if image.parent not in served and (candidates := labels.near(image.stem, image.parent)):
            label = max(candidates, key=lambda each: nearness(each, image))
            rivals = owners.near(image.stem, label.parent)
            if nearness(label, image) >= max(nearness(label, each) for each in rivals):
                found[image] = label
    return found


def read_yolo(tree: Tree, description: Description) -> Dataset:
    findings, listed = tree.findings, description.images
    labels = label_files(tree, dict.fromkeys([*listed, *tree.images]))
    if any("train" in splits for splits in listed.values()):
        entries = [Entry(image, labels.get(image, image), splits=splits) for image, splits in listed.items()]
        for image in tree.images:
            if image not in listed:
                findings.warn("Images that are in none of the dataset's splits, left out", image)
    else:
        entries = [Entry(image, labels.get(image, image)) for image in dict.fromkeys([*listed, *labels])]
        split_by_folder(with_background(tree, entries, tree.images))
        for entry in entries:
            entry.splits = listed.get(entry.image, entry.splits)
    if has_named_rows([entry.origin for entry in entries if entry.origin != entry.image]):
        return read_named_rows(tree, entries, description.missing, description.names)
    names, notes = _names(tree, description)
    reader = LabelReader(len(names) or MOST_CHANNELS, keypoints=description.keypoints)
    owners: dict[Path, Path] = {}
    for done, entry in enumerate(entries, 1):
        if entry.origin != entry.image:
            if owners.setdefault(entry.origin, entry.image) != entry.image:
                findings.warn("Label files that serve two images, used for both", entry.origin)
            with findings.gathering():
                entry.boxes, oddities, problems = reader.read(entry.origin)
                findings.problems += problems
                for oddity, line in oddities:
                    findings.warn(oddity.value, f"{entry.origin}:{line}")
        report("Reading labels", done, len(entries))
    findings.problems += reader.doubts()
    _warn_of_orphans(tree, set(labels.values()))
    if not names:
        highest = max((entry.boxes[:, 0].max(initial=0) for entry in entries), default=0)
        names = numbered_names(int(highest) + 1, description.path)
    return Dataset(description.kind, names, entries, notes=notes, missing=description.missing)


def _names(tree: Tree, description: Description) -> tuple[list[str], list[str]]:
    """The names, if they or their number are known, and a note on where they come from."""
    if description.names:
        lists: dict[Path, list[str]] = {}
        with suppress(FileError):
            lists = class_lists(tree)
        ours = {name.casefold() for name in description.names}
        for path, theirs in lists.items():
            pairs = zip(theirs, description.names, strict=False)
            moved = any(a.casefold() != b.casefold() and a.casefold() in ours for a, b in pairs)
            if moved and path.name.lower() == "classes.txt":  # The labelling program's own record.
                problem = f"this list of the labels' classes has {description.path.name}'s in another order."
                raise FileError(path, f"{problem} Make them the same, or remove this one.")
            if disagree(description.names, theirs):
                tree.findings.warn(f"Class lists that differ from {description.path.name}'s, not used", path)
        return description.names, []
    if found := agreed_names(tree):
        path, names = found
        if description.classes not in (0, len(names)):
            counts = f"it gives {description.classes} classes, but {path} has {len(names)} names."
            raise FileError(description.path, f"{counts} Make them the same.")
        return names, [f"The class names are those in {path}."]
    note = "No class names were found, so the classes are called by their ids. Name them in a classes.txt."
    return numbered_names(description.classes, description.path), [note]


def _lists_images(path: Path) -> bool:
    with suppress(FileError):
        lines = read_lines(path, LARGEST_LIST_FILE)
        return any(os.path.splitext(text.strip("\"'"))[1].lower() in SUFFIXES for _, text in lines[:2])  # noqa: PTH122
    return False


def _warn_of_orphans(tree: Tree, used: set[Path]) -> None:
    for path in tree.ending(".txt"):
        if path not in used and path.name.lower() not in CLASS_LISTS:
            with suppress(FileError):
                if len(read_labels(path, MOST_CHANNELS).boxes):
                    tree.findings.warn("Label files with no image in a known format, left out", path)
