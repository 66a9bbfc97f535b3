"""The files in which labelling programs leave their class names."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from darknet_py.errors import FileError
from darknet_py.formats.names import read_names
from darknet_py.project.importers.coco import read_json
from darknet_py.project.importers.entries import class_name
from darknet_py.project.importers.tree import Tree

_LISTS = "classes.txt", "_darknet.labels"
_LAST_RESORTS = "labels.txt", "names.txt", "class_names.txt", "class_list.txt", "predefined_classes.txt"
CLASS_LISTS = *_LISTS, *_LAST_RESORTS


def class_lists(tree: Tree) -> dict[Path, list[str]]:
    """Those of the most telling kind that the dataset has."""
    usual = [*tree.ending(".names"), *(path for name in _LISTS for path in tree.named(name))]
    for paths in usual, *(tree.named(name) for name in _LAST_RESORTS):
        if lists := {path: read_names(path) for path in paths if path.is_file() and path.stat().st_size}:
            return lists
    return dict(_label_studio_notes(tree))


def agreed_names(tree: Tree) -> tuple[Path, list[str]] | None:
    """The longest list. labelImg adds to the end of one as classes turn up, so others may be shorter."""
    if not (lists := class_lists(tree)):
        return None
    path, names = max(lists.items(), key=lambda item: len(item[1]))
    for other, theirs in lists.items():
        if disagree(names, theirs):
            problem = (
                f"its classes differ from those in {path}, so the ids in the labels have no one meaning."
            )
            raise FileError(other, f"{problem} Remove the list that is wrong, or make them the same.")
    return path, names


def disagree(first: list[str], second: list[str]) -> bool:
    return any(a.casefold() != b.casefold() for a, b in zip(first, second, strict=False))


def _label_studio_notes(tree: Tree) -> Iterator[tuple[Path, list[str]]]:
    for path in tree.named("notes.json"):
        notes = read_json(path)
        with suppress(KeyError, TypeError):  # Anybody may keep notes under that name.
            names = {each["id"]: class_name(each["name"], path) for each in notes["categories"]}
            yield path, [names[class_id] for class_id in range(len(names))]
