"""Bilinear resizing by tables, on the calling thread. It serves video, whichever device has the network."""

from collections.abc import Sequence

import numpy as np

from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.pointers import Bytes, Floats, Words
from darknet_py.cpu.pool import KERNEL_TYPE

_UNIT = np.arange(256, dtype=np.float32) / np.float32(255)


@Kernel
def _resize(
    task: int,
    scratch: Floats,
    source: Bytes,
    unit: Floats,
    target: Floats,
    left: Words,
    right: Words,
    left_weight: Floats,
    right_weight: Floats,
    upper: Words,
    lower: Words,
    upper_weight: Floats,
    lower_weight: Floats,
    pitch: int,
    width: int,
    height: int,
) -> None:
    """``scratch`` holds two source rows, already blended across: an even one and an odd one."""
    even = odd = -1
    for y in range(height):
        for row in (upper[y], lower[y]):
            if row != even and row != odd:
                pixels, across = source + row * pitch, scratch + (row & 1) * width
                for x in range(width):
                    across[x] = (
                        unit[pixels[left[x]]] * left_weight[x] + unit[pixels[right[x]]] * right_weight[x]
                    )
                even, odd = (even, row) if row & 1 else (row, odd)
        above, below = scratch + (upper[y] & 1) * width, scratch + (lower[y] & 1) * width
        out, first, second = target + y * width, upper_weight[y], lower_weight[y]
        for x in range(width):
            out[x] = above[x] * first + below[x] * second


def resize_rows(source: np.ndarray, columns: Sequence[np.ndarray], rows: Sequence[np.ndarray]) -> np.ndarray:
    """From uint8 rows to float32 in 0..1. A table is two int64 positions and their two float32 weights."""
    source = np.ascontiguousarray(source, np.uint8)
    height, width = len(rows[0]), len(columns[0])
    target, scratch = np.empty((height, width), np.float32), np.empty(2 * width, np.float32)
    addresses = [array.ctypes.data for array in (source, _UNIT, target, *columns, *rows)]
    words = np.array([*addresses, source.shape[1], width, height], np.int64)
    KERNEL_TYPE(_resize.address)(0, scratch.ctypes.data, words.ctypes.data)
    return target
