"""COCO JSON: one file for a whole split, with boxes in pixels."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_JSON_FILE
from darknet_py.formats.lists import existing_file
from darknet_py.formats.text import read_text
from darknet_py.project.importers.entries import Dataset, Entry, class_name, split_by_folder
from darknet_py.project.importers.namesakes import Namesakes
from darknet_py.project.importers.naming import folded, holds_masks, shared_start, split_named, splits_by_path
from darknet_py.project.importers.pixels import declared_size, number, turned_corners
from darknet_py.project.importers.tree import Tree
from darknet_py.system.progress import report

_TELLING_NAME = re.compile(r"instances_.*|.*\.coco", re.IGNORECASE)
_OTHER_TASKS = "captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_"
_AGAIN = "Correct it, or export it again."


def read_json(path: Path) -> Any:
    return _parse(path, read_text(path, LARGEST_JSON_FILE))


def _parse(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = (
            f"this JSON is malformed or cut short: {error.msg.removesuffix(' at')} at column {error.colno}."
        )
        raise FileError(path, f"{problem} {_AGAIN}", error.lineno) from None
    except (RecursionError, ValueError):
        raise FileError(path, f"this JSON is nested too deeply, or has too long a number. {_AGAIN}") from None


def coco_files(tree: Tree) -> list[Path]:
    """Those that are COCO's by their name or their keys, malformed or not."""
    stems, found = Namesakes(tree.images), []
    paths = [path for path in tree.ending(".json") if path.stem not in stems]
    if any(path.name.startswith("instances_") for path in paths):
        paths = [path for path in paths if not path.name.startswith(_OTHER_TASKS)]
    for path in paths:
        with suppress(FileError):
            named = _TELLING_NAME.fullmatch(path.stem) or split_named(path.stem, strictly=True)
            if named or _has_coco_keys(read_text(path, LARGEST_JSON_FILE)):
                found.append(path)
    return found


def _has_coco_keys(text: str) -> bool:
    """Either pair, since a file that is cut short may have only one."""
    pairs = ('"images"', '"file_name"'), ('"annotations"', '"category_id"')
    return bool(re.match(r"\s*\{", text)) and any(table in text and key in text for table, key in pairs)


def read_coco(tree: Tree, paths: Sequence[Path]) -> Dataset:
    dataset = Dataset(f"COCO JSON, from {', '.join(map(str, paths))}", [], [], in_pixels=True)
    entries: dict[Path, Entry] = {}
    class_ids: dict[str, int] = {}
    splits = splits_by_path([(*path.parent.parts, path.stem) for path in paths])
    for path, split in zip(paths, splits, strict=True):
        with tree.findings.gathering():
            for entry in _CocoFile(tree, path, dataset).entries(class_ids):
                first = entries.setdefault(entry.image, entry)
                first.splits |= split
                if sorted(first.boxes.tolist()) != sorted(entry.boxes.tolist()):
                    problem = f"{entry.image} has other boxes here than earlier in {first.origin}."
                    fix = "Remove one of the two, or give the one JSON file that you mean."
                    tree.findings.problems.append(FileError(path, f"{problem} {fix}"))
    dataset.names, dataset.entries = list(class_ids), list(entries.values())
    if not any(splits):
        split_by_folder(dataset.entries)
    for image in tree.images:
        if image not in entries:
            tree.findings.warn("Images that the JSON does not list, left out", image)
    return dataset


