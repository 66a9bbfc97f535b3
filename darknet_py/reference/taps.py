"""Which input pixels meet which output pixels at each tap of a window."""

from collections.abc import Iterator
from typing import NamedTuple

from darknet_py.ops import Window
from darknet_py.ops.tensor import Shape


class Tap(NamedTuple):
    """One tap of a window: ``x[inputs]`` meets ``y[outputs]``, which has the same shape."""

    row: int
    column: int
    inputs: tuple[slice, slice, slice]
    outputs: tuple[slice, slice, slice]


def _along(shift: int, stride: int, inputs: int, outputs: int) -> tuple[slice, slice] | None:
    inside = [i for i in range(outputs) if 0 <= i * stride + shift < inputs]
    if not inside:
        return None
    first, last = inside[0], inside[-1]
    return slice(first * stride + shift, last * stride + shift + 1, stride), slice(first, last + 1)


def taps(window: Window, x: Shape, y: Shape) -> Iterator[Tap]:
    """Yield a window's taps in row-major order, leaving out what falls outside the image."""
    images = slice(None)
    for u in range(window.height):
        rows = _along(u * window.dilation - window.top, window.stride_y, x.height, y.height)
        for v in range(window.width):
            columns = _along(v * window.dilation - window.left, window.stride_x, x.width, y.width)
            if rows and columns:
                yield Tap(u, v, (images, rows[0], columns[0]), (images, rows[1], columns[1]))
