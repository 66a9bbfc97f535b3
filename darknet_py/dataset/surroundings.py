"""Finds the dataset that a folder of images belongs to, so that new labels can join it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import SUFFIXES, image_size
from darknet_py.dataset.readers.catalogue import format_of
from darknet_py.dataset.readers.class_lists import is_class_list, is_published_list
from darknet_py.dataset.readers.naming import split_named
from darknet_py.dataset.readers.recognise import describes_a_dataset, read_labels_in, text_classes
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError

_INNER_FOLDER = re.compile(r"(jpeg)?images|labels|imgs?\d?|obj|dataset-[0-9a-f]{6}", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"ann(ot\w*|s)?|labels?(txt|_2)?|xmls?|gt", re.IGNORECASE)


def dataset_around(
    folder: Path, known: dict[tuple[Path, bool], Dataset], whole: type[Tree] | None = None
) -> Dataset:
    """Read the labels and the class list that ``init`` would find for the images in an absolute ``folder``.

    The result's ``source`` is the dataset's top folder. Its classes are those that the ids of text labels
    stand for, if any list names them. ``known`` keeps what was read, for the dataset's other folders.
    With ``whole``, which lists the files, the folder's subfolders count too and their problems are raised.
    """

    def read(root: Path, kind: type[Tree] = whole or Tree) -> Dataset:
        if (key := (root, root == folder)) not in known:
            tree = kind(root, False, Findings(), size_of=image_size)
            if root != folder:  # A published model's list may well lie beside the folder.
                tree.files = [path for path in tree.files if not is_published_list(path)]
            dataset = read_labels_in(tree) or Dataset(root, "no labels", text_classes(tree))
            classes = dataset.classes
            if classes.named and not classes.files and any(map(has_other_labels, dataset.samples)):
                dataset.classes = text_classes(tree)
            known[key] = replace(dataset, source=root)
        return known[key]

    for root in reversed(list(_possible_roots(folder))):
        with suppress(FileError):  # Such as a working folder with several datasets, which is none itself.
            dataset = read(root)
            if (folder / "classes.txt").is_file() and _leaves_out(dataset, folder):
                break
            # A .names file above a folder with no labels at all is likely to be some model's.
            listed = any(path.suffix.lower() != ".names" for path in dataset.classes.files)
            if listed or any(sample.label_file for sample in dataset.samples):
                return dataset
    with suppress(FileError):
        return read(folder)
    return read(folder, whole or _TopFiles)


def _leaves_out(dataset: Dataset, folder: Path) -> bool:
    """Whether a .data or YAML file describes the dataset, and has none of the folder's images."""
    described = any(map(describes_a_dataset, dataset.classes.files))
    return described and all(sample.image.parent != folder for sample in dataset.samples)


class _TopFiles(Tree):
    """A folder without its subfolders."""

    def _walk(self) -> Iterator[Path]:
        return filter(Path.is_file, _listing(self.root))


def has_other_labels(sample: Sample) -> bool:
    """Whether an image's labels are in a format such as VOC's or COCO's, and not in its own text file."""
    if not (path := sample.label_file):
        return False
    return path.suffix.lower() != ".txt" or (
        path.stem != sample.image.stem and _labels_many(path, path.stat().st_mtime_ns)
    )


@lru_cache
def _labels_many(path: Path, changed: int) -> bool:
    """Whether a text file is one such as MOT's gt.txt. The time of its last change keeps the cache true."""
    return format_of(path) is not None


def _possible_roots(folder: Path) -> Iterator[Path]:
    """Give the folders above that may be the top of the dataset, the nearest first."""
    for place in folder, *folder.parents:
        inner = _INNER_FOLDER.fullmatch(place.name) or split_named(place.name, strictly=True)
        around = [path for path in _listing(place.parent) if path != place]
        is_part = any(_is_another_part(path, place) or _LABEL_FOLDER.fullmatch(path.stem) for path in around)
        if not (inner or is_part) and any(map(_names_classes, _listing(place))):
            return
        if is_part or any(map(_names_classes, around)) or _has_labelled_images(around):
            yield place.parent
        elif not inner:
            yield from _with_class_list_above(place.parent)
        if not inner:
            return


def _has_labelled_images(paths: list[Path]) -> bool:
    """Whether a folder's own files are images and their labels as text."""
    stems = {path.stem for path in paths if path.suffix.lower() in SUFFIXES}
    texts = (path for path in paths if stems and path.suffix.lower() in (".txt", ".csv"))
    return any(path.stem in stems or format_of(path) for path in texts)


def _with_class_list_above(folder: Path) -> Iterator[Path]:
    """Give the next two folders if they have a class list. The working folder's may be any dataset's."""
    for place in folder.parents[:2]:
        if not Path.cwd().is_relative_to(place) and any(map(_names_classes, _listing(place))):
            yield place


def _is_another_part(other: Path, place: Path) -> bool:
    """Whether two neighbours look like parts of one dataset, as train and valid or day1 and day2."""
    if split_named(place.name, strictly=True):
        return bool(split_named(other.name, strictly=True)) and other.is_dir()
    if Path.cwd().is_relative_to(place):  # Its neighbours are not what the user is working on.
        return False
    return re.sub(r"\d+", "0", other.name) == re.sub(r"\d+", "0", place.name) and other.is_dir()


def _names_classes(path: Path) -> bool:
    if path.suffix.lower() == ".names":
        return not (path.with_suffix(".cfg").exists() or is_published_list(path))
    return (is_class_list(path) and not is_published_list(path)) or describes_a_dataset(path)


def _listing(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []
