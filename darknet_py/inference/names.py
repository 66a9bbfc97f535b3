"""Which names a detector's classes get."""

import os
from collections.abc import Iterable, Sequence

from darknet_py.dataset.samples import read_class_names
from darknet_py.errors import DarknetError, suggestion
from darknet_py.formats.data import read_data
from darknet_py.formats.names import read_names
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.formats.shipped import shipped
from darknet_py.layers.architecture import Architecture

_COCO_CLASSES = 80


def class_names(names: PathLike | Iterable[str] | None, architecture: Architecture) -> list[str]:
    """From a .names file, a .data file or a list.

    Without any: the .names file with the cfg's name, else COCO's for 80 classes, else the ids.
    """
    classes, cfg = architecture.head.classes, architecture.path
    if names is None:
        names = cfg.with_suffix(".names")
        if not names.is_file():
            if classes != _COCO_CLASSES:
                return [str(class_id) for class_id in range(classes)]
            names = shipped("data") / "coco.names"
    if isinstance(names, str | bytes | os.PathLike):
        path = as_path("names", names)
        if path.suffix.lower() == ".data":
            return read_class_names(read_data(path), classes, cfg)
        listed, origin = read_names(path), str(path)
    else:
        listed, origin = list(names) if isinstance(names, Iterable) else [names], "The list"
        if not all(isinstance(name, str) for name in listed):
            raise DarknetError("names must be the path of a .names or .data file, or a list of strings.")
    if len(listed) != classes:
        counts = f"{origin} has {len(listed)} names, but {cfg} has classes={classes}."
        raise DarknetError(f"{counts} Give one name for each class.")
    return listed


def class_ids(choices: Iterable[str], names: Sequence[str]) -> tuple[int, ...]:
    """Each choice is a name or an id, or several with commas between them."""

    def named(word: str) -> list[int]:
        exact = [index for index, name in enumerate(names) if name == word]
        return exact or [index for index, name in enumerate(names) if name.casefold() == word.casefold()]

    ids: list[int] = []
    for choice in choices:
        words = [choice] if named(choice) else [word.strip() for word in choice.split(",") if word.strip()]
        for word in words or [choice]:
            if not (found := named(word) or [index for index in range(len(names)) if str(index) == word]):
                fix = f"Give names, or ids from 0 to {len(names) - 1}, with commas between them."
                raise DarknetError(f"This model has no class {word!r}.{suggestion(word, names)} {fix}")
            ids += found
    return tuple(ids)
