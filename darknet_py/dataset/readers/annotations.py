"""What the parser of a format in pixels gives. ``pairing.read_annotations`` makes a dataset of it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.samples import Place


class Shape(NamedTuple):
    """One labelled object, as the box that encloses it."""

    name: str
    corners: Sequence[float]  # Left, top, right and bottom, in pixels.
    place: Place


class Annotation(NamedTuple):
    """What one file says of one image."""

    file: Path
    image: str  # Its name or path, as written.
    size: tuple[float, float] | None  # The width and height that the file declares.
    shapes: Sequence[Shape]
    upright: bool = False  # Its program is known to draw on the upright image, whatever size it declares.
    relative: bool = False  # The corners are fractions of the image.
    split: str | None = None
    classes: Sequence[str] = ()  # Those that the file declares, in its order.
    embedded: Callable[[], bytes] | None = None  # Reads the copy of the image that the file holds.
