"""Darknet's resizing for inference, to the last bit.

It is bilinear in float32 with aligned corners, unlike training's, whose pixel centres are OpenCV's.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

_PADDING = 0.5


class _Taps(NamedTuple):
    """For each output position, the two source positions and their weights."""

    first: np.ndarray
    second: np.ndarray
    first_weight: np.ndarray
    second_weight: np.ndarray


def resize_image(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize (H, W, C) pixels, uint8 or float32 in 0..1, to float32 (height, width, C) in 0..1."""
    from darknet_py.cpu.resizing import resize_rows

    source_height, source_width, channels = pixels.shape
    if (source_width, source_height) == (width, height):
        # Multiplying by 1 / 255 would round differently.
        return pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels.copy()
    columns, rows = _column_taps(source_width, width, channels), _taps(source_height, height)
    return resize_rows(pixels.reshape(source_height, -1), columns, rows).reshape(height, width, channels)


def letterbox_image(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize an image with its aspect ratio kept, and centre it on a grey canvas."""
    inner_width, inner_height = letterbox_size(pixels.shape[1], pixels.shape[0], width, height)
    left, top = (width - inner_width) // 2, (height - inner_height) // 2
    canvas = np.full((height, width, pixels.shape[2]), _PADDING, np.float32)
    content = resize_image(pixels, inner_width, inner_height)
    canvas[top : top + inner_height, left : left + inner_width] = content
    return canvas


def letterbox_size(source_width: int, source_height: int, width: int, height: int) -> tuple[int, int]:
    """The width and height that the image takes up on the canvas."""
    if np.float32(width / source_width) < np.float32(height / source_height):
        return width, max(source_height * width // source_width, 1)
    return min(max(source_width * height // source_height, 1), width), height


def _taps(source: int, target: int) -> _Taps:
    step = np.float32(source - 1) / np.float32(max(target - 1, 1))
    position = np.arange(target, dtype=np.float32) * step
    fraction = position - np.floor(position)
    first = np.minimum(position.astype(np.intp), source - 1)
    taps = _Taps(first, np.minimum(first + 1, source - 1), 1 - fraction, fraction)
    # The last position has no second term. So a last row that rounding puts just short of
    # the source's comes out almost black, as in Darknet.
    taps.second_weight[-1] = 0
    return taps


@lru_cache(maxsize=16)
def _column_taps(source: int, target: int, channels: int) -> _Taps:
    """Taps into a flat row of interleaved channels."""
    first, second, first_weight, second_weight = _taps(source, target)
    first[-1], first_weight[-1] = source - 1, 1
    first, second = ((at[:, None] * channels + np.arange(channels)).ravel() for at in (first, second))
    return _Taps(first, second, first_weight.repeat(channels), second_weight.repeat(channels))
