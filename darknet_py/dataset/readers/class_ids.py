"""Names the classes of the formats that give a box in pixels, but only an id for its class."""

from pathlib import Path

from darknet_py.dataset.classes import class_name
from darknet_py.dataset.readers.class_lists import agreed_classes
from darknet_py.dataset.readers.tree import Tree
from darknet_py.formats.names import read_names


def class_list_near(tree: Tree, path: Path) -> list[str]:
    """Return the class list that lies beside this file, or else the dataset's own, if it has one."""
    for name in "_classes.txt", "classes.txt", "labels.txt":
        if (found := tree.at(path.with_name(name))) and found.is_file() and found != path:
            return [class_name(each, found) for each in read_names(found)]
    if tree.class_names is None:  # The search goes through every file, and thousands of files may ask.
        agreed = agreed_classes(tree)
        tree.class_names = [class_name(each, agreed.files[0]) for each in agreed]
    return tree.class_names


def name_of_id(class_id: float, names: list[str], first: int = 0) -> str:
    """Return a class's name, where ``names`` starts at the id ``first``. With no names, the id serves."""
    if not class_id.is_integer() or class_id < first or (names and class_id >= first + len(names)):
        ids = (
            f"from {first} to {first + len(names) - 1}, as in the class list" if names else f"from {first} up"
        )
        raise ValueError(f"the class is {class_id:g}, but it must be a whole number {ids}")
    return names[int(class_id) - first] if names else str(int(class_id))
