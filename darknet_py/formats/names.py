"""A .names file: one class to a line, the first being class 0."""

from pathlib import Path

from darknet_py.errors import FileError
from darknet_py.formats.text import read_lines


def read_names(path: str | Path) -> list[str]:
    names = [text for _, text in read_lines(Path(path))]
    if not names:
        raise FileError(path, "this names file is empty. Write one class name on each line.")
    return names
