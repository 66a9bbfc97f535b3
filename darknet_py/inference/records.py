"""Detections as Darknet writes them: its JSON, its label files and its result lines."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from darknet_py.inference.boxes import corners
from darknet_py.inference.results import Entry, Result

_PLACE = "\t(left_x: {:4.0f}   top_y: {:4.0f}   width: {:4.0f}   height: {:4.0f})"


def json_frame(result: Result, names: Sequence[str], frame_id: int, filename: str | None) -> str:
    """One image's object in the ``-out`` file, spaced as Darknet does, since some parsers go by line."""
    objects = ", \n".join(f"  {each}" for each in _json_objects(result, names))
    source = "" if filename is None else f' "filename":{json.dumps(filename)}, \n'
    return f'{{\n "frame_id":{frame_id}, \n{source} "objects": [ \n{objects}\n ] \n}}'


def json_line(
    result: Result, names: Sequence[str], frame_id: int, filename: str, counts: object = None
) -> str:
    """The same object on one line, with the frame's size and time."""
    more = {"seconds": result.seconds, "width": result.width, "height": result.height, "counts": counts}
    facts = "".join(f'"{key}":{json.dumps(value)}, ' for key, value in more.items() if value is not None)
    objects = ", ".join(_json_objects(result, names))
    return f'{{"frame_id":{frame_id}, "filename":{json.dumps(filename)}, {facts}"objects":[{objects}]}}\n'


def _json_objects(result: Result, names: Sequence[str]) -> Iterator[str]:
    ids = result.track_ids
    return (
        f'{{"class_id":{class_id}, "name":{json.dumps(names[class_id])}, "relative_coordinates":'
        f'{{"center_x":{x:f}, "center_y":{y:f}, "width":{width:f}, "height":{height:f}}}, '
        f'"confidence":{confidence:f}' + (f', "track_id":{ids[row]}}}' if ids else "}")
        for row, class_id, confidence, (x, y, width, height) in result.entries(names)
    )


def label_file(result: Result) -> str:
    """A row for each box, with its best class."""
    best = (classes[0] for classes in _by_box(result.entries()))
    return "".join("{} {:.4f} {:.4f} {:.4f} {:.4f}\n".format(each.class_id, *each.box) for each in best)


def clipped_labels(result: Result) -> np.ndarray:
    """(n, 5) rows that are fit to train on: each box's best class, and the part of it inside the image."""
    found = result.scores.any(axis=1)
    left, top, right, bottom = corners(result.boxes[found].astype(np.float64)).clip(0, 1)
    boxes = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    rows = np.column_stack([result.scores[found].argmax(axis=1), *boxes])
    return rows[rows[:, 3:].min(axis=1) >= 1e-6]


def demo_lines(result: Result, names: Sequence[str], coordinates: bool) -> Iterator[str]:
    """A line for each box, with all its classes, as ``detector demo`` has them."""
    for classes in _by_box(result.entries(names)):
        left, top, width, height = result.in_pixels(classes[0].box)
        place = _PLACE.format(max(int(left), 0), max(int(top), 0), width, height) * coordinates
        by_id = sorted(classes, key=lambda entry: entry.class_id)
        yield ", ".join(f"{names[each.class_id]}: {each.confidence:.0%} " for each in by_id) + place


def result_lines(result: Result, names: Sequence[str], coordinates: bool) -> Iterator[str]:
    """A line for each class of each box, from left to right."""
    boxes = sorted(_by_box(result.entries(names)), key=lambda classes: result.in_pixels(classes[0].box).left)
    for classes in boxes:
        place = _PLACE.format(*map(_round_half_away, result.in_pixels(classes[0].box))) if coordinates else ""
        for entry in classes:
            yield f"{names[entry.class_id]}: {entry.confidence:.0%}{place}"


def _by_box(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Each box's classes: the best, then the others by id."""
    for _, group in groupby(entries, key=lambda entry: entry.row):
        classes = list(group)
        best = max(classes, key=lambda entry: entry.confidence)
        yield [best, *(entry for entry in classes if entry is not best)]


def _round_half_away(value: float) -> float:
    return math.copysign(math.floor(abs(value) + 0.5), value)
