"""Mosaic: four full-size images, of which one corner each is cut out for the canvas."""

from typing import NamedTuple

import numpy as np

from darknet_py.dataset.window import Rect, Size, Window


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
        place, (columns, rows) = self.place, size
        across, down = place.left - part.left, place.top - part.top
        kept = []
        for kind, x, y, w, h in boxes.tolist():
            left, right = (x - w / 2) * columns + across, (x + w / 2) * columns + across
            top, bottom = (y - h / 2) * rows + down, (y + h / 2) * rows + down
            if bound:
                left, right = max(int(left), place.left), min(int(right), place.left + place.width)
                top, bottom = max(int(top), place.top), min(int(bottom), place.top + place.height)
            else:
                # Darknet takes off whole pixels only, so a box can stick out by less than one.
                left -= int(left) if left < 0 else 0
                top -= int(top) if top < 0 else 0
                right -= int(right) - columns if right > columns else 0
                bottom -= int(bottom) - rows if bottom > rows else 0
            x, y, w, h = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            if 0 < x < columns and 0 < y < rows and 1 < w < columns and 1 < h < rows:
                kept.append((kind, x / columns, y / rows, w / columns, h / rows))
        return np.array(kept).reshape(-1, 5)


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
