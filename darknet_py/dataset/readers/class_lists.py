"""Finds the files in which labelling programs leave their class names."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from darknet_py.dataset.classes import ClassList, class_name
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.documents import read_json
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError
from darknet_py.formats.names import read_names_file

_USUAL = re.compile(r"classes\.txt|_darknet\.labels|.*\.names", re.IGNORECASE)
_OTHER = re.compile(
    r"(.*[_ -])?(class(es)?|labels?|names|categories)[_ -]?(names?|list|map)?\.txt|classes\.csv|.*\.labels",
    re.IGNORECASE,
)
_PUBLISHED = re.compile(r"(coco|voc|9k|openimages|imagenet).*", re.IGNORECASE)
_NO_NAME = re.compile(r"(-?[\d.]{1,30}[\s,;]+){3}\d|\.(jpe?g|png)\b", re.IGNORECASE)


def is_class_list(path: Path) -> bool:
    """Whether a file has a name that programs or people give to a list of classes."""
    return bool(_USUAL.fullmatch(path.name) or _OTHER.fullmatch(path.name))


def is_published_list(path: Path) -> bool:
    return is_class_list(path) and bool(_PUBLISHED.fullmatch(path.name))


def class_lists(tree: Tree) -> list[list[ClassList]]:
    """Return the dataset's lists in groups that are equally telling, the most telling first."""
    stems = {image.stem for image in tree.images}
    paths = [path for path in tree.files if is_class_list(path) and path.stat().st_size]
    own = [path for path in paths if not _is_borrowed(tree, path)]
    usual = [read_class_list(path) for path in own if _USUAL.fullmatch(path.name)]
    others = _readable([path for path in own if not _USUAL.fullmatch(path.name) and path.stem not in stems])
    others = [each for each in others if not _lists_images(each, stems)]
    notes = [*_label_studio_notes(tree)]
    # Label Studio takes its ids from notes.json, and sorts its classes.txt in another way.
    for each in notes:
        beside = each.files[0].with_name("classes.txt")
        usual = [other for other in usual if other.files[0] != beside or other.agrees_with(each)]
    groups = [group for group in (usual + notes, others) if group]
    borrowed = [] if groups else _readable([path for path in paths if path not in own])
    return [borrowed] if borrowed else groups


def read_class_list(path: Path) -> ClassList:
    listed = read_names_file(path)
    return ClassList(listed.names, [path], listed.first_id)


def agreed_classes(tree: Tree) -> ClassList:
    """Return the longest of the most telling lists, or an empty one. labelImg adds to a list as it goes."""
    if not (groups := class_lists(tree)):
        return ClassList()
    lists = sorted(groups[0], key=len, reverse=True)
    best, lesser = lists[0], [each for group in groups[1:] for each in group]
    for other in lists + [each for each in lesser if each.reorders(best)]:
        if not other.agrees_with(best):
            problem = f"its classes differ from those in {best.files[0]}"
            fix = "Remove the list that is wrong, or make them the same."
            raise FileError(other.files[0], f"{problem}, so the ids in the labels have no one meaning. {fix}")
    return ClassList(best.names, [each.files[0] for each in lists], max(each.first_id for each in lists))


def check_against(used: ClassList, other: ClassList, findings: Findings, strictly: bool) -> None:
    """Note where another list differs from the one in use. If ``strictly``, another order is a problem."""
    name, path = used.files[0].name, other.files[0]
    if strictly and other.reorders(used):
        problem = f"this list of the labels' classes has {name}'s in another order."
        findings.problems.append(FileError(path, f"{problem} Make them the same, or remove this one."))
    elif not other.agrees_with(used):
        findings.warn(f"Class lists that differ from the names in {name}, not used", path)


def check_all_against(tree: Tree, used: ClassList) -> None:
    """Compare the dataset's other lists with the one in use, and add the files of those that agree to it."""
    with suppress(FileError):
        for other in (each for group in class_lists(tree) for each in group):
            path = other.files[0]
            check_against(used, other, tree.findings, strictly=not _is_borrowed(tree, path))
            if other.agrees_with(used) and path not in used.files and _USUAL.fullmatch(path.name):
                used.files.append(path)


def _is_borrowed(tree: Tree, path: Path) -> bool:
    """Whether a list came with a model or a program. It counts only where the dataset has no other."""
    of_a_model = path.suffix.lower() == ".names" and tree.at(path.with_suffix(".cfg"))
    return bool(of_a_model) or is_published_list(path) or path.name.lower() == "predefined_classes.txt"


def _lists_images(listed: ClassList, stems: set[str]) -> bool:
    """Whether a file such as image_names.txt has the images' names, and not the classes'."""
    plainly_classes = listed.files[0].name.lower().startswith(("class", "label"))
    return not plainly_classes and listed.names[0].split()[0] in stems


def _readable(paths: list[Path]) -> list[ClassList]:
    """Read the files that hold names. One that is called labels.txt may as well hold boxes or images."""
    lists = []
    for path in paths:
        with suppress(FileError):
            lists.append(read_class_list(path))
    return [each for each in lists if not any(_NO_NAME.search(name[:300]) for name in each.names[:5])]


def _label_studio_notes(tree: Tree) -> Iterator[ClassList]:
    for path in tree.named("notes.json"):
        notes = read_json(path)
        with suppress(KeyError, TypeError, ValueError):  # Anybody may keep notes under that name.
            names = {int(each["id"]): class_name(each["name"], path) for each in notes["categories"]}
            if 0 <= min(names) <= max(names) < 1000 + len(names):
                ids = range(min(names), max(names) + 1)
                yield ClassList([names.get(class_id, str(class_id)) for class_id in ids], [path], ids.start)
