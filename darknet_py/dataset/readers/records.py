"""What parsers share: checked access to a file's values, and errors that say where a bad one is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from darknet_py.dataset.classes import class_name
from darknet_py.dataset.readers.annotations import Shape
from darknet_py.dataset.readers.documents import AGAIN
from darknet_py.dataset.readers.outlines import Corners, around_points, points_of
from darknet_py.dataset.readers.pixels import number
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.samples import Place
from darknet_py.errors import FileError

Item = TypeVar("Item")
Named = tuple[object, Corners | None]  # A shape's class and box. A point or a line has no box.

UNNAMED = "object"  # The one class of a file that names none.


@contextmanager
def reading(path: Path, place: Place) -> Iterator[None]:
    """Turn a ``ValueError`` in the block into an error that names the file and the place."""
    try:
        yield
    except ValueError as error:
        if isinstance(place, int):
            raise FileError(path, f"{error}. {AGAIN}", place) from None
        raise FileError(path, f"{place}: {error}. {AGAIN}") from None


def where(path: Path, place: Place) -> str:
    return f"{path}:{place}" if isinstance(place, int) else f"{path}, {place}"


def numbered(word: str, items: Iterable[Item]) -> Iterator[tuple[str, Item]]:
    """Give each item its place, such as "shape 3"."""
    return ((f"{word} {index}", item) for index, item in enumerate(items, 1))


def shapes_of(
    tree: Tree, path: Path, items: Iterable[tuple[Place, Item]], parse: Callable[[Item], Named]
) -> list[Shape] | None:
    """Parse one image's shapes. Return None if it has only points and lines, since it is no background."""
    shapes, boxless = [], None
    for place, item in items:
        with reading(path, place):
            name, corners = parse(item)
            if corners is None:
                boxless = where(path, place)
                tree.findings.warn("Points and open lines, which have no box, left out", boxless)
            elif isinstance(name, str | int | float) and str(name).strip():
                shapes.append(Shape(class_name(name, path), corners, place))
            else:
                raise ValueError("it has no class name")
    if boxless and not shapes:
        tree.findings.warn("Images that are labelled with points and open lines alone, left out", boxless)
        return None
    return shapes


def joined(shapes: list[Shape], groups: Mapping[Place, str]) -> list[Shape]:
    """Make one box of the parts of an object that is partly hidden. ``groups`` has each part's group."""
    whole: dict[object, Shape] = {}
    for index, shape in enumerate(shapes):
        key = (shape.name, groups[shape.place]) if shape.place in groups else index
        if first := whole.get(key):
            shape = first._replace(corners=around_points(points_of([*first.corners, *shape.corners])))
        whole[key] = shape
    return list(whole.values())


def record(value: object, what: str = "it") -> dict[str, Any]:
    """Return a JSON object with its keys in lower case."""
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be an object in braces")
    return {key.lower(): each for key, each in value.items()}


def listed(value: object, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{what} must be a list")
    return value


def values_of(value: object, what: str) -> list[Any]:
    """Return the items of a list, or of an object whose keys only number them."""
    return list(value.values()) if isinstance(value, dict) else listed(value, what)


def numbers(values: Mapping[str, Any], *keys: str) -> list[float]:
    if missing := [key for key in keys if values.get(key) in (None, "")]:
        raise ValueError(f"it has no {missing[0]}")
    return [number(values[key]) for key in keys]


def image_name(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("it does not name its image")
    return value.strip()
