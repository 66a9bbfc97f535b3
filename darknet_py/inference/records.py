"""Formats detections as Darknet does, as JSON, as CSV, as label rows and as printed lines."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import groupby
from pathlib import Path

import numpy as np

from darknet_py.inference.boxes import corners
from darknet_py.inference.results import Box, ClassScore, FrameResult, Result
from darknet_py.system.atomic import growing_file

Target = Path | Callable[[str], object] | None  # A file, or a function that takes the text.

_COLUMNS = ("filename", "frame_id", "seconds", "track_id", "class_id", "name", "confidence", *Box._fields)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PLACE = "\t(left_x: {:4.0f}   top_y: {:4.0f}   width: {:4.0f}   height: {:4.0f})"


@contextmanager
def json_writer(target: Target, as_array: bool, live: bool = False) -> Iterator[Callable[[str], None]]:
    """Give a function that adds a record, to Darknet's array or as a line.

    An earlier file is replaced only at the end, unless the source is ``live`` and so has no end.
    """
    started = False

    def add(record: str) -> None:
        nonlocal started
        append((", \n" if started else "[\n") * as_array + record)
        started = True

    with (
        growing_file(target, in_place=live or not (as_array or target.is_file()))
        if isinstance(target, Path)
        else nullcontext(target or (lambda text: None))
    ) as append:
        try:
            yield add
        finally:
            if started and as_array:
                append("\n]\n")


def json_frame(found: FrameResult, with_source: bool = True) -> str:
    """Format one image's record with Darknet's spacing, since some parsers go by line."""
    objects = ", \n".join(f"  {each}" for each in _json_objects(found.result, found.names))
    source = f' "filename":{json.dumps(str(found.source))}, \n' * with_source
    return f'{{\n "frame_id":{found.frame_id}, \n{source} "objects": [ \n{objects}\n ] \n}}'


def json_line(found: FrameResult) -> str:
    """Format the same record as one line, with the frame's time, size and counts."""
    result = found.result
    facts = {"frame_id": found.frame_id, "filename": found.filename, "seconds": result.seconds}
    facts |= {"width": result.width, "height": result.height, "counts": found.counts}
    start = "".join(f'"{key}":{json.dumps(value)}, ' for key, value in facts.items() if value is not None)
    return f'{{{start}"objects":[{", ".join(_json_objects(result, found.names))}]}}\n'


def _json_objects(result: Result, names: Sequence[str]) -> Iterator[str]:
    ids = result.track_ids
    return (
        f'{{"class_id":{class_id}, "name":{json.dumps(names[class_id])}, "relative_coordinates":'
        f'{{"center_x":{x:f}, "center_y":{y:f}, "width":{width:f}, "height":{height:f}}}, '
        f'"confidence":{confidence:f}' + (f', "track_id":{ids[row]}}}' if ids else "}")
        for row, class_id, confidence, (x, y, width, height) in result.entries(names)
    )


@contextmanager
def csv_writer(target: Target, live: bool) -> Iterator[Callable[[FrameResult], None]]:
    """Give a function that adds a row for each object of a frame. The file is replaced as the JSON is."""
    started = False

    def add(found: FrameResult) -> None:
        nonlocal started
        times = [zone["seconds"] for zone in (found.counts or {}).get("zones", ())]
        heading = [*_COLUMNS, *(f"zone_{number + 1}_seconds" for number in range(len(times)))]
        rows: list[list[object]] = [] if started else [[*heading]]
        for each in found.tracks or found.detections:
            track = getattr(each, "track_id", None)
            frame = found.filename, found.frame_id, found.seconds
            about = track, each.class_id, each.name, round(each.confidence, 6)
            box = (round(value, 2) for value in each.box)
            rows.append([*frame, *about, *box, *(seconds.get(track) for seconds in times)])
        started = True
        write(csv_bytes(rows).decode().replace("\r\n", "\n"))  # Windows' standard output adds its own.

    with json_writer(target, as_array=False, live=live) as write:
        yield add


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Format rows as CSV. Text that a spreadsheet would run as a formula gets a quote in front."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode(errors="backslashreplace")


def label_rows(result: Result, clipped: bool) -> np.ndarray:
    """Return an (n, 5) row for each box, with its best class. Clipping makes them fit to train on."""
    found = result.scores.any(axis=1)
    classes, boxes = result.scores[found].argmax(axis=1), result.boxes[found].astype(np.float64)
    if not clipped:
        return np.column_stack([classes, boxes])
    left, top, right, bottom = corners(boxes).clip(0, 1)
    rows = np.column_stack([classes, (left + right) / 2, (top + bottom) / 2, right - left, bottom - top])
    return rows[rows[:, 3:].min(axis=1) >= 1e-6]


def demo_lines(result: Result, names: Sequence[str], coordinates: bool) -> Iterator[str]:
    """Give a line for each box, with all its classes, as ``detector demo`` prints them."""
    for classes in _by_box(result.entries(names)):
        left, top, width, height = result.in_pixels(classes[0].box)
        place = _PLACE.format(max(int(left), 0), max(int(top), 0), width, height) * coordinates
        by_id = sorted(classes, key=lambda entry: entry.class_id)
        yield ", ".join(f"{names[each.class_id]}: {each.confidence:.0%} " for each in by_id) + place


def result_lines(result: Result, names: Sequence[str], coordinates: bool) -> Iterator[str]:
    """Give a line for each class of each box, from left to right."""
    boxes = sorted(_by_box(result.entries(names)), key=lambda classes: result.in_pixels(classes[0].box).left)
    for classes in boxes:
        place = _PLACE.format(*map(_round_half_away, result.in_pixels(classes[0].box))) if coordinates else ""
        for entry in classes:
            yield f"{names[entry.class_id]}: {entry.confidence:.0%}{place}"


def _by_box(entries: Iterable[ClassScore]) -> Iterator[list[ClassScore]]:
    """Group the entries by box, with the best class first and the others by id."""
    for _, group in groupby(entries, key=lambda entry: entry.row):
        classes = list(group)
        best = max(classes, key=lambda entry: entry.confidence)
        yield [best, *(entry for entry in classes if entry is not best)]


def _round_half_away(value: float) -> float:
    return math.copysign(math.floor(abs(value) + 0.5), value)
