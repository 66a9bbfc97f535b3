"""A dataset that has a .data file already: Darknet's own, or one from CVAT, Yolo_mark or DarkMark."""

import re
from contextlib import suppress
from pathlib import Path

from darknet_py.dataset.readers.class_lists import read_class_list
from darknet_py.dataset.readers.naming import SPLITS, split_named
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.readers.yolo import Description, describe_by_lists
from darknet_py.errors import FileError
from darknet_py.formats import cfg
from darknet_py.formats.data import DataFile
from darknet_py.formats.lists import existing_file
from darknet_py.formats.text import read_lines

_SETTING = re.compile(r"(\w[\w ]*?)\s*=\s*([^#\s].*)")


def is_dataset_data(path: Path) -> bool:
    with suppress(FileError):
        return bool({"names", "train"} & _settings(path).keys())
    return False


def describe_data_file(tree: Tree, path: Path) -> Description:
    data = DataFile(path, _settings(path))
    description = Description(path, f"Darknet's text labels, as {path} describes them")
    description.count = data.integer("classes", 0)

    def find(key: str) -> Path | None:
        value = data.entries[key].value
        for text in value, value.partition("#")[0].strip():
            if (found := tree.find(text, [path.parent, tree.root])) and existing_file(found):
                return found
        # Stock files name lists that were never made, and tutorials make them in a later step.
        tree.findings.warn(f"Files that {path.name} names, but that are not there, done without", value)
        return None

    if data.has("names") and (names := find("names")):
        description.classes = read_class_list(names)
        description.classes.files.append(path)
        if not description.fits(description.classes):
            counts = f"disagrees with the {len(description.classes)} names in {names}."
            raise data.error("classes", f"{counts} Make them the same.")
    for key in data.entries:
        if key not in ("names", "classes", "backup", "eval") and (split := split_named(key)):  # noqa: SIM102
            if listed := find(key):
                description.add_list(tree, split, listed, [path.parent])
    _add_unnamed_splits(tree, description)
    return description


def _add_unnamed_splits(tree: Tree, description: Description) -> None:
    """Add the lists that the .data file omits. Darknet ignores test =, so test.txt often has no line."""
    absent = set(SPLITS).difference(*description.images.values())
    if absent and description.images.keys() < set(tree.images):
        for image, splits in describe_by_lists(tree).images.items():
            if splits & absent:
                description.images.setdefault(image, splits & absent)


def _settings(path: Path) -> dict[str, cfg.Assignment]:
    """Read every key, unlike ``read_data``: CVAT writes one for each subset, such as Validation."""
    settings: dict[str, cfg.Assignment] = {}
    for number, text in read_lines(path):
        if match := _SETTING.fullmatch(text[:5000]):
            settings.setdefault(match[1].lower(), cfg.Assignment(match[2], number))
    return settings
