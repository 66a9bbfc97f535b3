"""Create ML's JSON: a list of images, whose boxes are given by their centre and size in pixels."""

from pathlib import Path

from darknet_py.dataset.readers.annotations import Annotation
from darknet_py.dataset.readers.documents import read_json
from darknet_py.dataset.readers.outlines import from_centre
from darknet_py.dataset.readers.records import (
    Named,
    image_name,
    listed,
    numbered,
    numbers,
    reading,
    record,
    shapes_of,
)
from darknet_py.dataset.readers.tree import Tree


def read_createml(tree: Tree, path: Path) -> list[Annotation]:
    content, annotations = read_json(path), []
    for place, item in numbered("image", content if isinstance(content, list) else [content]):
        with reading(path, place):
            entry = record(item)
            # Apple's own examples spell both keys in two ways.
            image = image_name(entry.get("image") or entry.get("imagefilename"))
            boxes = listed(entry.get("annotations", entry.get("annotation")), '"annotations"')
        shapes = shapes_of(tree, path, numbered(f"{place}, box", boxes), _shape)
        annotations.append(Annotation(path, image, None, shapes or []))
    return annotations


def _shape(item: object) -> Named:
    box = record(item)
    coordinates = record(box.get("coordinates"), '"coordinates"')
    return box.get("label"), from_centre(*numbers(coordinates, "x", "y", "width", "height"))
