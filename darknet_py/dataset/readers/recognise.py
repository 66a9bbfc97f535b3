"""Tells which formats a dataset is in, and reads it."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.images import UNREAD_FORMATS
from darknet_py.dataset.readers.catalogue import Format, Parsed, files_by_format, format_of
from darknet_py.dataset.readers.class_lists import agreed_classes, check_against, class_lists
from darknet_py.dataset.readers.coco import coco_files, read_coco
from darknet_py.dataset.readers.darknet import describe_data_file, is_dataset_data
from darknet_py.dataset.readers.layout import NO_LABEL_FILE, without_unlabelled_splits
from darknet_py.dataset.readers.mixed import (
    Reader,
    check_background,
    check_orphans,
    check_unread_photos,
    fill_in,
)
from darknet_py.dataset.readers.refusals import EXPORT, nothing_to_read, of_another_program
from darknet_py.dataset.readers.split_lists import follow_split_lists
from darknet_py.dataset.readers.text_files import label_files
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.readers.ultralytics import describe_yaml, is_dataset_yaml, yaml_classes
from darknet_py.dataset.readers.voc import read_voc, voc_files
from darknet_py.dataset.readers.yolo import Description, by_label_id, describe_by_lists, read_yolo
from darknet_py.errors import FileError
from darknet_py.formats.names import is_placeholder

POINTERS = ".data", ".yaml", ".yml"  # These may name images in other folders.
LABEL_SUFFIXES = ".json", ".xml", ".csv", ".tsv"  # One of these may hold the labels of a whole dataset.
DESCRIBING_SUFFIXES = *POINTERS, *LABEL_SUFFIXES


def read_dataset(tree: Tree, given: Path | None) -> Dataset:
    """Read the dataset that a tree holds. ``given`` is the file that the user named, if not the folder."""
    if given and given.suffix.lower() not in POINTERS:
        dataset: Dataset | None = _read_one_file(tree, given)
    else:
        dataset = read_labels_in(tree, given)
    faults = tree.findings.problems or (tree.images and tree.bad_images)
    if not dataset or not (faults or any(sample.label_file for sample in dataset.samples)):
        raise nothing_to_read(tree)
    check_background(tree, dataset)
    follow_split_lists(tree, dataset)
    check_unread_photos(tree)
    check_orphans(tree, dataset)
    if not tree.findings.problems and any(len(sample.boxes) for sample in dataset.samples):
        tests = dataset.split("test")
        dataset.samples = without_unlabelled_splits(dataset.samples, tree.findings)
        kept = set(dataset.samples)
        dataset.unlabelled_tests = [sample for sample in tests if sample not in kept]
    for sample in dataset.samples:
        if not sample.label_file:
            tree.findings.warn(NO_LABEL_FILE, sample.image)
    for image, cause in tree.left_out.items():
        tree.findings.warn(cause, image)
    for path in tree.ending(*UNREAD_FORMATS):
        kind = UNREAD_FORMATS[path.suffix.lower()]
        tree.findings.warn(f"Images in {kind}, which is not read, left out; save them as JPEG or PNG", path)
    return _without_placeholders(dataset)


def describes_a_dataset(path: Path) -> bool:
    """Whether a file is a dataset's .data or YAML file."""
    suffix = path.suffix.lower()
    return is_dataset_data(path) if suffix == ".data" else suffix in POINTERS and is_dataset_yaml(path)


def read_labels_in(tree: Tree, given: Path | None = None) -> Dataset | None:
    """Read the format that labels the most images, and then the others for the images that it leaves."""
    if not (readers := readers_of(tree, given)):
        return None
    dataset = readers[0].read(tree)
    for reader in readers[1:]:
        fill_in(tree, dataset, reader)
    return dataset


def text_classes(tree: Tree) -> ClassList:
    """Return the classes that the ids of text labels would stand for, whether or not there are any yet."""
    describing = [*filter(describes_a_dataset, tree.ending(*POINTERS))]
    classes = (describing and _describe(tree, _only(tree, describing)).classes) or agreed_classes(tree)
    return by_label_id(classes, set())


