"""What the columns of a table of boxes are called by the programs that write one."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.images import SUFFIXES
from darknet_py.dataset.readers.tables import plain
from darknet_py.errors import FileError

# Each of these has the most telling name first.
_IMAGE = "imagepath imgpath filepath filename imagename imgname imagefilename imagefile image img file path "
_IMAGE += "imageid imgid fname frame name id"
_NAME = "classname labelname categoryname class label category classes labels name object tag annotationtag "
_NAME += "type classid labelid categoryid"
_ROW_NUMBERS = "unnamed0", "index", "id"
_SPLIT = "split subset set"
_LEFT, _TOP = (
    "xmin minx left xtl bboxx bboxleft upperleftcornerx",
    "ymin miny top ytl bboxy bboxtop upperleftcornery",
)
_WIDTH, _HEIGHT = "bboxwidth boxwidth bboxw w width", "bboxheight boxheight bboxh h height"
_FORMS = [
    ("corners", ("x0", "y0", "x1", "y1")),
    (
        "corners",
        (
            f"{_LEFT} x1",
            f"{_TOP} y1",
            "xmax maxx right xbr x2 lowerrightcornerx",
            "ymax maxy bottom ybr y2 lowerrightcornery",
        ),
    ),
    (
        "centre",
        ("xcenter xcentre centerx centrex cx xc", "ycenter ycentre centery centrey cy yc", _WIDTH, _HEIGHT),
    ),
    ("corner", (f"{_LEFT} x1", f"{_TOP} y1", _WIDTH, _HEIGHT)),
    ("unsaid", ("x", "y", _WIDTH, _HEIGHT)),
]
_SIZE = "imagewidth imgwidth width", "imageheight imgheight height"
_PART_OF_A_BOX = {"xmin", "ymin", "xmax", "ymax", "bbox", "box", "boxes", "bboxes", "bboxx"}
# Tables with no header, by the kinds of their cells: i for an image, n for a number and t for other text.
_HEADERLESS = {
    "(innnn[nt]|i-----)": "image xmin ymin xmax ymax class",  # RetinaNet.
    "innnntnn": "image xmin ymin xmax ymax class width height",  # SKU-110K.
    "inntnnnn": "image width height class xmin ymin xmax ymax",  # TensorFlow's, with its header cut off.
    "[nt]nnnninn": "class left top w h image width height",  # Early makesense.
}


class Columns(NamedTuple):
    """Which of a table's columns holds what. One that it lacks is an empty string."""

    image: str
    name: str
    form: str  # Whether the box is "corners", a "centre" or a "corner" with a size, or x and y are "unsaid".
    box: list[str]
    size: list[str]
    split: str


def columns_of(cells: list[str]) -> list[str] | None:
    """Return the columns' names, if this row is a header or the first row of a table that has none."""
    names = plain(cells)
    if _first(_IMAGE, names) and (_box(names) or _PART_OF_A_BOX & set(names)):
        return names
    kinds = "".join(map(_kind, cells))
    return next(
        (header.split() for pattern, header in _HEADERLESS.items() if re.fullmatch(f"{pattern}-*", kinds)),
        None,
    )


def box_columns(path: Path, header: list[str]) -> Columns:
    if not (found := _box(header)):
        problem = "this table's header does not name four columns for a box."
        raise FileError(path, f"{problem} Give each row the columns xmin, ymin, xmax and ymax.")
    form, box = found
    image = _first(_IMAGE, header)
    rest = [column for column in header if column not in (image, *box)]
    name, size, split = _first(_NAME, rest), [_first(each, rest) for each in _SIZE], _first(_SPLIT, rest)
    if twice := [column for column in (image, name, *box) if header.count(column) > 1]:
        raise FileError(path, f"two columns are called {twice[0]}. Rename or remove one of them.")
    if {"x3", "y3"} <= set(header) or {"angle", "rotation", "theta"} & set(header):
        raise FileError(
            path, "this table has rotated boxes, which are not read from CSV. Export them as DOTA text."
        )
    if not name and (unknown := [column for column in rest if column not in (*size, split, *_ROW_NUMBERS)]):
        problem = (
            f"no column is called class or label, though it may be one of these: {', '.join(unknown)[:200]}."
        )
        raise FileError(path, f"{problem} Rename the one that holds the classes to class, or add one.")
    return Columns(image, name, form, box, size, split)


def _first(words: str, header: list[str]) -> str:
    return next((word for word in words.split() if word in header), "")


def _box(header: list[str]) -> tuple[str, list[str]] | None:
    found = ((form, [_first(words, header) for words in sides]) for form, sides in _FORMS)
    return next(((form, box) for form, box in found if all(box)), None)


def _kind(cell: str) -> str:
    if os.path.splitext(cell)[1].lower() in SUFFIXES:  # noqa: PTH122  (a Path of every cell is slow)
        return "i"
    return "n" if re.fullmatch(r"-?\d[\d.,]*([eE][-+]?\d+)?", cell) else "t" if cell else "-"
