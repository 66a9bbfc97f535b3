"""Mosaic: four full-size images, of which one corner each is cut out for the canvas."""

from typing import NamedTuple

import numpy as np

from darknet_py.dataset.window import Rect, Size, Window, corners, from_corners


class Tile(NamedTuple):
    place: Rect  # On the canvas.
    right: bool
    bottom: bool

    def part(self, window: Window, size: Size) -> Rect:
        """What it shows of the prepared image: the side that faces the cut, less the padding there."""
        left, right = (window.right, window.left) if window.flip else (window.left, window.right)
        x = _start(self.right, left, right, window.source[0], self.place.width, size[0])
        y = _start(self.bottom, window.top, window.bottom, window.source[1], self.place.height, size[1])
        return Rect(x, y, self.place.width, self.place.height)

    def boxes(self, boxes: np.ndarray, part: Rect, size: Size, bound: bool) -> np.ndarray:
        """The prepared image's boxes on the canvas. Unless ``bound``, they may spill over other tiles."""
        shift = self.place.left - part.left, self.place.top - part.top
        low, high = np.array(corners(boxes)) * size + shift
        if bound:
            left, top, width, height = self.place
            low = np.maximum(np.trunc(low), (left, top))
            high = np.minimum(np.trunc(high), (left + width, top + height))
        else:
            # Darknet takes off whole pixels only, so a box can stick out by less than one.
            low = low - np.minimum(np.trunc(low), 0)
            high = high - np.maximum(np.trunc(high) - size, 0)
        moved = from_corners(boxes[:, 0], low / size, high / size)
        inside = (moved[:, 1:] > 0) & (moved[:, 1:] < 1)
        return moved[inside.all(axis=1) & (high - low > 1).all(axis=1)]


def draw_tiles(rng: np.random.Generator, size: Size) -> list[Tile]:
    x, y = (int(rng.integers(int(0.2 * side), int(0.8 * side), endpoint=True)) for side in size)
    columns, rows = [(0, x), (x, size[0] - x)], [(0, y), (y, size[1] - y)]
    return [
        Tile(Rect(left, top, width, height), right=bool(column), bottom=bool(row))
        for row, (top, height) in enumerate(rows)
        for column, (left, width) in enumerate(columns)
        if width and height
    ]


def _start(after_cut: bool, near: int, far: int, source: int, length: int, side: int) -> int:
    """Along one axis, where a tile of ``length`` starts in an image with margins ``near`` and ``far``."""
    padding = min(side - length, max(0, -(near if after_cut else far) * side // source))
    return padding if after_cut else side - length - padding
