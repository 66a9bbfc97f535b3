"""The JSON of LabelMe, AnyLabeling and X-AnyLabeling: one file to an image, which it may hold too."""

import base64
import math
from functools import partial
from pathlib import Path

from darknet_py.dataset.readers.annotations import Annotation
from darknet_py.dataset.readers.documents import read_json
from darknet_py.dataset.readers.outlines import around_ellipse, around_line, around_points, points_of
from darknet_py.dataset.readers.pixels import declared_size
from darknet_py.dataset.readers.records import (
    Named,
    joined,
    listed,
    numbered,
    reading,
    record,
    shapes_of,
    where,
)
from darknet_py.dataset.readers.tree import Tree

# The points of a turned rectangle are its corners after the turn, and those of a mask are its box.
_ENCLOSED = "rectangle", "polygon", "oriented_rectangle", "rotation", "quadrilateral", "cuboid", "mask"
_NO_OBJECTS = "__ignore__", "_background_", "AUTOLABEL_ADD", "AUTOLABEL_REMOVE"


def read_labelme(tree: Tree, path: Path) -> list[Annotation]:
    with reading(path, "LabelMe JSON"):
        content = record(read_json(path))
        items = list(numbered("shape", listed(content.get("shapes"), '"shapes"')))
    objects = []
    for place, item in items:
        if isinstance(item, dict) and item.get("label") in _NO_OBJECTS:
            tree.findings.warn("Regions that are marked to be ignored, left out", where(path, place))
        else:
            objects.append((place, item))
    if (shapes := shapes_of(tree, path, objects, _shape)) is None:
        return []
    shapes = joined(shapes, {place: str(item["group_id"]) for place, item in objects if _is_part(item)})
    image = content.get("imagepath")
    size = declared_size(content.get("imagewidth"), content.get("imageheight"))
    embedded = partial(_embedded_image, path) if content.get("imagedata") else None
    return [Annotation(path, image if isinstance(image, str) else "", size, shapes, embedded=embedded)]


def _embedded_image(path: Path) -> bytes:
    """Read the file again, since keeping every image from the first reading could fill the memory."""
    with reading(path, '"imageData"'):
        return base64.b64decode(str(record(read_json(path)).get("imagedata")))


def _is_part(shape: dict) -> bool:
    return shape.get("group_id") is not None and shape.get("shape_type") in ("polygon", "mask", None)


def _shape(item: object) -> Named:
    shape = record(item)
    name, points = shape.get("label"), points_of(shape.get("points"))
    kind = str(shape.get("shape_type") or "polygon").strip().lower()  # Early versions had only polygons.
    if kind in _ENCLOSED:
        return name, around_points(points)
    if kind == "circle":
        if len(points) != 2:
            raise ValueError("a circle needs two points: its centre, and one on its edge")
        radius = math.dist(*points)
        return name, around_ellipse(*points[0], radius, radius)
    if kind in ("line", "linestrip"):
        return name, around_line(points)
    if kind in ("point", "points"):
        return name, None
    raise ValueError(f"its shape_type, {kind[:40]!r}, is none that is read")
