"""A .names file: one class to a line, the first being class 0."""

from collections.abc import Sequence
from pathlib import Path

from darknet_py.errors import FileError
from darknet_py.formats.text import read_lines


def read_names(path: str | Path) -> list[str]:
    names = [text for _, text in read_lines(Path(path))]
    if not names:
        raise FileError(path, "this names file is empty. Write one class name on each line.")
    return names


def shared_classes(ours: Sequence[str], theirs: Sequence[str]) -> dict[int, int]:
    """For each of our classes that they have too, their id. Where no name is the same, case is ignored."""
    taken = set(ours)
    exact = {name: index for index, name in reversed(list(enumerate(theirs)))}
    folded = {name.casefold(): index for name, index in exact.items() if name not in taken}
    pairs = (
        (index, index if name in theirs[index : index + 1] else exact.get(name, folded.get(name.casefold())))
        for index, name in enumerate(ours)
    )
    return {index: other for index, other in pairs if other is not None}


def are_numbers(names: Sequence[str]) -> bool:
    """Whether these only stand for classes that have no names."""
    return all(name == str(index) for index, name in enumerate(names))
