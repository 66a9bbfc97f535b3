"""Label files: where an image's is, and the boxes in it."""

import re
from collections import Counter
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats.text import Line, read_lines

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_COCO_FOLDERS = {"train2014", "val2014", "train2017", "val2017"}
LARGEST_FRACTION = 2  # A box may hang over the edge, but anything above this is in other units.
_SLACK = 0.02  # Of the image. A keypoint may lie this far outside its box.
_ROW = "A row is: class x_centre y_centre width height."
_TRACKED = "a confidence and a track's id, as a tracker writes them. Track again without save_conf."


class Oddity(Enum):
    """A row that can be read, but that its owner should hear about: what it is, and what is done."""

    DECIMAL_COMMAS = "Label rows with decimal commas, read as points"
    SEPARATORS = "Label rows with commas or semicolons between the fields, read as spaces"
    POLYGON = "Polygons among the labels, each replaced by its enclosing box"
    KEYPOINTS = "Label rows with keypoints after the box, of which the box is used"
    TRACK_IDS = "Label rows with a track's id, of which the box is used"
    ZERO_SIZE = "Boxes of zero size, left out"
    OFF_CENTRE = "Boxes whose centre is not inside the image, clipped or skipped in training"
    DUPLICATE = "Label rows that repeat an earlier row, left out"

    def describe(self, as_darknet: bool) -> str:
        return self.value.replace("left out", "kept as in Darknet") if as_darknet else self.value


class Labels(NamedTuple):
    """The boxes of one label file, and what is odd or wrong in it."""

    boxes: np.ndarray  # float32 (n, 5): class, then centre and size as fractions of the image.
    oddities: list[tuple[Oddity, int]]  # With their lines.
    problems: list[FileError]
    lines: list[int]  # The line of each box.


def label_paths(image: Path) -> list[Path]:
    """Return the places where an image's label file may be, with Darknet's own first."""
    beside = image.with_suffix(".txt")
    parts = beside.parts
    places = [beside]
    for index in reversed(range(len(parts) - 1)):
        if parts[index].lower() in ("images", "jpegimages"):
            parallel = Path(*parts[:index], "labels", *parts[index + 1 :])
            as_darknet = parts[index] == "JPEGImages" or parts[index + 1] in _COCO_FOLDERS
            places.insert(0 if as_darknet else len(places), parallel)
    return places


class LabelReader:
    """Reads the label files of one dataset, since only all its rows together tell keypoints from polygons.

    With ``as_darknet``, repeated rows and boxes of zero size stay. With ``keypoints``, the dataset has said
    that its long rows are those.
    """

    def __init__(self, classes: int, as_darknet: bool = False, keypoints: bool = False) -> None:
        self._classes, self._as_darknet, self._keypoints = classes, as_darknet, keypoints
        self._long_rows: Counter[Oddity | None] = Counter()  # None counts those that could be either.
        self._lengths: set[int] = set()
        self._first: dict[Oddity | None, tuple[Path, int]] = {}
        self._tracked_rows = 0  # Those that could end in a confidence and track 1, or in a polygon's corner.

    def read(self, path: Path) -> Labels:
        return self.parse(path, read_lines(path))

    def parse(self, path: Path, text: list[Line]) -> Labels:
        boxes: list[tuple[float, ...]] = []
        seen = set()
        oddities, problems, lines = [], [], []
        for number, line in text:
            found: list[Oddity] = []
            try:
                rows = self._boxes(_fields(line, found), found, (path, number))
            except ValueError as error:
                problems.append(FileError(path, str(error), number))
                continue
            for box in rows:
                found += [Oddity.DUPLICATE] * (box in seen)
                if self._as_darknet or (box not in seen and all(box[3:])):
                    boxes.append(box)
                    lines.append(number)
                seen.add(box)
            oddities += [(oddity, number) for oddity in found]
        return Labels(np.array(boxes, np.float32).reshape(-1, 5), oddities, problems, lines)

    def doubts(self) -> list[FileError]:
        """After the last file, return an error if the long rows could be polygons or something else."""
        counts = self._long_rows
        if 2 * self._tracked_rows > counts.total():
            path, line = next(iter(self._first.values()))
            return [FileError(path, f"rows like this one seem to end in {_TRACKED}", line)]
        if counts[Oddity.KEYPOINTS] and counts.total() > counts[Oddity.KEYPOINTS]:
            path, line = self._first[Oddity.KEYPOINTS]
        elif counts[None] > counts[Oddity.POLYGON] and len(self._lengths) == 1:
            path, line = self._first[None]
        else:
            return []
        problem = "rows like this one could be polygons, or boxes that are followed by keypoints."
        return [FileError(path, f"{problem} Export the labels as boxes, with five fields in a row.", line)]

    def _boxes(self, fields: list[str], found: list[Oddity], place: tuple[Path, int]) -> list[tuple]:
        if not (self._as_darknet or self._keypoints):  # Darknet would take the id for the next box's class.
            fields = _without_track_id(fields, found)
        kind = Oddity.KEYPOINTS if self._keypoints and len(fields) > 5 else _long_row(fields)
        rows = [fields[:5]] if kind is Oddity.KEYPOINTS else _rows(fields)
        if len(rows) == 1 and (track := _track_after_confidence(rows[0])):
            if track > 1:
                raise ValueError(f"this row ends in {_TRACKED}")
            self._tracked_rows += 1
        boxes = [_box(row, self._classes, found) for row in rows]
        found += [Oddity.KEYPOINTS] * (kind is Oddity.KEYPOINTS)
        if len(fields) > 5 and len(rows) == 1:
            self._long_rows[kind] += 1
            self._lengths.add(len(fields))
            self._first.setdefault(kind, place)
        return boxes


