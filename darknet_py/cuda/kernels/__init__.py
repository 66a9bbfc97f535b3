"""Portable kernels for every op, which compute in float32. ``half/`` has those for tensor cores.

Each module holds its kernels and the launches of its ops.
Sizes are run-time arguments, neighbouring threads take neighbouring channels, and sums have a fixed order.
"""

from darknet_py.cuda.kernels import (  # noqa: F401 (they register their ops)
    channels,
    convolution,
    dropout,
    elementwise,
    half,
    heads,
    normalization,
    pooling,
    render,
    update,
)
from darknet_py.cuda.kernels.lowering import SCRATCH, launches_of

__all__ = ["SCRATCH", "launches_of"]
