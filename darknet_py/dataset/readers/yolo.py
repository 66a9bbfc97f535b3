"""Text labels, one file to an image, however the images are listed."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.images import SUFFIXES
from darknet_py.dataset.readers.class_lists import agreed_classes, check_all_against, is_class_list
from darknet_py.dataset.readers.layout import (
    UNLISTED,
    measured,
    read_text_labels,
    split_by_folder,
    with_background,
)
from darknet_py.dataset.readers.named_rows import has_named_rows, read_named_rows
from darknet_py.dataset.readers.naming import split_named
from darknet_py.dataset.readers.text_files import label_files
from darknet_py.dataset.readers.tree import DARKMARK_CACHE, Tree
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.labels import read_labels
from darknet_py.formats.limits import LARGEST_LIST_FILE, MOST_CHANNELS
from darknet_py.formats.lists import existing_file
from darknet_py.formats.names import BACKGROUND
from darknet_py.formats.text import read_lines


@dataclass
class Description:
    """What a .data or YAML file says of a dataset, or what its lists do where there is neither."""

    path: Path
    kind: str = "YOLO text labels"
    classes: ClassList = field(default_factory=ClassList)
    count: int = 0  # Of the classes, if it states that.
    keypoints: bool = False  # It says that they follow each box.
    images: dict[Path, set[str]] = field(default_factory=dict)  # With their splits. Empty means all.
    missing: list[FileError] = field(default_factory=list)

    def fits(self, classes: ClassList) -> bool:
        """Whether any count that it states is that of these classes, with or without placeholders."""
        return self.count in (0, len(classes), len(classes) + classes.first_id)

    def add(self, split: str, images: Iterable[Path]) -> None:
        for image in images:
            self.images.setdefault(image, set()).add(split)

    def add_list(self, tree: Tree, split: str, path: Path, folders: list[Path]) -> None:
        lines = read_lines(path, LARGEST_LIST_FILE)
        tree.lists_read.add(path)
        if not lines or any(DARKMARK_CACHE in line.text for line in lines):
            tree.findings.warn("Lists that are empty or name DarkMark's resized copies, not used", path)
            return
        for number, text in lines:
            image = tree.find(text, list(dict.fromkeys([path.parent, *folders, tree.root])))
            if image and existing_file(image):
                self.add(split, [image])
            else:
                self.missing.append(
                    FileError(path, f"{_not_found(tree, text)} Correct or remove the line.", number)
                )


def _not_found(tree: Tree, text: str) -> str:
    if len(matches := tree.by_end(text)) > 1:
        return f"{text[:300]} could be {matches[0]} or {matches[1]}."
    return f"{text[:300]} is not a file of the dataset."


def describe_by_lists(tree: Tree) -> Description:
    description = Description(tree.root)
    texts = [path for path in tree.ending(".txt", ".list") if split_named(path.stem, strictly=True)]
    for path in filter(_lists_images, texts):
        description.add_list(tree, split_named(path.stem) or "train", path, [])
    return description


def read_yolo(tree: Tree, description: Description) -> Dataset:
    findings, listed = tree.findings, description.images
    labels = label_files(tree, dict.fromkeys([*listed, *tree.images]), findings.problems)
    if any("train" in splits for splits in listed.values()):
        samples = [Sample(image, splits=own, label_file=labels.get(image)) for image, own in listed.items()]
        for image in tree.images:
            if image not in listed:
                tree.left_out[image] = UNLISTED
    else:
        samples = [Sample(image, label_file=labels.get(image)) for image in dict.fromkeys([*listed, *labels])]
        split_by_folder(with_background(tree, samples, tree.images))
        for sample in samples:
            sample.splits = listed.get(sample.image, sample.splits)
    tree.bad_images += description.missing
    _note_orphans(tree, set(labels.values()))
    if has_named_rows([sample.label_file for sample in samples if sample.label_file]):
        return read_named_rows(tree, samples, description.classes.names)
    classes, notes = _classes(tree, description)
    read_text_labels(samples, len(classes) + classes.first_id, findings, keypoints=description.keypoints)
    ids = {int(class_id) for sample in samples for class_id in sample.boxes[:, 0]}
    classes = by_label_id(classes, ids) if classes else ClassList.numbered(max(ids, default=0) + 1)
    return Dataset(tree.root, description.kind, classes, measured(tree, samples), notes)


def by_label_id(classes: ClassList, ids: set[int]) -> ClassList:
    """Give each class the id that the labels use. Programs differ on whether placeholders take up ids."""
    skipped = min([classes.first_id, *ids])
    if ids and max(ids) >= skipped + len(classes):
        problem = f"the labels have ids from {min(ids)} to {max(ids)}, but this has {len(classes)} classes."
        raise FileError(
            classes.files[0], f"{problem} Give each id a name, on a line of its own from id 0 on."
        )
    return ClassList([BACKGROUND] * skipped + classes.names, classes.files)


def _classes(tree: Tree, description: Description) -> tuple[ClassList, list[str]]:
    """Return the classes, if they or their number are known, and a note on where they come from."""
    if classes := description.classes:
        check_all_against(tree, classes)
        return classes, []
    if classes := agreed_classes(tree):
        if not description.fits(classes):
            counts = f"it gives {description.count} classes, but {classes.files[0]} has {len(classes)} names."
            raise FileError(description.path, f"{counts} Make them the same.")
        note = f"The class names are those in {classes.files[0]}."
        classes.files += [description.path] * bool(description.count)
        return classes, [note]
    if description.count > MOST_CHANNELS:
        problem = f"{description.count:,} classes are past the limit of {MOST_CHANNELS:,}."
        raise FileError(description.path, problem)
    note = "No class names were found, so the classes are called by their ids. Name them in a classes.txt."
    return ClassList.numbered(description.count), [note]


def _lists_images(path: Path) -> bool:
    with suppress(FileError):
        lines = read_lines(path, LARGEST_LIST_FILE)
        return any(os.path.splitext(text.strip("\"'"))[1].lower() in SUFFIXES for _, text in lines[:1])  # noqa: PTH122
    return False


def _note_orphans(tree: Tree, used: set[Path]) -> None:
    for path in tree.ending(".txt"):
        if path not in used and not is_class_list(path):
            with suppress(FileError):
                if len(read_labels(path, MOST_CHANNELS).boxes) or has_named_rows([path]):
                    tree.orphans.append(path)
                    tree.findings.warn("Label files with no image in a known format, left out", path)
