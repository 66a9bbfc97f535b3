"""Pascal VOC: one XML file to an image, with boxes in pixels."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from darknet_py.dataset.classes import class_name
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.readers.annotations import Annotation, Shape
from darknet_py.dataset.readers.documents import AGAIN, read_xml
from darknet_py.dataset.readers.layout import READING
from darknet_py.dataset.readers.namesakes import Namesakes
from darknet_py.dataset.readers.naming import folded, split_named
from darknet_py.dataset.readers.pairing import read_annotations
from darknet_py.dataset.readers.pixels import declared_size, number, turned_corners
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_LIST_FILE
from darknet_py.formats.lists import typed_path
from darknet_py.formats.text import read_lines, read_text
from darknet_py.system.progress import tracked

_CORNERS = "xmin", "ymin", "xmax", "ymax"


def voc_files(tree: Tree) -> list[Path]:
    """Those that are VOC's by their name or their start, malformed or not."""
    stems, found = Namesakes(tree.images), []
    for path in tree.ending(".xml"):
        with suppress(FileError):
            if path.stem in stems or re.search(r"<annotation[\s>]", read_text(path)):
                found.append(path)
    return found


def read_voc(tree: Tree, paths: list[Path]) -> Dataset:
    annotations = []
    for path in tracked(READING, paths):
        with tree.findings.gathering():
            annotations.append(_read(tree, path))
    if from_one := _counts_from_one(annotations):
        annotations = [each._replace(shapes=[*map(_from_zero, each.shapes)]) for each in annotations]
    dataset = read_annotations(tree, "Pascal VOC XML", annotations, True)
    if from_one:
        dataset.notes.append("Boxes at the edge start at 1 and none at 0, so pixels are counted from 1.")
    _split_by_image_sets(tree, dataset)
    return dataset


def _read(tree: Tree, path: Path) -> Annotation:
    root = read_xml(path)
    if root.tag != "annotation":
        raise FileError(
            path, f"Pascal VOC XML starts with <annotation>, but this has <{root.tag[:40]}>. {AGAIN}"
        )
    objects = []
    # Only an object's own children count: its parts, such as a person's hands, have names and boxes too.
    for index, element in enumerate([*root.findall("object"), *root.findall("objects/object")], 1):
        try:
            name = class_name(element.findtext("name"), path)
            boxes = element.findall("bndbox") or [element]
            objects += [Shape(name, _corners(element, box), f"object {index}") for box in boxes]
        except ValueError as error:
            raise FileError(path, f"object {index}: {error}. {AGAIN}") from None
        if element.findtext("difficult", "").strip() == "1":
            tree.findings.warn("Boxes marked difficult, kept like any other", f"{path}, object {index}")
        if element.find("part") is not None:
            tree.findings.warn("Objects with parts, taken whole and without them", f"{path}, object {index}")
    size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
    return Annotation(path, root.findtext("filename", "").strip(), size, objects)


def _corners(element: Element, box: Element) -> tuple[float, ...]:
    values = [box.findtext(corner) for corner in _CORNERS]
    if None in values:
        raise ValueError(f"it needs a <bndbox> with {', '.join(_CORNERS)}")
    left, top, right, bottom = map(number, values)
    attributes = {each.findtext("name"): each.findtext("value") for each in element.iterfind("attributes/*")}
    return turned_corners(left, top, right, bottom, number(attributes.get("rotation") or 0))


def _counts_from_one(annotations: list[Annotation]) -> bool:
    """VOC's own files do, and Darknet's script takes 1 off. Many programs count from 0. The edges tell."""
    starts = np.round([shape.corners[:2] for each in annotations for shape in each.shapes], 2)
    return starts.min(initial=1) == 1 and (starts == 1).sum() > max((starts == 2).sum(), 1)


def _from_zero(shape: Shape) -> Shape:
    return shape._replace(corners=[value - 1 for value in shape.corners])


def _split_by_image_sets(tree: Tree, dataset: Dataset) -> None:
    """Follow any image sets. Lists for one class, such as dog_train.txt, give way to whole ones."""
    whole: dict[Path, list[tuple[str, Path]]] = defaultdict(list)
    by_class: dict[Path, list[tuple[str, Path]]] = defaultdict(list)
    for path in tree.ending(".txt"):
        above = [folded(part) for part in path.parent.parts[-2:]]
        if above == ["imagesets", "main"] or "imagesets" in above[1:]:
            home = path.parents[1 + (above[1] == "main")]
            (prefix, _, name) = folded(path.stem).rpartition("_")
            if split_named(name, strictly=True) and path.stat().st_size:
                (by_class if prefix else whole)[home].append((name, path))
    samples = {sample.image: sample for sample in dataset.samples}
    if whole or by_class:
        for sample in dataset.samples:
            sample.splits = set()
    stems = Namesakes(samples)
    for home, paths in (by_class | whole).items():
        for name, path in sorted(paths, key=lambda item: item[0] == "trainval"):
            for line, text in read_lines(path, LARGEST_LIST_FILE):
                # A class's list ends each line with whether the image has that class.
                given = typed_path(text if home in whole else re.sub(r"\s+(-1|0|1)$", "", text[:5000]))
                near = home / given.parent
                found = stems.near(given.name, near) or stems.near(given.stem, near)
                found = [image for image in found if image.is_relative_to(home)] or found
                found = [image for image in found if image.parent.name == given.parent.name] or found
                if not found and not text.startswith("#"):
                    problem = f"{text[:300]} is not an image of the dataset. Correct or remove the line."
                    tree.bad_images.append(FileError(path, problem, line))
                for image in found:
                    if name != "trainval" or "valid" not in samples[image].splits:
                        samples[image].splits.add(split_named(name) or "train")
