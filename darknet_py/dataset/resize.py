"""Darknet's resizing for inference, to the last bit.

It is bilinear in float32 with aligned corners, unlike OpenCV's, which training uses.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_STRIP = 64  # Output rows at a time, so that the float32 temporaries stay in the cache.
_PADDING = 0.5

Resize = Callable[[np.ndarray, int, int], np.ndarray]


class _Taps(NamedTuple):
    """For each output position, the two source positions and their weights."""

    first: np.ndarray
    second: np.ndarray
    first_weight: np.ndarray
    second_weight: np.ndarray

    def blend(self, source: np.ndarray, axis: int) -> np.ndarray:
        first, second = (_unit(source.take(at, axis, mode="wrap")) for at in (self.first, self.second))
        first *= self.first_weight
        second *= self.second_weight
        first += second
        return first


def resize_image(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """From (H, W, C), uint8 or float32 in 0..1, to float32 (height, width, C) in 0..1."""
    source_height, source_width, channels = pixels.shape
    if (source_width, source_height) == (width, height):
        return _unit(pixels.copy())
    source = pixels.reshape(source_height, -1)
    columns = _column_taps(source_width, width, channels)
    strips = [
        rows.blend(columns.blend(source[needed], axis=1), axis=0)
        for needed, rows in _row_strips(source_height, height)
    ]
    return np.concatenate(strips).reshape(height, width, channels)


def resize_frame(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """``resize_image`` of uint8, in half the time. A few images would not repay its kernel."""
    from darknet_py.cpu.resizing import resize_rows

    source_height, source_width, channels = pixels.shape
    if (source_width, source_height) == (width, height):
        return _unit(pixels)
    columns, rows = _column_taps(source_width, width, channels), _taps(source_height, height)
    return resize_rows(pixels.reshape(source_height, -1), columns, rows).reshape(height, width, channels)


def letterbox_image(pixels: np.ndarray, width: int, height: int, resize: Resize = resize_image) -> np.ndarray:
    """As ``resize_image``, keeping the aspect ratio, in the middle of a grey canvas."""
    inner_width, inner_height = letterbox_size(pixels.shape[1], pixels.shape[0], width, height)
    left, top = (width - inner_width) // 2, (height - inner_height) // 2
    canvas = np.full((height, width, pixels.shape[2]), _PADDING, np.float32)
    content = resize(pixels, inner_width, inner_height)
    canvas[top : top + inner_height, left : left + inner_width] = content
    return canvas


def letterbox_size(source_width: int, source_height: int, width: int, height: int) -> tuple[int, int]:
    """The width and height that the image takes up on the canvas."""
    if np.float32(width / source_width) < np.float32(height / source_height):
        return width, max(source_height * width // source_width, 1)
    return min(max(source_width * height // source_height, 1), width), height


def _unit(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        values = values.astype(np.float32)
        values /= 255  # Multiplying by 1 / 255 would round differently.
    return values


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


@lru_cache(maxsize=16)
def _row_strips(source: int, target: int) -> list[tuple[np.ndarray, _Taps]]:
    """For each strip of output rows: the source rows that it needs, and its taps into those."""
    taps = _taps(source, target)
    strips = []
    for start in range(0, target, _STRIP):
        first, second, first_weight, second_weight = (each[start : start + _STRIP] for each in taps)
        needed = np.unique([first, second])
        places = needed.searchsorted(first), needed.searchsorted(second)
        strips.append((needed, _Taps(*places, first_weight[:, None], second_weight[:, None])))
    return strips
