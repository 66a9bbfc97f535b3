"""Paths as users give them."""

import os
import re
from pathlib import Path

from darknet_py.errors import DarknetError

PathLike = str | os.PathLike[str]


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | bytes | os.PathLike):
        raise DarknetError(f"{name} must be a path, not {type(value).__name__}.")
    if "\0" in (text := os.fsdecode(value)):
        raise DarknetError(f"{name} must be a path, but this looks like the contents of a file.")
    return Path(text)


def optional_path(name: str, value: object) -> Path | None:
    return None if value is None else as_path(name, value)


def named_as_weights(path: Path) -> bool:
    """Whether a name is like ``pets.weights`` or ``yolov4.conv.137``. This only chooses a message."""
    return bool(re.search(r"\.(weights|conv\.\d+)$", path.name, re.IGNORECASE))
