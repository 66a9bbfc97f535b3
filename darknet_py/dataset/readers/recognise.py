"""Tells which format a dataset is in, and reads it."""

import re
from pathlib import Path

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.readers.class_lists import class_lists
from darknet_py.dataset.readers.coco import coco_files, read_coco
from darknet_py.dataset.readers.darknet import describe_data_file, is_dataset_data
from darknet_py.dataset.readers.documents import read_json
from darknet_py.dataset.readers.layout import NO_LABEL_FILE
from darknet_py.dataset.readers.namesakes import Namesakes
from darknet_py.dataset.readers.naming import nearness
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.readers.ultralytics import describe_yaml, is_dataset_yaml
from darknet_py.dataset.readers.voc import read_voc, voc_files
from darknet_py.dataset.readers.yolo import Description, describe_by_lists, label_files, read_yolo
from darknet_py.errors import FileError
from darknet_py.formats.text import read_text

_POINTERS = ".data", ".yaml", ".yml"  # These may name images in other folders.
DESCRIBING_SUFFIXES = *_POINTERS, ".json"
# In VOC's XML, in LabelMe's or DarkMark's JSON, or as a row of text.
_A_BOX = re.compile(r'<object>|"(shapes|mark)"\s*:\s*\[\s*\{|^\d+( +[\d.]+){4}', re.MULTILINE)
_UNREAD_IMAGES = ".avif", ".heic", ".heif", ".jp2", ".jxl", ".dng", ".dcm", ".mpo"
_FORMATS = "Export the labels as YOLO or Darknet text, Ultralytics YAML, Pascal VOC XML or COCO JSON."


def read_dataset(tree: Tree, given: Path | None) -> Dataset:
    """``given`` is the file that the user named, if it was not the whole folder."""
    if not tree.images and not tree.ending(*_POINTERS):
        raise _nothing_to_read(tree)
    if given and given.suffix.lower() == ".json":
        dataset = read_coco(tree, [given])
    elif given:
        dataset = read_yolo(tree, _describe(tree, given))
    elif found := read_labels_in(tree):
        dataset = found
    else:
        raise _nothing_to_read(tree)
    _check_unlabelled(tree, dataset)
    for path in tree.ending(*_UNREAD_IMAGES):
        tree.findings.warn("Images in formats that are not read, left out; save them as JPEG or PNG", path)
    return dataset


def describes_a_dataset(path: Path) -> bool:
    """Whether a file is a dataset's .data or YAML file."""
    suffix = path.suffix.lower()
    return is_dataset_data(path) if suffix == ".data" else suffix in _POINTERS and is_dataset_yaml(path)


def read_labels_in(tree: Tree) -> Dataset | None:
    """Read the format that has the most label files, since a folder that was converted holds several."""
    texts, xml, coco = len(label_files(tree, tree.images)), voc_files(tree), coco_files(tree)
    describing = [*filter(describes_a_dataset, tree.ending(*_POINTERS))]
    # Text labels alone do not name their classes, so they must have more than a tie in their favour.
    rivals = max(len(xml), len(tree.images) // 2 if coco else 0)
    if (describing and (texts or not (xml or coco))) or (texts and texts + bool(class_lists(tree)) > rivals):
        description = _describe(tree, _only(tree, describing)) if describing else describe_by_lists(tree)
        dataset, unread = read_yolo(tree, description), [*coco, *xml]
    elif xml:
        dataset, unread = read_voc(tree, xml), coco
    elif coco:
        return read_coco(tree, coco)
    else:
        return None
    for path in unread:
        tree.findings.warn("Labels in a second format, not read", path)
    return dataset


def _describe(tree: Tree, path: Path) -> Description:
    return describe_data_file(tree, path) if path.suffix.lower() == ".data" else describe_yaml(tree, path)


def _only(tree: Tree, paths: list[Path]) -> Path:
    """The topmost. A .data file and a YAML file in one folder describe the same dataset."""
    depth = min(len(path.parts) for path in paths)
    top = [path for path in paths if len(path.parts) == depth]
    if len({path.parent for path in top}) == 1:
        top = [path for path in top if path.suffix.lower() == ".data"] or top
    if len(top) > 1:
        names = ", ".join(str(path.relative_to(tree.root)) for path in top[:5])
        first = "Unpack the zip, and give" if tree.sealed else "Give"
        raise FileError(
            tree.root, f"several datasets are described here: {names}. {first} one of these files."
        )
    for path in paths:
        if path != top[0]:
            tree.findings.warn("Other files that describe a dataset, not read", path)
    return top[0]


def _check_unlabelled(tree: Tree, dataset: Dataset) -> None:
    """An image is no background if its boxes are in another format, as when labelImg's switch was clicked."""
    used = {sample.label_file for sample in dataset.samples}
    others = Namesakes(path for path in tree.ending(".json", ".txt", ".xml") if path not in used)
    images = Namesakes(tree.images)
    for sample in dataset.samples:
        if sample.label_file:
            continue
        for other in others.near(sample.image.stem, sample.image.parent):
            nearest = max(nearness(other, image) for image in images.near(other.stem, other.parent))
            if nearness(other, sample.image) >= nearest and _A_BOX.search(read_text(other)):
                problem = (
                    f"these labels are in another format than the rest, so {sample.image} would have none."
                )
                tree.findings.problems.append(FileError(other, f"{problem} Save them all in one format."))
        tree.findings.warn(NO_LABEL_FILE, sample.image)


def _nothing_to_read(tree: Tree) -> FileError:
    for path in tree.ending(".json")[:20]:
        read_json(path)  # If it is malformed, that is the likely cause.
    if not tree.images:
        inner = tree.ending(".zip")
        fix = f"Give the zip itself: {inner[0]}." if inner else "Export it with its images, as JPEG or PNG."
        return FileError(tree.root, f"there is no image here in a known format. {fix}")
    unknown = tree.ending(".json", ".xml", ".csv")
    seen = f" {unknown[0]} is in no format that is read." if unknown else ""
    return FileError(tree.root, f"there are {len(tree.images)} images here, but no labels.{seen} {_FORMATS}")
