"""Dropout and DropBlock. A draw depends on counters alone, so all back ends make the same masks.

In wrapping uint32 arithmetic, with ``image`` the place in the whole batch::

    mix(x):   x ^= x >> 16;  x *= 0x7FEB352D;  x ^= x >> 15;  x *= 0x846CA68B;  x ^= x >> 16
    key     = mix(mix(mix(mix(seed + 0x9E3779B9) + iteration) + image) + stream)
    draw(i) = mix(mix(i + 0x9E3779B9) ^ key)

The element at (row, column, channel) of an image has ``i = (row * width + column) * channels + channel``.
"""

from darknet_py.ops.base import Clock, Op, Unary
from darknet_py.ops.tensor import Tensor

BLOCK_LEFT, BLOCK_TOP, BLOCK_SIDE, BLOCK_SCALE = range(4)


class Dropout(Unary):
    """``y = 0`` where the draw is under ``threshold``, else ``x / (1 - probability)``.

    It is its own gradient.
    """

    probability: float
    clock: Clock
    stream: int
    mask_stride: tuple[int, int, int] = (1, 1, 1)  # Multiplies the column, row and channel of a draw.
    accumulate: bool = False

    @property
    def threshold(self) -> int:
        return int(self.probability * 2**32)


class DrawBlocks(Op):
    """Chooses at most one block for each image and channel of a ``height`` by ``width`` map.

    In float32, with correctly rounded division:

    - ``side = int(ramp * size)``, held within 1 and ``min(height, width)``;
    - the position with the smallest draw (the first, on a tie) has a block if
      ``(draw >> 8) * 2**-24 < ramp * probability / (side * side)``;
    - a column past ``width - side`` is reduced by that much, then held within it, and likewise the row.

    ``blocks`` is contiguous, (N, 1, 4, C), indexed by ``BLOCK_*``. Without a block, left, top and side
    are 0. The scale is the image's: 1 / (1 - dropped share), or 0 if all is dropped.
    """

    outputs = ("blocks",)
    blocks: Tensor
    height: int
    width: int
    probability: float
    size: float
    clock: Clock
    stream: int
    channel_stride: int = 1  # 0 gives every channel the draws of the first.


class DropBlock(Op):
    """``y = 0`` inside the blocks, else ``x`` times the image's scale. The same op computes the gradient."""

    outputs = ("y",)
    half_fields = ("x", "y")
    x: Tensor
    blocks: Tensor
    y: Tensor
    accumulate: bool = False
