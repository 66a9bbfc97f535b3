"""Label files: where an image's is, and the boxes in it."""

import re
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats.text import read_lines

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_COCO_FOLDERS = {"train2014", "val2014", "train2017", "val2017"}
_LARGEST_FRACTION = 2  # A box may hang over the edge, but anything above this is in other units.
_ROW = "A row is: class x_centre y_centre width height."


class Oddity(Enum):
    """A row that can be read, but that its owner should hear about: what it is, and what is done."""

    DECIMAL_COMMAS = "Label rows with decimal commas, read as points"
    SEPARATORS = "Label rows with commas or semicolons between the fields, read as spaces"
    POLYGON = "Polygons among the labels, each replaced by its enclosing box"
    ZERO_SIZE = "Boxes of zero size, skipped in training and counted in the mAP"
    OFF_CENTRE = "Boxes whose centre is not inside the image, clipped or skipped in training"
    DUPLICATE = "Label rows that repeat an earlier row, all kept"


class Labels(NamedTuple):
    """The boxes of one label file, and what is odd or wrong in it."""

    boxes: np.ndarray  # float32 (n, 5): class, then centre and size as fractions of the image.
    oddities: list[tuple[Oddity, int]]  # With their lines.
    problems: list[FileError]


def label_paths(image: Path) -> list[Path]:
    """Where the image's label file may be, best first. Where Darknet would look comes first."""
    beside = image.with_suffix(".txt")
    parts = beside.parts
    places = [beside]
    for index in reversed(range(len(parts) - 1)):
        if parts[index].lower() in ("images", "jpegimages"):
            parallel = Path(*parts[:index], "labels", *parts[index + 1 :])
            as_darknet = parts[index] == "JPEGImages" or parts[index + 1] in _COCO_FOLDERS
            places.insert(0 if as_darknet else len(places), parallel)
    return places


def read_labels(path: Path, classes: int) -> Labels:
    boxes: list[tuple[float, ...]] = []
    seen = set()
    oddities, problems = [], []
    for number, line in read_lines(path):
        found: list[Oddity] = []
        try:
            rows = [_box(fields, classes, found) for fields in _rows(_fields(line, found))]
        except ValueError as error:
            problems.append(FileError(path, str(error), number))
            continue
        for box in rows:
            if box in seen:
                found.append(Oddity.DUPLICATE)
            seen.add(box)
        boxes += rows
        oddities += [(oddity, number) for oddity in found]
    return Labels(np.array(boxes, np.float32).reshape(-1, 5), oddities, problems)


def _fields(line: str, found: list[Oddity]) -> list[str]:
    text = line.partition("#")[0].replace('"', " ").replace("\N{MINUS SIGN}", "-")
    fields = text.replace(";", " ").split()
    if "," in text or ";" in text:
        # Decimal commas leave the fields apart by other means; commas between the fields do not.
        fields = [field for field in (each.strip(",") for each in fields) if field]
        decimal = [field for field in fields if "," in field]
        if decimal and len(fields) >= 5 and all(map(_DECIMAL_COMMA.fullmatch, decimal)):
            found.append(Oddity.DECIMAL_COMMAS)
            return [field.replace(",", ".") for field in fields]
        fields = " ".join(fields).replace(",", " ").split()
        if fields:
            found.append(Oddity.SEPARATORS)
    return fields


def _rows(fields: list[str]) -> list[list[str]]:
    """Line breaks mean nothing to Darknet, so a line may hold several boxes."""
    later_ids = fields[5::5]
    if len(fields) % 5 == 0 and all(field.isdecimal() for field in later_ids):
        could_be_polygon = len(fields) % 2 == 1 and later_ids and set(later_ids) <= {"0", "1"}
        if not could_be_polygon:
            return [fields[start : start + 5] for start in range(0, len(fields), 5)]
    return [fields]


def _box(fields: list[str], classes: int, found: list[Oddity]) -> tuple[float, ...]:
    """Raises ``ValueError`` with the cause and the fix."""
    if len(fields) < 5 or len(fields) % 2 == 0:
        extra = " Remove the sixth if it is a confidence." if len(fields) == 6 else ""
        raise ValueError(f"this row has {len(fields)} fields, not 5. {_ROW}{extra}")
    class_id = float(fields[0]) if _NUMBER.fullmatch(fields[0]) else -1.0
    if not (class_id.is_integer() and 0 <= class_id < classes):
        ids = f"a whole number from 0 to {classes - 1}"
        raise ValueError(f"the class is {fields[0][:20]!r}, but it must be {ids}: class ids start at 0.")
    for field in fields[1:]:
        if not _NUMBER.fullmatch(field):
            raise ValueError(f"{field[:20]!r} is not a number. {_ROW}")
    values = [float(field) for field in fields[1:]]
    if (largest := max(values, key=abs)) and abs(largest) > _LARGEST_FRACTION:
        fix = "Divide by the image's width and height, so that all are from 0 to 1."
        raise ValueError(f"{largest:g} looks like pixels, but boxes are fractions of the image. {fix}")
    if len(values) > 4:
        found.append(Oddity.POLYGON)
        left, right, top, bottom = min(values[::2]), max(values[::2]), min(values[1::2]), max(values[1::2])
        values = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    x, y, width, height = values
    if width < 0 or height < 0:
        raise ValueError(f"this box has a negative width or height. {_ROW}")
    if width == 0 or height == 0:
        found.append(Oddity.ZERO_SIZE)
    elif not (0 <= x <= 1 and 0 <= y <= 1) or x == y == 0:
        found.append(Oddity.OFF_CENTRE)
    return class_id, x, y, width, height
