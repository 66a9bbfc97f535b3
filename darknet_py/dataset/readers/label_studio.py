"""Label Studio's JSON, JSON-MIN and CSV: a list of tasks, whose regions are in percent of the image."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from darknet_py.dataset.images import SUFFIXES
from darknet_py.dataset.readers.annotations import Annotation
from darknet_py.dataset.readers.documents import json_in_cell, read_json
from darknet_py.dataset.readers.outlines import Corners, around_ellipse, around_points, points_of
from darknet_py.dataset.readers.pixels import declared_size, number
from darknet_py.dataset.readers.records import (
    UNNAMED,
    Named,
    image_name,
    listed,
    numbered,
    numbers,
    reading,
    record,
    shapes_of,
    where,
)
from darknet_py.dataset.readers.tables import plain, read_table
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError

Region = dict[str, Any]

_CLASS_KEYS = "rectanglelabels", "polygonlabels", "ellipselabels", "labels", "choices"
_SHAPE_KEYS = {"x", "points", "rle", "sequence", "vertices", "imagedataurl"}


def label_studio_columns(cells: list[str]) -> list[str] | None:
    return plain(cells) if {"annotationid", "annotator"} <= set(plain(cells)) else None


def read_label_studio(tree: Tree, path: Path) -> list[Annotation]:
    latest: dict[str, tuple[str, str, list[Region]]] = {}
    for place, item in numbered("task", _tasks(path)):
        with reading(path, place):
            task = record(item)
            place = f"task {str(task['id'])[:20]}" if task.get("id") else place
            image, versions = _image(task), _versions(task)
        if not versions:
            tree.findings.warn(
                "Tasks that were skipped or that nobody has annotated, left out", where(path, place)
            )
        for rank, regions in versions:
            if image in latest:
                kind = "Images annotated more than once, of which the ground truth or the latest is used"
                tree.findings.warn(kind, where(path, place))
            if image not in latest or rank >= latest[image][0]:
                latest[image] = rank, place, regions
    annotations = []
    for image, (_, place, regions) in latest.items():
        if (shapes := shapes_of(tree, path, _readable(tree, path, place, regions), _shape)) is not None:
            annotations.append(Annotation(path, image, None, shapes, relative=True))
    return annotations


def _tasks(path: Path) -> list[Any]:
    if path.suffix.lower() == ".json":
        content = read_json(path)
        return content if isinstance(content, list) else [content]
    tasks = []
    for line, row in read_table(path, label_studio_columns)[1]:
        with reading(path, line):
            tasks.append(
                {key: json_in_cell(cell) if cell.startswith("[{") else cell for key, cell in row.items()}
            )
    return tasks


def _image(task: dict[str, Any]) -> str:
    """Return the image's path, from a URL such as /data/local-files/?d=pets/a.jpg or s3://pets/a.jpg?key=1."""
    data = record(task.get("data") or record(task.get("task", {})).get("data") or task, '"data"')
    urls = [value for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    paths = [unquote(re.sub(r"^[^?]*\?d=|^\w+://[^/]*|\?.*", "", url)) for url in urls]
    images = [each for each in paths if each.lower().endswith(tuple(SUFFIXES))]
    return image_name(images[0] if images else data.get("image") or data.get("video"))


def _versions(task: dict[str, Any]) -> list[tuple[str, list[Region]]]:
    """Return what each annotator submitted, with a rank. Predictions and drafts are no labels."""
    # JSON-MIN has the regions under the names of their tools.
    if "data" not in task and "result" not in task:
        values = [each for value in task.values() if isinstance(value, list) for each in value]
        regions = [record(each) for each in values if isinstance(each, dict)]
        unannotated = not regions and not any(
            task.get(key) for key in ("annotation_id", "annotationid", "annotator")
        )
        rank = str(task.get("updated_at") or task.get("updatedat") or "")
        return [] if unannotated else [(rank, _joined([(_position(each), each) for each in regions]))]
    # Cloud storage gets a file for each annotation, with the task inside it.
    submitted = [task] if "result" in task else task.get("annotations", task.get("completions", []))
    versions = []
    for each in map(record, listed(submitted, '"annotations"')):
        if not each.get("was_cancelled") and not each.get("skipped"):
            results = [record(result, "a result") for result in listed(each.get("result"), '"result"')]
            regions = [result | record(result.get("value", {}), '"value"') for result in results]
            time = each.get("updated_at") or each.get("created_at") or ""
            rank = f"{each.get('ground_truth') is True:d} {time}"
            versions.append(
                (rank, _joined([(f"{part.get('id')} {_position(part)}", part) for part in regions]))
            )
    return versions


def _position(region: Region) -> str:
    return str([region.get(key) for key in ("x", "y", "width", "height", "points")])


def _joined(parts: list[tuple[str, Region]]) -> list[Region]:
    """Join the results of one region, since its box, its class and its text may each have their own."""
    regions: dict[str, list[Region]] = defaultdict(list)
    for key, part in parts:
        if _SHAPE_KEYS & part.keys():
            same_place = regions[key]
            if same_place and not same_place[-1].keys() & part.keys() & set(_CLASS_KEYS[:-1]):
                same_place[-1].update(part)
            else:
                same_place.append(part)
    return [region for same_place in regions.values() for region in same_place]


def _readable(tree: Tree, path: Path, place: str, regions: list[Region]) -> list[tuple[str, Region]]:
    """Number the regions, and leave out masks that lie beside boxes of their class, which outline those."""
    boxed = {str(region.get("rectanglelabels")) for region in regions if "rectanglelabels" in region}
    kept = []
    for its_place, region in numbered(f"{place}, region", regions):
        if "sequence" in region:
            raise FileError(path, f"{place}: tracks in a video are not read. Label its frames as images.")
        if not region.keys() & {"rle", "imagedataurl", "vertices"}:
            kept.append((its_place, region))
        elif str(region.get("brushlabels")) in boxed:
            tree.findings.warn("Brush masks beside a box of their class, left out", where(path, its_place))
        else:
            fix = "Draw rectangles or polygons, or export brush masks as COCO."
            raise FileError(path, f"{place}: brush masks and vector paths are not read. {fix}")
    return kept


def _shape(region: Region) -> Named:
    if "keypointlabels" in region:
        return None, None
    if "points" in region:
        corners = tuple(value / 100 for value in around_points(points_of(region["points"])))
    elif "height" in region or "radiusx" in region or "rectanglelabels" in region:
        corners = _turned(region)
    else:
        return None, None  # A keypoint has a width, which is only that of its dot.
    key = next((key for key in _CLASS_KEYS if key in region), None)
    names = listed(region[key], f'"{key}"') if key else [UNNAMED]
    if len(names) > 1:
        raise ValueError(f"it has {len(names)} classes, but a box can have only one")
    return names[0] if names else None, corners


def _turned(region: Region) -> Corners:
    """Enclose a rectangle or an ellipse. Each turns about its x and y: the first corner, or the centre."""
    degrees = number(region.get("rotation") or 0)
    size = declared_size(region.get("original_width"), region.get("original_height"))
    if degrees and not size:
        raise ValueError("it is rotated, but has no original_width and original_height")
    across, down = size or (1, 1)
    keys = ("radiusx", "radiusy") if "radiusx" in region else ("width", "height")
    sides = across, down, across, down
    x, y, width, height = (
        value * side / 100 for value, side in zip(numbers(region, "x", "y", *keys), sides, strict=True)
    )
    if "radiusx" in region:
        corners = around_ellipse(x, y, width, height, degrees)
    else:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        corners = around_points(
            [(x + u * cos - v * sin, y + u * sin + v * cos) for u in (0, width) for v in (0, height)]
        )
    return tuple(value / side for value, side in zip(corners, sides, strict=True))
