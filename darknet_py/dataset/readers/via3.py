"""Puts the regions of a VIA 3 project into the form that VIA 2 gives them."""

from pathlib import Path
from typing import Any

from darknet_py.dataset.readers.records import image_name, listed, numbered, reading, record, values_of
from darknet_py.dataset.samples import Place

# A region is a list: its shape's number, and then these values or its points.
_SIZED = {
    "1": ("point", "cx", "cy"),
    "2": ("rect", "x", "y", "width", "height"),
    "3": ("circle", "cx", "cy", "r"),
    "4": ("ellipse", "cx", "cy", "rx", "ry"),
}
# Shape 8 is given by a box's extreme points.
_OF_POINTS = {"5": "polyline", "6": "polyline", "7": "polygon", "8": "polygon"}


def via3_regions(path: Path, content: dict[str, Any]) -> dict[str, list[tuple[Place, tuple[dict, dict]]]]:
    files, views, attributes = (record(content.get(key), f'"{key}"') for key in ("file", "view", "attribute"))
    images = {}
    for key, view in views.items():
        if len(shown := listed(record(view).get("fid_list"), '"fid_list"')) != 1:
            raise ValueError("a view must show one image")
        images[key] = image_name(record(files.get(str(shown[0])), "a view's file").get("fname"))
    regions: dict[str, list[tuple[Place, tuple[dict, dict]]]] = {image: [] for image in images.values()}
    for place, item in numbered("region", values_of(content["metadata"], '"metadata"')):
        with reading(path, place):
            region = record(item)
            if region.get("z"):
                raise ValueError("it is in a video, but only regions of images are read")
            if values := listed(region.get("xy"), '"xy"'):  # Without these, it describes the whole image.
                image = image_name(images.get(str(region.get("vid"))))
                regions[image].append((place, (_shape(values), _named(record(region.get("av")), attributes))))
    return regions


def _shape(values: list[Any]) -> dict[str, Any]:
    kind, rest = str(values[0]), values[1:]
    if kind in _SIZED:
        name, *keys = _SIZED[kind]
        return {"name": name} | dict(zip(keys, rest, strict=False))
    return {"name": _OF_POINTS.get(kind, kind), "all_points_x": rest[::2], "all_points_y": rest[1::2]}


def _named(values: dict[str, Any], attributes: dict[str, Any]) -> dict[str, Any]:
    """Replace the ids of a region's attributes, and of the options that were chosen, with their names."""
    named = {}
    for key, value in values.items():
        attribute = record(attributes.get(key), "each of its attributes")
        options = record(attribute.get("options") or {})
        chosen = {str(options.get(each.lower(), each)): True for each in str(value).split(",") if each}
        named[str(attribute.get("aname"))] = chosen if options else value
    return named
