"""An Ultralytics data.yaml.

Its nodes are read as text, and no object is ever built from them. So a class called ``no`` or ``010`` keeps
its name, an alias is never expanded, and neither a tag nor ``download:`` can run anything.
"""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

import yaml

from darknet_py.dataset.classes import ClassList, class_name
from darknet_py.dataset.readers.naming import split_named
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.readers.yolo import Description
from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_YAML_FILE
from darknet_py.formats.text import read_text

_NULL = "tag:yaml.org,2002:null"
_PLAIN_TAG = re.compile(r"tag:yaml\.org,2002:[a-z]+")
_EXAMPLE = "Write them as in names: [cat, dog]."


def is_dataset_yaml(path: Path) -> bool:
    if path.stem.lower() in ("data", "dataset"):
        return True
    with suppress(FileError):
        text = read_text(path, LARGEST_YAML_FILE)
        return all(re.search(rf"^({keys}) *:", text, re.MULTILINE) for keys in ("names|nc", "train|val"))
    return False


def describe_yaml(tree: Tree, path: Path) -> Description:
    keys = _top_level(path)
    description = Description(
        path, f"Ultralytics labels, as {path} describes them", keypoints="kpt_shape" in keys
    )
    if "names" in keys:
        description.classes = ClassList(_names(path, keys["names"]), [path])
    if "nc" in keys:
        description.count = _whole_number(path, keys["nc"])
        if description.classes and description.count != len(description.classes):
            counts = f"nc is {description.count}, but there are {len(description.classes)} names."
            raise FileError(path, f"{counts} Make them the same.", _line(keys["nc"]))
    if not {"names", "nc"} & keys.keys():
        raise FileError(path, f"this file has no class names. {_EXAMPLE}")
    folders = [path.parent, tree.root]
    if "path" in keys and (home := tree.find(_text(path, keys["path"]), folders)):
        # A copy of the dataset may still name the original, or a folder that is there for other reasons.
        folders.insert(0 if tree.at(home) else len(folders), home)
    for key, node in sorted(keys.items(), key=lambda item: item[0] != "train"):
        if split := split_named(key, strictly=True):
            for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
                _add_place(tree, description, split, item, folders)
    return description


def yaml_classes(path: Path) -> ClassList:
    keys = _top_level(path)
    if "names" not in keys:
        raise FileError(path, f"this file has no class names. {_EXAMPLE}")
    return ClassList(_names(path, keys["names"]), [path])


def _add_place(
    tree: Tree, description: Description, split: str, node: yaml.Node, folders: list[Path]
) -> None:
    path, text = description.path, _text(description.path, node)
    # If the training images are here, a ../valid that is only next door belongs to another dataset.
    at_home = any(map(tree.at, islice(description.images, 1)))
    place = tree.find(text, folders, outside=not at_home or Path(text).is_absolute())
    if place and place.is_file():
        description.add_list(tree, split, place, folders)
    elif place and (images := tree.images_in(place)):
        description.add(split, images)
    elif tree.lenders:
        return  # The images came apart from the labels, whose folders tell the splits.
    elif split == "train":
        problem = f"{text[:300]} is neither a list nor a folder of images in the dataset. Correct the path."
        raise FileError(
            path, f"{problem} Nothing is downloaded, but init takes a folder of images too.", _line(node)
        )
    else:  # Roboflow names all three, even those that are empty.
        tree.findings.warn(f"Splits that {path.name} names, but that have no images", text)


def _top_level(path: Path) -> dict[str, yaml.Node]:
    text = read_text(path, LARGEST_YAML_FILE)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        for event in yaml.parse(text, yaml.SafeLoader):
            if (tag := getattr(event, "tag", None)) and not _PLAIN_TAG.fullmatch(tag):
                problem = f"the tag {tag[:80]!r} asks for more than plain values. Remove it."
                raise FileError(path, problem, event.start_mark.line + 1 if event.start_mark else None)
    except RecursionError:
        raise FileError(path, "this YAML is nested too deeply to be a dataset's.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        problem = f"this is not valid YAML: {cause or 'it holds a character that YAML forbids'}."
        raise FileError(path, f"{problem} Correct it, or export it again.", mark and mark.line + 1) from None
    if not isinstance(root, yaml.MappingNode):
        raise FileError(
            path, "a dataset's YAML file holds lines such as train: images/train, but this does not."
        )
    keys = {}
    for key, node in root.value:
        if node.tag != _NULL and node.value != "":
            keys[_text(path, key).lower()] = node
    return keys


def _names(path: Path, node: yaml.Node) -> list[str]:
    if isinstance(node, yaml.MappingNode):
        by_id = {_whole_number(path, key): value for key, value in node.value}
        if sorted(by_id) != list(range(len(node.value))):
            raise FileError(path, "the ids of the names must run from 0, with no gap or repeat.", _line(node))
        items = [by_id[class_id] for class_id in sorted(by_id)]
    elif isinstance(node, yaml.SequenceNode):
        items = node.value
    else:
        raise FileError(path, f"the names are not a list. {_EXAMPLE}", _line(node))
    return [class_name(item.value, path, _line(item)) for item in items]


def _text(path: Path, node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise FileError(path, "one value is needed here, but this is a list or a mapping.", _line(node))
    if "\0" in node.value:
        raise FileError(path, "this value holds a null character. Remove it.", _line(node))
    return node.value.strip()


def _whole_number(path: Path, node: yaml.Node) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text := _text(path, node)):
        raise FileError(path, f"{text[:20]!r} must be a whole number, in plain digits.", _line(node))
    return int(text)


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1
