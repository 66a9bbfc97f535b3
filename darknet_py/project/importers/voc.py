"""Pascal VOC: one XML file to an image, with boxes in pixels."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_LIST_FILE
from darknet_py.formats.lists import as_path
from darknet_py.formats.text import read_lines, read_text
from darknet_py.project.importers.class_lists import class_lists
from darknet_py.project.importers.entries import (
    Dataset,
    Entry,
    class_name,
    nearness,
    split_by_folder,
    with_background,
)
from darknet_py.project.importers.namesakes import Namesakes
from darknet_py.project.importers.naming import folded, split_named
from darknet_py.project.importers.pixels import declared_size, number, turned_corners
from darknet_py.project.importers.tree import Tree
from darknet_py.system.progress import report

_CORNERS = "xmin", "ymin", "xmax", "ymax"
_MASK_FOLDERS = {"segmentationclass", "segmentationobject"}
_AGAIN = "Correct it, or export it again."


class _Annotation(NamedTuple):
    """One VOC XML file."""

    path: Path
    filename: str
    size: tuple[float, float] | None
    objects: list[tuple[str, tuple[float, ...]]]


def voc_files(tree: Tree) -> list[Path]:
    """Those that are VOC's by their name or their start, malformed or not."""
    stems, found = Namesakes(tree.images), []
    for path in tree.ending(".xml"):
        with suppress(FileError):
            if path.stem in stems or re.search(r"<annotation[\s>]", read_text(path)):
                found.append(path)
    return found


def read_voc(tree: Tree, paths: list[Path]) -> Dataset:
    annotations = []
    for done, path in enumerate(paths, 1):
        with tree.findings.gathering():
            annotations.append(_read(tree, path))
        report("Reading labels", done, len(paths))
    images = [image for image in tree.images if not _MASK_FOLDERS & set(map(folded, image.parts))]
    owned = _pair(tree, annotations, images)
    dataset = Dataset("Pascal VOC XML", [], [], in_pixels=True)
    _name_classes(tree, dataset, {name for each in owned.values() for name, _ in each.objects})
    class_ids = {name: index for index, name in enumerate(dataset.names)}
    for image, each in owned.items():
        boxes = np.reshape([(class_ids[name], *corners) for name, corners in each.objects], (-1, 5))
        dataset.entries.append(Entry(image, each.path, boxes, declared_size=each.size))
    if _counts_from_one(dataset.entries):
        dataset.notes.append("Boxes at the edge start at 1 and none at 0, so pixels are counted from 1.")
        for entry in dataset.entries:
            entry.boxes[:, 1:] -= 1
    dataset.entries = with_background(tree, dataset.entries, images)
    if not _split_by_image_sets(tree, dataset):
        split_by_folder(dataset.entries)
    return dataset


def _read(tree: Tree, path: Path) -> _Annotation:
    try:
        root = ElementTree.fromstring(read_text(path).strip())
    except DefusedXmlException:
        raise FileError(path, "this XML declares entities, which are not read. Remove its DOCTYPE.") from None
    except ElementTree.ParseError as error:
        problem = f"this XML is malformed or cut short: {ErrorString(error.code)}. {_AGAIN}"
        raise FileError(path, problem, error.position[0]) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise FileError(
            path, f"Pascal VOC XML starts with <annotation>, but this has <{root.tag[:40]}>. {_AGAIN}"
        )
    objects = []
    # Only an object's own children count: its parts, such as a person's hands, have names and boxes too.
    for index, element in enumerate([*root.findall("object"), *root.findall("objects/object")], 1):
        try:
            name = class_name(element.findtext("name"), path)
            objects += [(name, _corners(element, box)) for box in element.findall("bndbox") or [element]]
        except ValueError as error:
            raise FileError(path, f"object {index}: {error}. {_AGAIN}") from None
        if element.findtext("difficult", "").strip() == "1":
            tree.findings.warn("Boxes marked difficult, kept like any other", f"{path}, object {index}")
        if element.find("part") is not None:
            tree.findings.warn("Objects with parts, taken whole and without them", f"{path}, object {index}")
    size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
    return _Annotation(path, as_path(root.findtext("filename", "").strip()).name, size, objects)