def read_labels(path: Path, classes: int, as_darknet: bool = False) -> Labels:
    """Read one label file, without regard to the rest of its dataset."""
    return LabelReader(classes, as_darknet).read(path)


def _without_track_id(fields: list[str], found: list[Oddity]) -> list[str]:
    """Drop the whole number that CVAT and Ultralytics put last in a row, and FairMOT after the class."""
    boxes_or_keypoints = len(fields) > 6 and (len(_rows(fields)) > 1 or _long_row(fields) is Oddity.KEYPOINTS)
    if len(fields) < 6 or len(fields) % 2 or boxes_or_keypoints:
        return fields
    for index in (len(fields) - 1, 1) if len(fields) == 6 else (len(fields) - 1,):
        if fields[index].isdecimal() or fields[index] == "-1":
            found.append(Oddity.TRACK_IDS)
            return fields[:index] + fields[index + 1 :]
    return fields


def _track_after_confidence(fields: list[str]) -> float:
    """Return the whole number that ends a row of fractions such as Ultralytics' tracker writes, or else 0."""
    if len(fields) < 7 or len(fields) % 2 == 0 or not all(map(_NUMBER.fullmatch, fields)):
        return 0
    fractions = all(0 <= float(field) <= 1 for field in fields[1:-1]) and not fields[-2].isdecimal()
    return float(fields[-1]) if fractions and fields[-1].isdecimal() else 0


def _long_row(fields: list[str]) -> Oddity | None:
    """Tell whether a row of more than five fields is keypoints or a polygon. None means either."""
    if len(fields) < 7 or not all(map(_NUMBER.fullmatch, fields)):
        return Oddity.POLYGON
    x, y, width, height, *rest = map(float, fields[1:])

    def inside(step: int) -> bool:
        points = [point for point in zip(rest[::step], rest[1::step], strict=False) if any(point)]
        return all(abs(a - x) <= width / 2 + _SLACK and abs(b - y) <= height / 2 + _SLACK for a, b in points)

    visibility = set(rest[2::3])
    if len(rest) % 3 == 0 and visibility <= {0, 1, 2} and (2 in visibility or len(rest) % 2 or inside(3)):
        several_boxes = len(_rows(fields)) > 1 and all(map(float, fields[8::5]))
        return Oddity.POLYGON if several_boxes else Oddity.KEYPOINTS
    if len(rest) % 2 or not inside(2):
        return Oddity.POLYGON
    # A small polygon lies inside that box too, but not around its centre, and its second corner is no stray.
    points, centre = np.reshape(rest, (-1, 2)), np.array([x, y])
    low, high = np.minimum(points.min(0), centre), np.maximum(points.max(0), centre)
    stray = (np.abs([width, height] - (low + high) / 2) > 1.5 * (high - low).max()).any()
    return None if stray or ((low < centre) & (centre < high)).all() else Oddity.POLYGON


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
    """Divide a line into its boxes. It may hold several, since Darknet ignores line breaks."""
    later_ids = fields[5::5]
    if len(fields) % 5 == 0 and all(field.isdecimal() for field in later_ids):
        could_be_polygon = len(fields) % 2 == 1 and later_ids and set(later_ids) <= {"0", "1"}
        if not could_be_polygon:
            return [fields[start : start + 5] for start in range(0, len(fields), 5)]
    return [fields]


def _box(fields: list[str], classes: int, found: list[Oddity]) -> tuple[float, ...]:
    """Read one box, or raise ``ValueError`` with the cause and the fix."""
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
    if (largest := max(values, key=abs)) and abs(largest) > LARGEST_FRACTION:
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
