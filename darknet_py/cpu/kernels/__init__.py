"""Each module has some kernels, and beside them the functions that lower ops to calls of those."""

from darknet_py.cpu.kernels import (  # noqa: F401 (they register their ops)
    convolution,
    dropout,
    elementwise,
    heads,
    mixing,
    pooling,
    render,
    update,
)
