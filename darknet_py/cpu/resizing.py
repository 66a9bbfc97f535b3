"""Bilinear resizing by tables. It serves detection on every device."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from darknet_py.cpu.compiler import specialised
from darknet_py.cpu.pointers import Bytes, Floats, Words
from darknet_py.cpu.pool import KERNEL_TYPE, POOL
from darknet_py.scalar.common import inlined
from darknet_py.system.threads import thread_count

_BAND = 32  # Rows in a task.
_UNIT = np.arange(256, dtype=np.float32) / np.float32(255)


@specialised
def _resize(in_bytes: bool) -> Callable[..., None]:
    kind: Any = Bytes if in_bytes else Floats
    value = inlined((lambda x, at, unit: unit[x[at]]) if in_bytes else (lambda x, at, unit: x[at]))

    def resize(
        task: int,
        scratch: Floats,
        source: kind,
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
        band: int,
    ) -> None:
        """Resize one band of rows.

        ``scratch`` keeps an even and an odd source row that are already blended across.
        """
        even = odd = -1
        for y in range(task * band, min((task + 1) * band, height)):
            for row in (upper[y], lower[y]):
                if row != even and row != odd:
                    pixels, across = source + row * pitch, scratch + (row & 1) * width
                    for x in range(width):
                        part = value(pixels, left[x], unit) * left_weight[x]
                        across[x] = part + value(pixels, right[x], unit) * right_weight[x]
                    even, odd = (even, row) if row & 1 else (row, odd)
            above, below = scratch + (upper[y] & 1) * width, scratch + (lower[y] & 1) * width
            out, first, second = target + y * width, upper_weight[y], lower_weight[y]
            for x in range(width):
                out[x] = above[x] * first + below[x] * second

    return resize


def resize_rows(source: np.ndarray, columns: Sequence[np.ndarray], rows: Sequence[np.ndarray]) -> np.ndarray:
    """Resize uint8 or float32 rows to float32 in 0..1. A table has two int64 positions and their weights."""
    in_bytes = source.dtype == np.uint8
    source = np.ascontiguousarray(source, np.uint8 if in_bytes else np.float32)
    height, width = len(rows[0]), len(columns[0])
    target, kernel = np.empty((height, width), np.float32), _resize(in_bytes).address
    # Other threads prepare images while the network has the pool. The main one is waiting for this image.
    shared = threading.current_thread() is threading.main_thread() and thread_count() > 1
    addresses = [array.ctypes.data for array in (source, _UNIT, target, *columns, *rows)]
    words = np.array([*addresses, source.shape[1], width, height, _BAND if shared else height], np.int64)
    if shared:
        POOL.run(
            np.array([[kernel, words.ctypes.data, -(-height // _BAND)]], np.int64), thread_count(), 2 * width
        )
    else:
        scratch = np.empty(2 * width, np.float32)
        KERNEL_TYPE(kernel)(0, scratch.ctypes.data, words.ctypes.data)
    return target
