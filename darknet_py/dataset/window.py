"""The geometry of augmentation: which window of a source image fills the network's input."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

Size = tuple[int, int]  # Width and height.


class Rect(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


@dataclass(frozen=True)
class Window:
    """Margins in source pixels: a positive one crops, and a negative one pads."""

    source: Size
    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0
    flip: bool = False

    @property
    def width(self) -> int:
        return self.source[0] - self.left - self.right

    @property
    def height(self) -> int:
        return self.source[1] - self.top - self.bottom

    def letterboxed(self, size: Size) -> "Window":
        """Padded by what gives the whole source the shape of ``size``."""
        width, height = self.source
        across = max(height * size[0] / size[1] - width, 0) / 2
        down = max(width * size[1] / size[0] - height, 0) / 2
        margins = self.left - across, self.right - across, self.top - down, self.bottom - down
        left, right, top, bottom = map(int, margins)
        return replace(self, left=left, right=right, top=top, bottom=bottom)

    def in_corner(self, right: bool, bottom: bool) -> "Window":
        """Slid to the corner of the source that, after any flip, is the one named."""
        across, down = self.left + self.right, self.top + self.bottom
        left, top = across * (right != self.flip), down * bottom
        return replace(self, left=left, right=across - left, top=top, bottom=down - top)

    def usable(self) -> "Window":
        """Itself, or the whole source if it is empty or starts past the source's end."""
        inside = self.left < self.source[0] and self.top < self.source[1]
        return self if inside and self.width > 0 and self.height > 0 else Window(self.source, flip=self.flip)

    def render(self, pixels: np.ndarray, fill: tuple[float, ...], size: Size, part: Rect) -> np.ndarray:
        """``part`` of the window as cropped, resized to ``size`` and flipped, in one bilinear pass."""
        x_step, y_step = self.width / size[0], self.height / size[1]
        first_column = size[0] - 1 - part.left if self.flip else part.left
        to_source = [
            [-x_step if self.flip else x_step, 0, self.left + (first_column + 0.5) * x_step - 0.5],
            [0, y_step, self.top + (part.top + 0.5) * y_step - 0.5],
        ]
        padded = min(self.left, self.right, self.top, self.bottom) < 0
        return cv2.warpAffine(
            pixels,
            np.array(to_source),
            (part.width, part.height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_CONSTANT if padded else cv2.BORDER_REPLICATE,
            borderValue=fill,
        )

    def boxes(self, labels: np.ndarray, size: Size) -> np.ndarray:
        """The labels as fractions of the window, clipped to it, less those left smaller than a pixel."""
        (columns, rows), width, height = self.source, self.width, self.height
        kept = []
        # For the few boxes of most images, a loop holds the interpreter's lock for less time than NumPy.
        for kind, x, y, w, h in labels.tolist():
            left, right, top, bottom = x - w / 2, x + w / 2, y - h / 2, y + h / 2
            if not (x or y) or right < 0 or bottom < 0 or left > 1 or top > 1:
                continue
            left, right = (left * columns - self.left) / width, (right * columns - self.left) / width
            top, bottom = (top * rows - self.top) / height, (bottom * rows - self.top) / height
            left, right = left if left > 0 else 0, right if right < 1 else 1
            top, bottom = top if top > 0 else 0, bottom if bottom < 1 else 1
            x, y, w, h = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            if w * size[0] >= 1 and h * size[1] >= 1:
                kept.append((kind, 1 - x if self.flip else x, y, w, h))
        return np.array(kept).reshape(-1, 5)


def draw_window(rng: np.random.Generator, source: Size, jitter: float, resize: float, flip: bool) -> Window:
    """Darknet's random margins, which it truncates at every step."""
    zoom = max(resize, 1 / resize)
    draws = rng.random(6).tolist()
    shifts, zooms = draws[:4], draws[4:]
    margins = []
    for edge, shift in enumerate(shifts):
        side = source[edge // 2]
        widest = int(side * (1 - zoom) / 2)
        narrowest = int(side * (1 - 1 / zoom) / 2) if resize >= 1 else 0
        margin = int(int(side * jitter) * (2 * shift - 1))
        margins.append(int(margin + widest + (narrowest - widest) * zooms[edge % 2]))
    left, right, top, bottom = margins
    return Window(source, left, right, top, bottom, flip and rng.random() < 0.5)
