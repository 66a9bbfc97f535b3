"""Finds the dataset that a folder of images belongs to, so that new labels can join it."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import image_size
from darknet_py.dataset.readers.class_lists import CLASS_LISTS, agreed_classes
from darknet_py.dataset.readers.naming import split_named
from darknet_py.dataset.readers.recognise import describes_a_dataset, read_labels_in
from darknet_py.dataset.readers.tree import Tree

_INNER_FOLDER = re.compile(r"(jpeg)?images|labels|imgs?\d?|obj|dataset-[0-9a-f]{6}", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"ann(ot\w*|s)?|labels?(txt|_2)?|xmls?|gt", re.IGNORECASE)


def dataset_around(folder: Path, findings: Findings) -> Dataset:
    """Read the labels and the class list that ``init`` would find for the images in ``folder``.

    The result's ``source`` is the dataset's top folder, and all its paths are resolved. It has no samples if
    there are no labels, and no classes if there is no list either. Images are not checked, and problems in
    single label files are left in ``findings``.
    """
    folder = folder.resolve()
    for root in _possible_roots(folder):
        tree = Tree(root, False, own := Findings(), size_of=image_size)
        dataset = read_labels_in(tree) or Dataset(root, "no labels", agreed_classes(tree))
        labelled = any(sample.label_file for sample in dataset.samples)
        # A .names file above a folder with no labels at all is likely to be some model's.
        listed = any(path.suffix.lower() != ".names" for path in dataset.classes.files)
        if labelled or listed or root == folder:
            break
    findings.problems += own.problems
    return replace(dataset, source=root)


def _possible_roots(folder: Path) -> list[Path]:
    """Return the folders that may be the top of the dataset, the highest first and ``folder`` last."""
    roots = [folder]
    for place in folder, *folder.parents:
        inner = _INNER_FOLDER.fullmatch(place.name) or split_named(place.name, strictly=True)
        if not inner and any(map(_names_classes, _listing(place))):
            break
        if any(_names_classes(path) or _holds_labels(path) for path in _listing(place.parent)):
            roots.insert(0, place.parent)
        if not inner:
            break
    return roots


def _names_classes(path: Path) -> bool:
    if path.suffix.lower() == ".names":
        return not path.with_suffix(".cfg").exists()
    return path.name.lower() in CLASS_LISTS or describes_a_dataset(path)


def _holds_labels(path: Path) -> bool:
    return bool(_LABEL_FOLDER.fullmatch(path.stem))


def _listing(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []
