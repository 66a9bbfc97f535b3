"""Text labels, one file to an image, however the images are listed."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.images import SUFFIXES
from darknet_py.dataset.readers.class_lists import CLASS_LISTS, agreed_classes, check_against, class_lists
from darknet_py.dataset.readers.layout import measured, read_text_labels, split_by_folder, with_background
from darknet_py.dataset.readers.named_rows import has_named_rows, read_named_rows
from darknet_py.dataset.readers.namesakes import Namesakes
from darknet_py.dataset.readers.naming import nearness, split_named
from darknet_py.dataset.readers.tree import DARKMARK_CACHE, UNLISTED, Tree
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.labels import label_paths, read_labels
from darknet_py.formats.limits import LARGEST_LIST_FILE, MOST_CHANNELS
from darknet_py.formats.lists import existing_file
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
    if has_named_rows([sample.label_file for sample in samples if sample.label_file]):
        return read_named_rows(tree, samples, description.classes.names)
    classes, notes = _classes(tree, description)
    read_text_labels(samples, len(classes), findings, keypoints=description.keypoints)
    _warn_of_orphans(tree, set(labels.values()))
    if not classes:
        classes = ClassList.numbered(
            int(max((each.boxes[:, 0].max(initial=0) for each in samples), default=0)) + 1
        )
    return Dataset(tree.root, description.kind, classes, measured(tree, samples), notes)


def _classes(tree: Tree, description: Description) -> tuple[ClassList, list[str]]:
    """Return the classes, if they or their number are known, and a note on where they come from."""
    if classes := description.classes:
        with suppress(FileError):
            for other in class_lists(tree):
                # A classes.txt is the labelling program's own record.
                check_against(classes, other, tree.findings, other.files[0].name.lower() == "classes.txt")
                if other.agrees_with(classes) and other.files[0] not in classes.files:
                    classes.files += other.files
        return classes, []
    if classes := agreed_classes(tree):
        if description.count not in (0, len(classes)):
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
        return any(os.path.splitext(text.strip("\"'"))[1].lower() in SUFFIXES for _, text in lines[:2])  # noqa: PTH122
    return False


def _warn_of_orphans(tree: Tree, used: set[Path]) -> None:
    for path in tree.ending(".txt"):
        if path not in used and path.name.lower() not in CLASS_LISTS:
            with suppress(FileError):
                if len(read_labels(path, MOST_CHANNELS).boxes):
                    tree.findings.warn("Label files with no image in a known format, left out", path)
