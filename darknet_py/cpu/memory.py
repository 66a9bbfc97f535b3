"""Aligned host memory for the CPU's buffers."""

import numpy as np

_ALIGNMENT = 64
_MARGIN = 1024  # Bytes past the end that a vector load may touch.


def allocate(size: int, dtype: str = "float32") -> np.ndarray:
    """Return zeros aligned to a cache line. The system provides a page only when it is first written."""
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + _ALIGNMENT + _MARGIN, np.uint8)
    skip = -raw.ctypes.data % _ALIGNMENT
    return raw[skip : skip + length].view(dtype)