class _CocoFile:
    """One COCO JSON file."""

    def __init__(self, tree: Tree, path: Path, dataset: Dataset) -> None:
        self._tree, self._path, self._dataset, self._content = tree, path, dataset, read_json(path)
        self._images, self._categories = self._by_id("images"), self._by_id("categories")
        self._annotations, info = self._table("annotations"), self._content.get("info")
        self._by_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"

    def entries(self, class_ids: dict[str, int]) -> list[Entry]:
        """``class_ids`` is added to, since two files may number the same names differently."""
        classes, findings = self._classes(class_ids), self._tree.findings
        rows: dict[str, list[tuple[float, ...]]] = {key: [] for key in self._images}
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
                    rows[image].append((classes[category], *_corners(each)))
            except ValueError as error:
                findings.problems.append(FileError(self._path, f"{place}: {error}. {_AGAIN}"))
        entries = []
        for done, (key, record) in enumerate(self._images.items(), 1):
            if found := self._find(record.get("file_name"), key):
                size = declared_size(record.get("width"), record.get("height"))
                boxes = np.reshape(rows[key], (-1, 5))
                entries.append(
                    Entry(found, self._path, boxes, declared_size=size, upright=self._by_label_studio)
                )
            report("Reading labels", done, len(self._images))
        return entries

    def _table(self, name: str) -> list[dict]:
        content = self._content if isinstance(self._content, dict) else {}
        table = content.get(name, None if name == "images" else [])
        if not isinstance(table, list) or not all(isinstance(row, dict) for row in table):
            raise FileError(
                self._path, f'COCO JSON has a list of objects called "{name}", but this has not. {_AGAIN}'
            )
        return table

    def _by_id(self, name: str) -> dict[str, dict]:
        rows: dict[str, dict] = {}
        for row in self._table(name):
            key = _key(row.get("id"))
            if "id" not in row or rows.setdefault(key, row) != row:
                fault = f"two have the id {key[:40]}" if "id" in row else "one has no id"
                raise FileError(self._path, f"among the {name}, {fault}. {_AGAIN}")
        return rows

    def _classes(self, class_ids: dict[str, int]) -> dict[str, int]:
        keys, classes = list(self._categories), {}
        with suppress(ValueError):
            keys = sorted(keys, key=int)
        for key in keys:
            name = class_name(self._categories[key].get("name"), self._path)
            if self._is_roboflows_heading(key):
                self._tree.findings.warn(
                    "Categories that only head the others and have no box, left out", name
                )
            else:
                classes[key] = class_ids.setdefault(name, len(class_ids))
        return classes

    def _is_roboflows_heading(self, key: str) -> bool:
        category = self._categories[key]
        return (
            key == "0"
            and category.get("supercategory") == "none"
            and any(other.get("supercategory") == category["name"] for other in self._categories.values())
            and not any(_key(each.get("category_id")) == key for each in self._annotations)
        )

    def _find(self, name: object, key: str) -> Path | None:
        """Only ever among the dataset's own files, whatever the name says."""
        if not isinstance(name, str):
            raise FileError(self._path, f"image {key[:40]} has no file_name. {_AGAIN}")
        subset = self._path.stem.removeprefix("instances_")
        words = {folded(part) for part in (*self._path.parent.parts, subset)}
        split = split_named(subset) or split_named(self._path.parent.name)

        def nearness(image: Path) -> tuple[bool, int, int, bool]:
            parts = image.parent.parts[len(self._tree.root.parts) :]
            fits = sum(folded(part) in words or bool(split and split_named(part) == split) for part in parts)
            beside = image.parent == self._path.parent
            return beside, fits, shared_start(image.parts, self._path.parts), not any(map(holds_masks, parts))

        matches = sorted(
            filter(existing_file, self._tree.by_end(name, self._path.parent / subset)),
            key=nearness,
            reverse=True,
        )
        if len(matches) == 1 or (matches and nearness(matches[0]) > nearness(matches[1])):
            return matches[0]
        cause = f"could be {matches[0]} or {matches[1]}" if matches else "is not a file inside the dataset"
        problem = (
            f"the file_name {name[:300]!r} {cause}. Correct it, or give the folder that holds the images too."
        )
        self._dataset.missing.append(FileError(self._path, problem))
        return None


def _key(value: object) -> str:
    """1, 1.0 and "1" are one id."""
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
