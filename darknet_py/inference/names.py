"""Chooses the names of a detector's classes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from darknet_py.dataset.readers.lists import read_class_names
from darknet_py.dataset.readers.ultralytics import yaml_classes
from darknet_py.errors import DarknetError, suggestion
from darknet_py.formats import outputs
from darknet_py.formats.data import read_data
from darknet_py.formats.names import read_names
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.pretrained import coco_names, is_published
from darknet_py.system.atomic import write_text

_COCO_CLASSES = 80


def given_names(names: PathLike | Iterable[str], classes: int, cfg: Path) -> list[str]:
    """Read class names from a .names file, a .data file, a list or a dict by id."""
    if isinstance(names, set | frozenset):
        raise DarknetError("names is a set, which has no order. Give a list, with class 0 first.")
    if isinstance(names, Mapping):
        by_id = {str(key): name for key, name in names.items()}
        if by_id.keys() != set(map(str, range(len(names)))):
            raise DarknetError("As a dict, names must map each id from 0 on to its name. Or give a list.")
        names = [by_id[str(class_id)] for class_id in range(len(names))]
    if isinstance(names, str | bytes | os.PathLike):
        path = as_path("names", names)
        if path.suffix.lower() == ".data":
            return read_class_names(read_data(path), classes, cfg)
        in_yaml = path.suffix.lower() in (".yaml", ".yml")
        listed, origin = yaml_classes(path).names if in_yaml else read_names(path, classes), str(path)
    else:
        listed, origin = list(names) if isinstance(names, Iterable) else [names], "The list"
        if not all(isinstance(name, str) for name in listed):
            raise DarknetError("names must be the path of a .names or .data file, or a list of strings.")
    if len(listed) != classes:
        counts = f"{origin} has {len(listed)} names, but {cfg} has classes={classes}."
        raise DarknetError(f"{counts} Give one name for each class.")
    return listed


def own_names(architecture: Architecture, weights: Path) -> list[str] | None:
    """Return the names in the .names file beside the cfg, or COCO's for published weights."""
    if (path := architecture.path.with_suffix(".names")).is_file():
        return given_names(path, architecture.head.classes, architecture.path)
    if architecture.head.classes == _COCO_CLASSES and is_published(weights):
        return coco_names()
    return None


def write_labelmap(path: Path, names: Sequence[str]) -> None:
    """Write the names as Frigate's label map. Its DeepStack plugin looks a name up in lower case."""
    labels = [" ".join(name.lower().splitlines()) for name in names]
    if "truck" in labels and "car" not in labels:  # The plugin takes a truck for a car.
        labels.append("car")
    outputs.check_output(path, outputs.LABELMAP)
    write_text(path, "".join(f"{class_id:03} {label}\n" for class_id, label in enumerate(labels)))


def class_ids(choices: Iterable[object], names: Sequence[str]) -> tuple[int, ...]:
    """Look up classes. Each choice is a name or an id, or several with commas between them."""

    def named(word: str) -> list[int]:
        exact = [index for index, name in enumerate(names) if name == word]
        return exact or [index for index, name in enumerate(names) if name.casefold() == word.casefold()]

    ids: list[int] = []
    for choice in map(str, choices):
        words = [choice] if named(choice) else [word.strip() for word in choice.split(",") if word.strip()]
        for word in words or [choice]:
            if not (found := named(word) or [index for index in range(len(names)) if str(index) == word]):
                fix = f"Give names, or ids from 0 to {len(names) - 1}, with commas between them."
                raise DarknetError(f"This model has no class {word!r}.{suggestion(word, names)} {fix}")
            ids += found
    return tuple(ids)
