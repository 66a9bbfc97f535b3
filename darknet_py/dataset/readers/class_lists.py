"""Finds the files in which labelling programs leave their class names."""

from collections.abc import Iterator
from contextlib import suppress

from darknet_py.dataset.classes import ClassList, class_name
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.documents import read_json
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError
from darknet_py.formats.names import read_names

_LISTS = "classes.txt", "_darknet.labels"
_LAST_RESORTS = "labels.txt", "names.txt", "class_names.txt", "class_list.txt", "predefined_classes.txt"
CLASS_LISTS = *_LISTS, *_LAST_RESORTS


def class_lists(tree: Tree) -> list[ClassList]:
    """Return the lists of the most telling kind that the dataset has."""
    of_models = [path for path in tree.ending(".names") if tree.at(path.with_suffix(".cfg"))]
    usual = [path for path in tree.ending(".names") if path not in of_models]
    usual += [path for name in _LISTS for path in tree.named(name)]
    for paths in usual, *(tree.named(name) for name in _LAST_RESORTS), of_models:
        if filled := [path for path in paths if path.is_file() and path.stat().st_size]:
            return [ClassList(read_names(path), [path]) for path in filled]
    return list(_label_studio_notes(tree))


def agreed_classes(tree: Tree) -> ClassList:
    """Return the longest list, or an empty one. labelImg adds to a list as classes turn up."""
    lists = sorted(class_lists(tree), key=len, reverse=True)
    for other in lists:
        if not other.agrees_with(lists[0]):
            problem = f"its classes differ from those in {lists[0].files[0]}"
            fix = "Remove the list that is wrong, or make them the same."
            raise FileError(other.files[0], f"{problem}, so the ids in the labels have no one meaning. {fix}")
    return ClassList(lists[0].names, [each.files[0] for each in lists]) if lists else ClassList()


def check_against(used: ClassList, other: ClassList, findings: Findings, strictly: bool) -> None:
    """Note where another list differs from the one in use. If ``strictly``, another order is a problem."""
    name = used.files[0].name
    if strictly and other.reorders(used):
        problem = f"this list of the labels' classes has {name}'s in another order."
        findings.problems.append(
            FileError(other.files[0], f"{problem} Make them the same, or remove this one.")
        )
    elif not other.agrees_with(used):
        findings.warn(f"Class lists that differ from the names in {name}, not used", other.files[0])


def _label_studio_notes(tree: Tree) -> Iterator[ClassList]:
    for path in tree.named("notes.json"):
        notes = read_json(path)
        with suppress(KeyError, TypeError):  # Anybody may keep notes under that name.
            names = {each["id"]: class_name(each["name"], path) for each in notes["categories"]}
            yield ClassList([names[class_id] for class_id in range(len(names))], [path])
