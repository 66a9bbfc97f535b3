"""One list of all boxes, as keras-yolo3 reads it: a line for each image, with its path and then its boxes."""

import re
from pathlib import Path

from darknet_py.dataset.images import SUFFIXES
from darknet_py.dataset.readers.annotations import Annotation, Shape
from darknet_py.dataset.readers.class_ids import class_list_near, name_of_id
from darknet_py.dataset.readers.pixels import number
from darknet_py.dataset.readers.records import reading
from darknet_py.dataset.readers.tree import Tree
from darknet_py.formats.limits import LARGEST_LIST_FILE
from darknet_py.formats.text import read_lines

# A path may have spaces, so it ends at the image's suffix.
_END_OF_PATH = re.compile(f"({'|'.join(map(re.escape, sorted(SUFFIXES)))})[\"']?(?=[\\s,;]|$)", re.IGNORECASE)
_A_BOX = re.compile(r"\s[-\d.]{1,30}(, ?[-\d.]{1,30}){4}(\s|$)")
_LINE = "a line is an image's path, and then left,top,right,bottom,class for each box"


def is_box_list(start: str) -> bool:
    return any(_A_BOX.search(_divided(line)[1]) for line in start.split("\n"))


def read_box_list(tree: Tree, path: Path) -> list[Annotation]:
    names, annotations = class_list_near(tree, path), []
    for line, text in read_lines(path, LARGEST_LIST_FILE):
        if text.startswith("#"):
            continue
        image, rest = _divided(text)
        with reading(path, line):
            boxes = [box.split(",") for box in re.sub(", ", ",", rest.strip(",; \t")).split()]
            if not image or any(len(box) != 5 for box in boxes):
                raise ValueError(f"this line has something else, but {_LINE}")
            shapes = [
                Shape(name_of_id(number(box[4]), names), tuple(map(number, box[:4])), line) for box in boxes
            ]
        annotations.append(Annotation(path, image, None, shapes, classes=names))
    return annotations


def _divided(text: str) -> tuple[str, str]:
    """Return a line's path and the rest of it, or two empty strings if it has no path."""
    found = _END_OF_PATH.search(text)
    return (text[: found.end()].strip("\"'"), text[found.end() :]) if found else ("", "")
