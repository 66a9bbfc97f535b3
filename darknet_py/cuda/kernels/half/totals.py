"""Two sums over all pixels for each channel, in a fixed order.

Each block adds up its own pixels, and writes one part: 16 floats for each chunk of channels, which are the
eight first sums and then the eight second. A later kernel, with a block for each chunk, adds the parts.
"""

from numba import cuda, float32, int32

from darknet_py.cuda.kernel import View
from darknet_py.cuda.kernels.half import instructions as ptx
from darknet_py.cuda.kernels.half.formats import Array
from darknet_py.cuda.kernels.lowering import Scratch
from darknet_py.cuda.kernels.sums import take_parts
from darknet_py.cuda.toolchain import unroll
from darknet_py.ops.half import CHUNK
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import ZERO, Real, inlined

SUMS = 2 * CHUNK
ADDERS = 512  # The threads of a block that adds the parts.
_LANES, _IN_FLIGHT = ADDERS // SUMS, 8


def take_totals(scratch: Scratch, parts: int, channels: int) -> Tensor:
    return take_parts(scratch, parts, 2 * channels)


def exchange_bytes(threads: int, chunks: int) -> int:
    """The shared memory that ``write_part`` needs."""
    return 4 * SUMS * (threads + chunks)


@inlined
def clear(values: Array) -> None:
    for i in range(len(values)):
        values[i] = ZERO
        unroll()


@inlined
def write_part(
    sums: Array, shared: int, me: int, threads: int, chunks: int, partial: View, part: int, first: int
) -> None:
    """Write a block's part.

    Thread ``me`` has the ``sums`` of some pixels for chunk ``first + me % chunks``.
    """
    pitch = 4 * (threads + chunks)  # The padding spreads the readers over the banks.
    for i in range(SUMS):
        ptx.store_shared_float(shared + i * pitch + 4 * me, sums[i])
        unroll()
    cuda.syncthreads()
    which, chunk = me // chunks, me % chunks
    while which < SUMS:
        result = ZERO
        for other in range(threads // chunks):
            result += ptx.load_shared_float(shared + which * pitch + 4 * (other * chunks + chunk))
            unroll()
        column = int32((first + chunk) * SUMS + which)
        if column < partial.pitch:
            partial.data[int32(part * partial.pitch + column)] = result
        which = int32(which + threads // chunks)


@inlined
def add_parts(partial: View, parts: int) -> tuple[int, Real, Real]:
    """Return a channel of this block's chunk and its two totals. All but the first eight threads get -1."""
    lanes = cuda.shared.array(ADDERS, float32)
    me = int32(cuda.threadIdx.x & (ADDERS - 1))
    column, part, result = int32(cuda.blockIdx.x * SUMS + me % SUMS), int32(me // SUMS), ZERO
    while part < parts:
        for _ in range(_IN_FLIGHT):
            result += partial.data[int32(part * partial.pitch + column)] if part < parts else ZERO
            part = int32(part + _LANES)
            unroll()
    lanes[me] = result
    cuda.syncthreads()
    if me >= CHUNK:
        return int32(-1), ZERO, ZERO
    first = second = ZERO
    for lane in range(_LANES):
        first, second = first + lanes[lane * SUMS + me], second + lanes[lane * SUMS + CHUNK + me]
        unroll()
    return int32(cuda.blockIdx.x * CHUNK + me), first, second
