"""Each module has some kernels, and beside them the functions that lower ops to calls of those."""

from darknet_py.cpu.kernels import (
    convolution,
    dropout,
    elementwise,
    heads,
    mixing,
    normalization,
    pooling,
    render,
    selection,
    update,
)

__all__ = [
    "convolution",
    "dropout",
    "elementwise",
    "heads",
    "mixing",
    "normalization",
    "pooling",
    "render",
    "selection",
    "update",
]
