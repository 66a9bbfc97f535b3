"""COCO JSON: one file for a whole split, with boxes in pixels."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from darknet_py.dataset.classes import class_name
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.annotations import Annotation, Shape
from darknet_py.dataset.readers.documents import AGAIN, read_json
from darknet_py.dataset.readers.layout import some_files
from darknet_py.dataset.readers.naming import split_named
from darknet_py.dataset.readers.pairing import read_annotations
from darknet_py.dataset.readers.pixels import declared_size, number, turned_corners
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_JSON_FILE
from darknet_py.formats.text import read_text

_TELLING_NAME = re.compile(r"instances_.*|.*\.coco", re.IGNORECASE)
_OTHER_TASKS = "captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_"


def coco_files(tree: Tree, taken: Collection[Path] = ()) -> list[Path]:
    """Return the files that are COCO's by their name or their keys, malformed or not, except ``taken``."""
    paths, found = [path for path in tree.ending(".json") if path not in taken], []
    if any(path.name.startswith("instances_") for path in paths):
        paths = [path for path in paths if not path.name.startswith(_OTHER_TASKS)]
    for path in paths:
        with suppress(FileError):
            named = _TELLING_NAME.fullmatch(path.stem) or split_named(path.stem, strictly=True)
            if (named and path.stem not in tree.stems) or _has_coco_keys(
                read_text(path, LARGEST_JSON_FILE).lower()
            ):
                found.append(path)
    return found


def _has_coco_keys(text: str) -> bool:
    """Whether a text has either pair of COCO's keys. A file that is cut short may have only one."""
    pairs = ('"images"', '"file_name"'), ('"annotations"', '"category_id"')
    return bool(re.match(r"\s*\{", text)) and any(table in text and key in text for table, key in pairs)


def read_coco(tree: Tree, paths: Sequence[Path]) -> Dataset:
    annotations, names = [], list[str]()
    for path in paths:
        with tree.findings.gathering():
            file = _CocoFile(path, tree.findings)
            annotations += file.annotations()
            names += file.names.values()
    return read_annotations(tree, f"COCO JSON, from {some_files(paths)}", annotations, False, names)


class _CocoFile:
    """One COCO JSON file."""

    def __init__(self, path: Path, findings: Findings) -> None:
        self._path, self._findings, self._content = path, findings, _in_lower_case(read_json(path))
        self._images, self._categories = self._by_id("images"), self._by_id("categories")
        self._annotations, info = self._table("annotations"), self._content.get("info")
        self._by_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
        self.names = self._names()  # By the id of their category.

    def annotations(self) -> list[Annotation]:
        classes, findings = self.names, self._findings
        rows: dict[str, list[Shape]] = {key: [] for key in self._images}
        # CVAT calls every mask a crowd. Elsewhere a crowd is one box around many objects.
        only_crowds = all(map(_is_crowd, self._annotations))
        for index, each in enumerate(self._annotations, 1):
            place = f"annotation {_key(each['id'])[:40]}" if "id" in each else f"annotation number {index}"
            try:
                image, category = (_key(each.get(key)) for key in ("image_id", "category_id"))
                for kind, key, known in ("image", image, rows), ("category", category, classes):
                    if key not in known:
                        raise ValueError(f"its {kind}_id is {key[:40]}, but no {kind} has that id")
                if _is_crowd(each) and not only_crowds and "attributes" not in each:
                    findings.warn("Boxes around a crowd (iscrowd), left out", f"{self._path}, {place}")
                else:
                    rows[image].append(Shape(classes[category], _corners(each), place))
            except ValueError as error:
                findings.problems.append(FileError(self._path, f"{place}: {error}. {AGAIN}"))
        annotations = []
        for key, record in self._images.items():
            if not isinstance(name := record.get("file_name"), str):
                raise FileError(self._path, f"image {key[:40]} has no file_name. {AGAIN}")
            size = declared_size(record.get("width"), record.get("height"))
            annotations.append(Annotation(self._path, name, size, rows[key], self._by_label_studio))
        return annotations

    def _table(self, name: str) -> list[dict]:
        content = self._content if isinstance(self._content, dict) else {}
        table = content.get(name, None if name == "images" else [])
        if not isinstance(table, list) or not all(isinstance(row, dict) for row in table):
            raise FileError(
                self._path, f'COCO JSON has a list of objects called "{name}", but this has not. {AGAIN}'
            )
        return [*map(_in_lower_case, table)]

    def _by_id(self, name: str) -> dict[str, dict]:
        rows: dict[str, dict] = {}
        for row in self._table(name):
            key = _key(row.get("id"))
            if "id" not in row or rows.setdefault(key, row) != row:
                fault = f"two have the id {key[:40]}" if "id" in row else "one has no id"
                raise FileError(self._path, f"among the {name}, {fault}. {AGAIN}")
        return rows

    def _names(self) -> dict[str, str]:
        keys, classes = list(self._categories), {}
        with suppress(ValueError):
            keys = sorted(keys, key=int)
        for key in keys:
            name = class_name(self._categories[key].get("name"), self._path)
            if self._is_roboflows_heading(key):
                self._findings.warn("Categories that only head the others and have no box, left out", name)
            else:
                classes[key] = name
        return classes

    def _is_roboflows_heading(self, key: str) -> bool:
        category = self._categories[key]
        return (
            key == "0"
            and category.get("supercategory") == "none"
            and any(other.get("supercategory") == category["name"] for other in self._categories.values())
            and not any(_key(each.get("category_id")) == key for each in self._annotations)
        )


def _in_lower_case(value: Any) -> Any:
    if isinstance(value, dict) and not all(map(str.islower, value)):
        return {key.lower(): each for key, each in value.items()}
    return value


def _key(value: object) -> str:
    """Spell an id in one way, so that 1, 1.0 and "1" are the same."""
    if isinstance(value, list | dict):
        return "not one value"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_crowd(annotation: dict) -> bool:
    return annotation.get("iscrowd") in (1, "1")


def _corners(annotation: dict) -> tuple[float, ...]:
    box, outline = annotation.get("bbox"), annotation.get("segmentation")
    if not box and outline and isinstance(outline, list) and all(isinstance(each, list) for each in outline):
        values = [number(value) for polygon in outline for value in polygon]
        if len(values) >= 4:
            return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    if not isinstance(box, list) or len(box) != 4:
        raise ValueError("its bbox must be four numbers: left, top, width, height")
    left, top, width, height = map(number, box)
    attributes = annotation.get("attributes")
    degrees = number(attributes.get("rotation", 0)) if isinstance(attributes, dict) and not outline else 0
    return turned_corners(left, top, left + width, top + height, degrees)
