"""The kernels of half precision: products on tensor cores, and what goes between them, a chunk at a time.

Most are made twice, as ``formats.py`` describes. What has no kernel here uses a portable one.
"""

from darknet_py.cuda.kernels.half import (  # noqa: F401 (they register their ops)
    convolution,
    depthwise,
    moves,
    normalization,
    pooling,
    update,
)
