"""Pascal VOC: one XML file to an image, with boxes in pixels."""

import math
import re
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from darknet_py.dataset.classes import class_name
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.readers.annotations import Annotation, Shape
from darknet_py.dataset.readers.documents import AGAIN, read_xml
from darknet_py.dataset.readers.layout import READING
from darknet_py.dataset.readers.outlines import around_points, from_centre, points_of
from darknet_py.dataset.readers.pairing import read_annotations
from darknet_py.dataset.readers.pixels import declared_size, number, turned_corners
from darknet_py.dataset.readers.records import numbers
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError
from darknet_py.formats.text import read_text
from darknet_py.system.progress import tracked

_CORNERS = "xmin", "ymin", "xmax", "ymax"
_SHAPES = "robndbox", "polygon", "bndbox"
_OF_A_POINT = r"(\d*|_[a-z]+_[a-z]+)"


def voc_files(tree: Tree) -> list[Path]:
    """Return the files that are VOC's by their name or their start, malformed or not."""
    stems, found = tree.stems, []
    for path in tree.ending(".xml"):
        with suppress(FileError):
            if path.stem in stems or re.search(r"(?i)<annotation[\s>]", read_text(path)):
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
        if element.findtext("deleted", "").strip() == "1":  # The first LabelMe keeps what was deleted.
            continue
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
        return _other_shape(element)
    left, top, right, bottom = map(number, values)
    attributes = {each.findtext("name"): each.findtext("value") for each in element.iterfind("attributes/*")}
    return turned_corners(left, top, right, bottom, number(attributes.get("rotation") or 0))


def _other_shape(element: Element) -> tuple[float, ...]:
    """Enclose a rotated box or a polygon, which programs have added to VOC in several ways."""
    for shape in (each for tag in _SHAPES for each in element.findall(tag)):
        values = {each.tag: each.text for each in shape}
        if "cx" in values:  # roLabelImg and labelImg2, in radians.
            x, y, width, height, angle = numbers(values, "cx", "cy", "w", "h", "angle")
            return from_centre(x, y, width, height, math.degrees(angle))
        # The points are <x1> and <y1>, or <x_left_top> and <y_left_top>, or each is a <pt> with <x> and <y>.
        xs, ys = (
            [each.text for each in shape.iter() if re.fullmatch(axis + _OF_A_POINT, each.tag)]
            for axis in "xy"
        )
        if len(xs) == len(ys) > 2:
            return around_points(points_of(list(zip(xs, ys, strict=True))))
    raise ValueError(f"it needs a <bndbox> with {', '.join(_CORNERS)}, a <robndbox> or a <polygon>")


def _counts_from_one(annotations: list[Annotation]) -> bool:
    """Whether pixels count from 1, as in VOC's own files. The boxes at the edges tell."""
    starts = np.round([shape.corners[:2] for each in annotations for shape in each.shapes], 2)
    return starts.min(initial=1) == 1 and (starts == 1).sum() > max((starts == 2).sum(), 1)


def _from_zero(shape: Shape) -> Shape:
    return shape._replace(corners=[value - 1 for value in shape.corners])
