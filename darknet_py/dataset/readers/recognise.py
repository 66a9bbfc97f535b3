"""Tells which format a dataset is in, and reads it."""

from functools import partial
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.readers.class_lists import agreed_classes, class_lists
from darknet_py.dataset.readers.coco import coco_files, read_coco
from darknet_py.dataset.readers.darknet import describe_data_file, is_dataset_data
from darknet_py.dataset.readers.documents import read_json
from darknet_py.dataset.readers.layout import NO_LABEL_FILE
from darknet_py.dataset.readers.mixed import Reader, check_background, fill_in
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.readers.ultralytics import describe_yaml, is_dataset_yaml
from darknet_py.dataset.readers.voc import read_voc, voc_files
from darknet_py.dataset.readers.yolo import Description, describe_by_lists, label_files, read_yolo
from darknet_py.errors import FileError

_POINTERS = ".data", ".yaml", ".yml"  # These may name images in other folders.
DESCRIBING_SUFFIXES = *_POINTERS, ".json"
_UNREAD_IMAGES = ".avif", ".heic", ".heif", ".jp2", ".jxl", ".dng", ".dcm", ".mpo"
_FORMATS = "Export the labels as YOLO or Darknet text, Ultralytics YAML, Pascal VOC XML or COCO JSON."


def read_dataset(tree: Tree, given: Path | None) -> Dataset:
    """``given`` is the file that the user named, if it was not the whole folder."""
    if not tree.images and not tree.ending(*_POINTERS):
        raise _nothing_to_read(tree)
    if given and given.suffix.lower() == ".json":
        dataset = read_coco(tree, [given])
    elif found := read_labels_in(tree, given):
        dataset = found
    else:
        raise _nothing_to_read(tree)
    check_background(tree, dataset)
    for sample in dataset.samples:
        if not sample.label_file:
            tree.findings.warn(NO_LABEL_FILE, sample.image)
    for image, cause in tree.left_out.items():
        tree.findings.warn(cause, image)
    for path in tree.ending(*_UNREAD_IMAGES):
        tree.findings.warn("Images in formats that are not read, left out; save them as JPEG or PNG", path)
    return dataset


def describes_a_dataset(path: Path) -> bool:
    """Whether a file is a dataset's .data or YAML file."""
    suffix = path.suffix.lower()
    return is_dataset_data(path) if suffix == ".data" else suffix in _POINTERS and is_dataset_yaml(path)


def read_labels_in(tree: Tree, given: Path | None = None) -> Dataset | None:
    """Read the format that labels the most images, and then the others for the images that it leaves."""
    if not (readers := _readers(tree, given)):
        return None
    dataset = readers[0].read(tree)
    for reader in readers[1:]:
        fill_in(tree, dataset, reader)
    return dataset


def text_classes(tree: Tree) -> ClassList:
    """Return the classes that the ids of text labels would stand for, whether or not there are any yet."""
    describing = [*filter(describes_a_dataset, tree.ending(*_POINTERS))]
    return (describing and _describe(tree, _only(tree, describing)).classes) or agreed_classes(tree)


def _readers(tree: Tree, given: Path | None) -> list[Reader]:
    """Return a reader for each format that the dataset has, the best first."""
    texts, xml, coco = [*label_files(tree, tree.images).values()], voc_files(tree), coco_files(tree)
    describing = [given] if given else [*filter(describes_a_dataset, tree.ending(*_POINTERS))]

    def read_texts(tree: Tree) -> Dataset:
        return read_yolo(
            tree, _describe(tree, _only(tree, describing)) if describing else describe_by_lists(tree)
        )

    readers = [Reader(xml, partial(read_voc, paths=xml)), Reader(coco, partial(read_coco, paths=coco))]
    readers = [reader for reader in readers if reader.files]
    # Text labels alone do not name their classes, so they must have more than a tie in their favour.
    rivals = max(len(xml), len(tree.images) // 2 if coco else 0)
    if (
        given
        or (describing and (texts or not readers))
        or (texts and len(texts) + bool(class_lists(tree)) > rivals)
    ):
        return [Reader(texts, read_texts), *readers]
    return [*readers, Reader(texts, read_texts)] if texts else readers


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
