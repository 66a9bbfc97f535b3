"""CSV with a row for each box. The header says what the columns are, in whichever program's words."""

from collections import defaultdict
from pathlib import Path

from darknet_py.dataset.readers.annotations import Annotation
from darknet_py.dataset.readers.box_columns import Columns, box_columns, columns_of
from darknet_py.dataset.readers.class_ids import class_list_near, name_of_id
from darknet_py.dataset.readers.naming import split_named
from darknet_py.dataset.readers.outlines import from_centre, from_corner
from darknet_py.dataset.readers.pixels import declared_size, number
from darknet_py.dataset.readers.records import UNNAMED, Named, image_name, numbers, reading, shapes_of
from darknet_py.dataset.readers.tables import Row, read_table, table_start
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError

_LARGEST_FRACTION = 1.05
_TELLING_SHARE = 0.05  # A few boxes may hang over the edge, but not so many.


def is_box_table(start: str) -> bool:
    return table_start(start, columns_of) is not None


def read_box_table(tree: Tree, path: Path) -> list[Annotation]:
    header, rows = read_table(path, columns_of)
    columns = box_columns(path, header)
    by_image: dict[str, list[Row]] = defaultdict(list)
    boxes = {}
    for line, row in rows:
        with reading(path, line):
            by_image[image_name(row[columns.image])].append((line, row))
            if any(row[key] for key in columns.box):  # A row with no box lists a background image.
                boxes[line] = numbers(row, *columns.box)
    if _has_scores(path, rows):
        tree.findings.warn(
            "Tables that give each box a score, taken as a detector's output and not read", path
        )
        return []
    relative = all(abs(value) <= _LARGEST_FRACTION for box in boxes.values() for value in box)
    if columns.form == "unsaid":
        _check_corners(path, list(boxes.values()))
    classes = class_list_near(tree, path)
    names = _names({row.get(columns.name, UNNAMED) for line, row in rows if line in boxes}, classes)

    def shape(item: Row) -> Named:
        line, row = item
        name = row.get(columns.name, UNNAMED)
        return names.get(name, name), _corners(columns, boxes[line])

    annotations = []
    for image, its_rows in by_image.items():
        items = [(line, (line, row)) for line, row in its_rows if line in boxes]
        first = its_rows[0][1]
        size = declared_size(*(first.get(key) for key in columns.size))
        shapes, split = shapes_of(tree, path, items, shape) or [], split_named(first.get(columns.split, ""))
        annotations.append(Annotation(path, image, size, shapes, relative=relative, split=split))
    return annotations


def _corners(columns: Columns, box: list[float]) -> tuple[float, ...]:
    if columns.form == "corners":
        return tuple(box)
    return from_centre(*box) if columns.form == "centre" else from_corner(*box)


def _has_scores(path: Path, rows: list[Row]) -> bool:
    """Open Images gives every label a confidence of 1, so only other values tell."""
    for line, row in rows:
        with reading(path, line):
            if 0 < number(row.get("confidence") or row.get("score") or row.get("conf") or 1) < 1:
                return True
    return False


def _check_corners(path: Path, boxes: list[list[float]]) -> None:
    """Accept x and y as the top left corner only if, as centres, they would put boxes outside the image."""
    outside = sum(x < 0.45 * width or y < 0.45 * height for x, y, width, height in boxes)
    if outside < _TELLING_SHARE * len(boxes):
        problem = "the columns x and y could be each box's top left corner, or its centre."
        raise FileError(path, f"{problem} Rename them to left and top, or to x_center and y_center.")


def _names(used: set[str], classes: list[str]) -> dict[str, str]:
    """Return the names for a column of ids. They count from 1 only if the last is past the list's end."""
    if not classes or used <= set(classes) or not all(name.isdecimal() and len(name) < 9 for name in used):
        return {}
    ids = {name: float(name) for name in used}
    first = int(min(ids.values()) > 0 and max(ids.values()) == len(classes))
    return {
        name: name_of_id(each, classes, first) for name, each in ids.items() if each < first + len(classes)
    }