def _corners(element: Element, box: Element) -> tuple[float, ...]:
    values = [box.findtext(corner) for corner in _CORNERS]
    if None in values:
        raise ValueError(f"it needs a <bndbox> with {', '.join(_CORNERS)}")
    left, top, right, bottom = map(number, values)
    attributes = {each.findtext("name"): each.findtext("value") for each in element.iterfind("attributes/*")}
    return turned_corners(left, top, right, bottom, number(attributes.get("rotation") or 0))


def _pair(tree: Tree, annotations: list[_Annotation], images: list[Path]) -> dict[Path, _Annotation]:
    """A file's own name counts for more than its <filename>, which renaming leaves behind."""
    stems, claims = Namesakes(images), defaultdict(list)
    for each in annotations:
        own, filename, near = folded(each.path.stem), folded(each.filename), each.path.parent
        in_full = [
            image for image in stems.near(Path(own).stem, near) if folded(image.name) == own
        ]  # a.jpg.xml
        namesakes = stems.near(own, near) + in_full
        ranks = {
            image: (bool(namesakes), *nearness(each.path, image), folded(image.name) == filename)
            for image in namesakes or stems.near(Path(filename).stem, near)
        }
        if not ranks:
            tree.findings.warn("XML files with no image in a known format, left out", each.path)
            continue
        best = max(ranks.values())
        image, *rivals = (image for image, rank in ranks.items() if rank == best)
        if rivals:
            problem = f"this could belong to {image} or to {rivals[0]}. Rename or remove one of them."
            tree.findings.problems.append(FileError(each.path, problem))
        claims[image].append((best, each))
    owned = {}
    for image, claimants in claims.items():
        owned[image] = max(claimants, key=lambda claim: claim[0])[1]
        for _, each in claimants:
            if each is not owned[image]:
                tree.findings.warn("XML files for an image that has a nearer one, left out", each.path)
    return owned


def _name_classes(tree: Tree, dataset: Dataset, used: set[str]) -> None:
    """VOC has no ids, so a list is followed only if it has every name."""
    dataset.names = sorted(used, key=lambda name: (name.casefold(), name))
    with suppress(FileError):
        for path, names in class_lists(tree).items():
            if used <= set(names):
                dataset.names = [name for name in dict.fromkeys(names) if name in used]
                dataset.notes.append(f"The classes are in the order of {path}.")
                return


def _counts_from_one(entries: list[Entry]) -> bool:
    """VOC's own files do, and Darknet's script takes 1 off. Many programs count from 0. The edges tell."""
    starts = np.concatenate([np.zeros((0, 2)), *(entry.boxes[:, 1:3] for entry in entries)]).round(2)
    return starts.min(initial=1) == 1 and (starts == 1).sum() > max((starts == 2).sum(), 1)


def _split_by_image_sets(tree: Tree, dataset: Dataset) -> bool:
    """Whether there are any. Lists for one class, such as dog_train.txt, give way to whole ones."""
    whole: dict[Path, list[tuple[str, Path]]] = defaultdict(list)
    by_class: dict[Path, list[tuple[str, Path]]] = defaultdict(list)
    for path in tree.ending(".txt"):
        above = [folded(part) for part in path.parent.parts[-2:]]
        if above == ["imagesets", "main"] or "imagesets" in above[1:]:
            home = path.parents[1 + (above[1] == "main")]
            (prefix, _, name) = folded(path.stem).rpartition("_")
            if split_named(name, strictly=True) and path.stat().st_size:
                (by_class if prefix else whole)[home].append((name, path))
    entries = {entry.image: entry for entry in dataset.entries}
    stems = Namesakes(entries)
    for home, paths in (by_class | whole).items():
        for name, path in sorted(paths, key=lambda item: item[0] == "trainval"):
            for line, text in read_lines(path, LARGEST_LIST_FILE):
                # A class's list ends each line with whether the image has that class.
                given = as_path(text if home in whole else re.sub(r"\s+(-1|0|1)$", "", text[:5000]))
                near = home / given.parent
                found = stems.near(given.name, near) or stems.near(given.stem, near)
                found = [image for image in found if image.is_relative_to(home)] or found
                found = [image for image in found if image.parent.name == given.parent.name] or found
                if not found and not text.startswith("#"):
                    problem = f"{text[:300]} is not an image of the dataset. Correct or remove the line."
                    dataset.missing.append(FileError(path, problem, line))
                for image in found:
                    if name != "trainval" or "valid" not in entries[image].splits:
                        entries[image].splits.add(split_named(name) or "train")
    return bool(whole or by_class)
