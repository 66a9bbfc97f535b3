"""The VGG Image Annotator's JSON and CSV, in versions 1 and 2, and the project files of 2 and 3."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from darknet_py.dataset.readers.annotations import Annotation
from darknet_py.dataset.readers.documents import json_in_cell, read_json
from darknet_py.dataset.readers.outlines import (
    Corners,
    around_ellipse,
    around_line,
    around_points,
    from_corner,
    points_of,
)
from darknet_py.dataset.readers.pixels import number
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
    values_of,
)
from darknet_py.dataset.readers.tables import plain, read_table
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.readers.via3 import via3_regions
from darknet_py.dataset.samples import Place
from darknet_py.errors import FileError

Region = tuple[dict[str, Any], dict[str, Any]]  # Its shape, and the attributes that the user defined.
Regions = dict[str, list[tuple[Place, Region]]]  # By their images.

_CLASS_WORDS = "class classes classname label labels category type object objects name"


def via_columns(cells: list[str]) -> list[str] | None:
    return plain(cells) if {"filename", "regionshapeattributes"} <= set(plain(cells)) else None


def read_via(tree: Tree, path: Path) -> list[Annotation]:
    regions = _in_json(path) if path.suffix.lower() == ".json" else _in_table(path)
    attribute = _class_attribute(path, [each for items in regions.values() for _, (_, each) in items])

    def shape(region: Region) -> Named:
        outline, attributes = region
        names = _chosen(attributes.get(attribute)) if attribute is not None else [UNNAMED]
        if len(names) > 1:
            raise ValueError(f"it has {len(names)} classes, but a box can have only one")
        return names[0] if names else None, _corners(outline)

    annotations = []
    for image, items in regions.items():
        if not items:  # VIA lists every image that was loaded, whether or not anybody looked at it.
            tree.findings.warn("Images with no region, treated as background", image)
        if (shapes := shapes_of(tree, path, items, shape)) is not None:
            annotations.append(Annotation(path, image, None, shapes))
    return annotations


def _in_json(path: Path) -> Regions:
    with reading(path, "VIA JSON"):
        content = read_json(path)
        if isinstance(content, dict) and "metadata" in content and "view" in content:
            return via3_regions(path, content)
        in_project = isinstance(content, dict) and "_via_img_metadata" in content
        images = values_of(content["_via_img_metadata"] if in_project else content, "the images")
    regions: Regions = {}
    for place, item in numbered("image", images):
        with reading(path, place):
            entry = record(item)
            image, items = image_name(entry.get("filename")), values_of(entry.get("regions"), '"regions"')
        regions.setdefault(image, [])
        for place, each in numbered(f"{image[:300]}, region", items):
            with reading(path, place):
                region = record(each)
                regions[image].append(
                    (place, _region(region.get("shape_attributes"), region.get("region_attributes")))
                )
    return regions


def _in_table(path: Path) -> Regions:
    regions: Regions = defaultdict(list)
    for line, row in read_table(path, via_columns)[1]:
        with reading(path, line):
            items = regions[image_name(row["filename"])]
            if shape := json_in_cell(row["regionshapeattributes"] or "{}"):
                items.append((line, _region(shape, json_in_cell(row.get("regionattributes") or "{}"))))
    return regions


def _region(shape: object, attributes: object) -> Region:
    if not isinstance(attributes := attributes or {}, dict):
        raise ValueError("its region_attributes must be an object in braces")
    return record(shape, "its shape_attributes"), attributes


def _chosen(value: object) -> list[str]:
    """Return an attribute's text, or those of its checkboxes that are ticked."""
    if isinstance(value, dict):
        return [name for name, ticked in value.items() if ticked]
    return [str(value)] if isinstance(value, str | int | float) and str(value).strip() else []


def _class_attribute(path: Path, regions: list[dict[str, Any]]) -> str | None:
    """Return the attribute that holds the class, which VIA leaves to its users to name."""
    used = list(dict.fromkeys(key for each in regions for key, value in each.items() if _chosen(value)))
    if len(used) < 2:
        return next(iter(used), None)
    words = dict(zip(plain(used), used, strict=True))
    if found := next((words[word] for word in _CLASS_WORDS.split() if word in words), None):
        return found
    problem = f"the regions have several attributes, and any could be their class: {', '.join(used)[:200]}."
    raise FileError(path, f"{problem} In VIA, rename the right one to class, and export again.")


def _corners(shape: dict[str, Any]) -> Corners | None:
    kind = str(shape.get("name")).lower()
    if kind == "rect":
        return from_corner(*numbers(shape, "x", "y", "width", "height"))
    if kind == "circle":
        return around_ellipse(*numbers(shape, "cx", "cy", "r", "r"))
    if kind == "ellipse":
        x, y, across, down = numbers(shape, "cx", "cy", "rx", "ry")
        return around_ellipse(x, y, across, down, math.degrees(number(shape.get("theta") or 0)))
    if kind in ("polygon", "polyline"):
        xs, ys = (listed(shape.get(key), key) for key in ("all_points_x", "all_points_y"))
        if len(xs) != len(ys):
            raise ValueError("its all_points_x and all_points_y differ in length")
        points = points_of(list(zip(xs, ys, strict=True)))
        return around_points(points) if kind == "polygon" else around_line(points)
    if kind == "point":
        return None
    raise ValueError(f"its shape, {kind[:40]!r}, is none that is read")
