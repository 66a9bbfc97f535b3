"""How the kernels that go through a tensor pixel by pixel share it out.

A block takes a strip of 32 channels, and some of its pixels. Each thread keeps to one chunk of channels, so
it works out what it needs for those only once.
"""

from typing import NamedTuple

from numba import cuda, int32

from darknet_py.cuda.kernel import THREADS
from darknet_py.cuda.kernels.half.formats import format_of
from darknet_py.cuda.kernels.indexing import split
from darknet_py.ops.half import CHUNK
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import inlined

CHUNKS = 4  # Across a strip.
_LINES = THREADS // CHUNKS
_FEWEST_TURNS = 4  # For one thread.
_BLOCKS_EACH = 12  # For one processor: a whole number of rounds, whether 2, 3, 4 or 6 fit at once.


class Strips(NamedTuple):
    pixels: int
    channels: int
    across: int
    parts: int  # The blocks of one strip.

    @classmethod
    def of(cls, x: Tensor) -> "Strips":
        pixels, channels = x.shape.pixels, x.shape.channels
        across, blocks = -(-channels // (CHUNKS * CHUNK)), _BLOCKS_EACH * format_of(x).processors
        return cls(
            pixels, channels, across, max(1, min(blocks // across, pixels // (_LINES * _FEWEST_TURNS)))
        )

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.across * self.parts, 1, 1


@inlined
def own_pixels(strips: Strips) -> tuple[int, int, int, int]:
    """A thread's channel, first pixel, end and step. It has no pixels if its chunk is past the last."""
    part, strip = split(cuda.blockIdx.x, strips.across)
    me = int32(cuda.threadIdx.x & (THREADS - 1))
    channel = int32((strip * CHUNKS + me % CHUNKS) * CHUNK)
    end = strips.pixels if channel < strips.channels else int32(0)
    return channel, int32(part * _LINES + me // CHUNKS), end, int32(strips.parts * _LINES)
