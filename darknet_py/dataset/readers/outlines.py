"""The upright box that encloses each kind of shape. Angles are in degrees, clockwise on the screen."""

import math
from collections.abc import Sequence

from darknet_py.dataset.readers.pixels import number, turned_corners

Corners = tuple[float, ...]  # Left, top, right and bottom.
Point = tuple[float, float]


def points_of(values: object) -> list[Point]:
    """Read a list of pairs, or a flat list in which x and y alternate."""
    if not isinstance(values, list | tuple):
        raise ValueError("its points are not a list")
    if all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in values):
        values = [value for pair in values for value in pair]
    if not values or len(values) % 2:
        raise ValueError("it needs points, each with an x and a y")
    numbers = [number(value) for value in values]
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def around_points(points: Sequence[Point]) -> Corners:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def around_line(points: Sequence[Point]) -> Corners | None:
    """Enclose a line that comes back towards its start, since it outlines something. Others have no box."""
    corners = around_points(points)
    closes = math.dist(points[0], points[-1]) < math.dist(corners[:2], corners[2:]) / 2
    return corners if closes else None


def from_corner(left: float, top: float, width: float, height: float) -> Corners:
    return left, top, left + width, top + height


def from_centre(x: float, y: float, width: float, height: float, degrees: float = 0) -> Corners:
    return turned_corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2, degrees)


def around_ellipse(x: float, y: float, across: float, down: float, degrees: float = 0) -> Corners:
    """Enclose an ellipse whose radii, before it is turned, are ``across`` and ``down``."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return from_centre(
        x, y, 2 * math.hypot(across * cos, down * sin), 2 * math.hypot(across * sin, down * cos)
    )
