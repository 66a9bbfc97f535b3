"""Text labels whose rows have a class's name and corners in pixels, as KITTI's, OIDv4's and DOTA's do."""

import re
from contextlib import suppress
from pathlib import Path

from darknet_py.dataset.classes import class_name
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.readers.annotations import Annotation, Shape
from darknet_py.dataset.readers.layout import READING
from darknet_py.dataset.readers.outlines import around_points, points_of
from darknet_py.dataset.readers.pairing import with_boxes
from darknet_py.dataset.readers.pixels import number
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.text import Line, read_lines
from darknet_py.system.progress import tracked

_SAMPLED = 20
_IGNORED = "dontcare"  # KITTI's name for a region that was not labelled.
_KITTI_NUMBERS = 14, 15  # The second has a score.
_DOTA_HEADER = "imagesource:", "gsd:", "acquisition"
_ROW = "A row is: name left top right bottom, or KITTI's fifteen fields, or DOTA's four corners and a name."


def has_named_rows(paths: list[Path]) -> bool:
    """Whether most files start with a named row in pixels. A name before fractions is a YOLO fault."""
    rows = []
    for path in paths[:: len(paths) // _SAMPLED + 1] if len(paths) > 1000 else paths:
        with suppress(FileError):
            rows += [text for _, text in _rows(path)[:1]]
    named = 0
    for text in rows:
        with suppress(ValueError):
            named += max(_parsed(text)[1]) > 2
    return named > len(rows) / 2


def read_named_rows(tree: Tree, samples: list[Sample], listed: list[str]) -> Dataset:
    pairs = {}
    for sample in tracked(READING, samples):
        with tree.findings.gathering():
            if path := sample.label_file:
                pairs[sample] = Annotation(path, sample.image.name, None, _read(tree, path))
    used = {shape.name for each in pairs.values() for shape in each.shapes}
    names = listed if used <= set(listed) else []
    return with_boxes(tree, "text labels with names and corners", samples, pairs, names)


def _rows(path: Path) -> list[Line]:
    return [line for line in read_lines(path) if not line.text.lower().startswith(_DOTA_HEADER)]


def _read(tree: Tree, path: Path) -> list[Shape]:
    rows = []
    for line, text in _rows(path):
        try:
            name, (left, top, right, bottom) = _parsed(text)
        except ValueError as error:
            raise FileError(path, f"{error}. {_ROW}", line) from None
        if name.casefold() == _IGNORED:
            tree.findings.warn("Regions marked DontCare, left out", f"{path}:{line}")
        elif right < left or bottom < top:
            raise FileError(path, f"these are not corners. Are the last two a size? {_ROW}", line)
        else:
            rows.append(Shape(class_name(name, path, line), (left, top, right, bottom), line))
    return rows


def _is_dota(fields: list[str], words: list[int]) -> bool:
    """Whether a row is four corners, a name and perhaps a flag for difficult. The name may be a number."""
    if words:
        return words[0] == 8
    return len(fields) == 10 and fields[-1] in ("0", "1", "2") and max(map(number, fields[1:8])) > 2


def _parsed(text: str) -> tuple[str, list[float]]:
    """Return the name, which may have several words and come first or last, and the corners."""
    fields = re.split(r"[\s,;]+", text.strip(",;"))
    words = [
        index for index, field in enumerate(fields) if not re.fullmatch(r"[-+.\de]*\d\.?", field, re.ASCII)
    ]
    if _is_dota(fields, words):
        name = fields[8:-1] if len(fields) > 9 and fields[-1] in ("0", "1", "2") else fields[8:]
        return " ".join(name), list(around_points(points_of(fields[:8])))
    if not words:
        raise ValueError("this row has no class name")
    first = words[0] == 0
    name, values = (fields[: words[-1] + 1], fields[words[-1] + 1 :]) if first else (fields[4:], fields[:4])
    if first and len(values) in _KITTI_NUMBERS:
        values = values[3:7]
    if len(values) != 4 or (not first and words[0] != 4):
        raise ValueError("this row does not have four numbers for its box")
    return " ".join(name), [number(value) for value in values]