def readers_of(tree: Tree, given: Path | None = None) -> list[Reader]:
    """Return a reader for each format that the dataset has, the best first."""
    texts = [*label_files(tree, tree.images, []).values()]
    describing = [given] if given else [*filter(describes_a_dataset, tree.ending(*POINTERS))]
    of_text = Reader(texts, partial(_read_text, describing=describing))
    counted = _readers_in_pixels(tree, contested=0 < len(texts) < len(tree.images))
    readers, rivals = [reader for _, reader in counted], max((count for count, _ in counted), default=0)
    if given or (describing and (texts or not readers)):
        return [of_text, *readers]
    if not texts:
        return readers
    # Text labels alone do not name their classes, so they must have more than a tie in their favour.
    return [of_text, *readers] if len(texts) + bool(class_lists(tree)) > rivals else [*readers, of_text]


def _readers_in_pixels(tree: Tree, contested: bool) -> list[tuple[int, Reader]]:
    """Return the other formats' readers, the best first, each with a count of the images that it labels."""
    by_content = files_by_format(tree)
    taken = {path for paths in by_content.values() for path in paths}
    counted = []
    if xml := [path for path in voc_files(tree) if path not in taken]:
        counted.append((len(xml), Reader(xml, partial(read_voc, paths=xml))))
    if coco := coco_files(tree, taken):
        # It is not parsed to count its images, since one file may have a gigabyte.
        counted.append((len(tree.images) // 2, Reader(coco, partial(read_coco, paths=coco))))
    contested = not coco and (contested or len(by_content) + len(counted) > 1)
    for kind, paths in by_content.items():
        count = Parsed(tree, kind, paths).count() if contested else 0
        counted.append((count, Reader(paths, partial(_read_parsed, kind=kind, paths=paths))))
    return counted if coco else sorted(counted, key=lambda each: -each[0])


def _read_parsed(tree: Tree, kind: Format, paths: list[Path]) -> Dataset:
    return Parsed(tree, kind, paths).dataset()


def _read_one_file(tree: Tree, path: Path) -> Dataset:
    if kind := format_of(path):
        return _read_parsed(tree, kind, [path])
    if path.suffix.lower() != ".json":
        raise FileError(path, f"this is in no format that labels a whole dataset. Give its folder. {EXPORT}")
    if path not in coco_files(tree) and (error := of_another_program(path)):
        raise error
    return read_coco(tree, [path])


def _read_text(tree: Tree, describing: list[Path]) -> Dataset:
    if not describing:
        return read_yolo(tree, describe_by_lists(tree))
    description = _describe(tree, path := _only(tree, describing))
    for other in describing:
        if description.classes and other != path and other.parent == path.parent:
            with suppress(FileError):
                check_against(description.classes, yaml_classes(other), tree.findings, strictly=True)
    return read_yolo(tree, description)


def _describe(tree: Tree, path: Path) -> Description:
    return describe_data_file(tree, path) if path.suffix.lower() == ".data" else describe_yaml(tree, path)


def _only(tree: Tree, paths: list[Path]) -> Path:
    """Return the topmost. A .data file and a YAML file in one folder describe the same dataset."""
    depth = min(len(path.parts) for path in paths)
    top = [path for path in paths if len(path.parts) == depth]
    if len({path.parent for path in top}) == 1:
        top = [path for path in top if path.suffix.lower() == ".data"] or top
    if len(top) > 1:
        names = ", ".join(str(Path(*tree.inside(path))) for path in top[:5])
        first = "Unpack the zip, and give" if tree.sealed else "Give"
        raise FileError(
            tree.root, f"several datasets are described here: {names}. {first} one of these files."
        )
    for path in paths:
        if path != top[0]:
            tree.findings.warn("Other files that describe a dataset, not read", path)
    return top[0]


def _without_placeholders(dataset: Dataset) -> Dataset:
    """Drop the names such as __ignore__ that only fill a place in a list."""
    if not any(map(is_placeholder, dataset.classes)):
        return dataset
    used = {int(class_id) for sample in dataset.samples for class_id in sample.boxes[:, 0]}
    names = [name for index, name in enumerate(dataset.classes) if index in used or not is_placeholder(name)]
    return dataset.in_classes(ClassList(names, dataset.classes.files))
