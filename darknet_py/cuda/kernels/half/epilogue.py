"""What a product does with its sums.

``sums[i, j]`` is the warp's block of 16 by 8 at row ``16 * i`` and column ``8 * j``. Lane ``4 * row + pair``
has columns ``2 * pair`` and ``2 * pair + 1`` of ``row``, and then the same of ``row + 8``.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from numba import cuda, float32, int32, uint32

from darknet_py.cuda.kernel import HalfIn, HalfOut, Out, View
from darknet_py.cuda.kernels.half import instructions as ptx
from darknet_py.cuda.kernels.half.activations import Epilogue, activate, fold
from darknet_py.cuda.kernels.half.formats import Array, Format, load_chunk, store_chunk
from darknet_py.cuda.kernels.half.pipeline import ROWS, THREADS, Patches, Place, Sizes, place_of
from darknet_py.cuda.kernels.half.totals import SUMS, clear, write_part
from darknet_py.cuda.toolchain import present, unroll
from darknet_py.ops.half import CHUNK
from darknet_py.scalar.common import inlined

_MOST_ITEMS = 4  # The chunks that a thread finishes for each 16 of its warp's rows.


class Placement(NamedTuple):
    """Maps a product's rows to the result's pixels, by the first pixel and the steps.

    The parts of a shared sum lie a whole result apart.
    """

    first: int
    part: int
    image: int
    line: int
    pixel: int


class Output(NamedTuple):
    """Where a product's result goes, and what is done to it on the way."""

    y: HalfOut
    epilogue: Epilogue
    residual: HalfIn  # It may be y itself.
    moments: Out  # For the sums of y and of its squares, with a part for each tile of rows.


@inlined
def placed_pixel(patches: Patches, steps: Placement, row: int) -> int:
    image, line, pixel = place_of(patches, row)
    return int32(steps.first + image * steps.image + line * steps.line + pixel * steps.pixel)


@inlined
def plain_row(patches: Patches, steps: Placement, row: int) -> int:
    return row


@cache
def raw_store(locate: Callable[..., int]) -> Callable[..., None]:
    @inlined
    def store(patches: Patches, steps: Placement, sizes: Sizes, place: Place, sums: Array, out: View) -> None:
        """Store the sums as float32, straight from the registers, for another kernel to add up and finish."""
        column = int32(place.first_column + place.warp_column + 2 * (place.me & 3))
        for half in range(2 * sums.shape[0]):
            row = int32(place.first_row + place.warp_row + 8 * half + (place.me >> 2 & 7))
            if row < sizes.rows:
                at = (cuda.blockIdx.y * steps.part + locate(patches, steps, row)) * out.pitch + column
                address, i, k = ptx.float_address(out.data, at), half >> 1, 2 * (half & 1)
                for j in range(sums.shape[1]):
                    if 8 * j < int32(sizes.columns - column):
                        ptx.store_global_pair(address + uint32(32 * j), sums[i, j, k], sums[i, j, k + 1])
                    unroll()
            unroll()

    return store


@inlined
def _staged(shared: int, columns: int, row: int, column: int) -> int:
    """Return a float's shared address, with its group of four moved so that no access has a bank conflict."""
    group = (row * columns + column) >> 2
    return int32(shared + 16 * (group ^ (row & 3) << 1 ^ group >> 3 & 1) + 4 * (column & 3))


@inlined
def _stage_first_rows(sums: Array, shared: int, columns: int, row: int, column: int) -> None:
    """Stage a warp's first 16 rows and move the others up, so that the caller's loop need not be unrolled."""
    for j in range(sums.shape[1]):
        for half in range(2):
            address = _staged(shared, columns, row + 8 * half, column + 8 * j)
            ptx.store_shared_pair(address, sums[0, j, 2 * half], sums[0, j, 2 * half + 1])
            unroll()
        for k in range(4 * (sums.shape[0] - 1)):
            sums[k >> 2, j, k & 3] = sums[(k >> 2) + 1, j, k & 3]
            unroll()
        unroll()


@cache
def finished_store(form: Format) -> Callable[..., None]:
    narrow, widen = form.narrow, form.widen

    @inlined
    def store(
        patches: Patches,
        steps: Placement,
        sizes: Sizes,
        place: Place,
        sums: Array,
        out: Output,
        shared: int,
        columns: int,
    ) -> None:
        """Store the sums through shared memory, 16 rows a warp at a time, so threads get whole chunks."""
        me, own_rows, chunks = place.me, 16 * sums.shape[0], columns // CHUNK
        items = ROWS // sums.shape[0] * chunks // THREADS
        column = int32(place.first_column + me % chunks * CHUNK)
        lines, moments = cuda.local.array((2, CHUNK), float32), cuda.local.array(SUMS, float32)
        values, added = cuda.local.array(CHUNK, float32), cuda.local.array(CHUNK, float32)
        pixels, held = cuda.local.array(_MOST_ITEMS, int32), cuda.local.array((_MOST_ITEMS, 4), uint32)
        fold(out.epilogue, column, column < sizes.columns, lines)
        clear(moments)

        first_row = place.first_row
        while first_row < min(int32(place.first_row + own_rows), sizes.rows):
            for i in range(items):  # The residuals are on their way while the sums change hands.
                line = me // chunks + i * (THREADS // chunks)
                row = int32(first_row + (line >> 4) * own_rows + (line & 15))
                inside = (row < sizes.rows) & (column < sizes.columns)
                pixels[i] = placed_pixel(patches, steps, row) if inside else int32(-1)
                chunk = load_chunk(out.residual, pixels[i], column, inside & present(out.residual.data))
                held[i, 0], held[i, 1], held[i, 2], held[i, 3] = chunk
                unroll()
            cuda.syncthreads()
            line = place.warp_row // own_rows * 16 + (me >> 2 & 7)
            _stage_first_rows(sums, shared, columns, line, place.warp_column + 2 * (me & 3))
            cuda.syncthreads()
            for i in range(items):
                if pixels[i] >= 0:
                    line = me // chunks + i * (THREADS // chunks)
                    address = _staged(shared, columns, line, me % chunks * CHUNK)
                    values[0], values[1], values[2], values[3] = ptx.load_shared_floats(address)
                    values[4], values[5], values[6], values[7] = ptx.load_shared_floats(address ^ 16)
                    activate(values, out.epilogue, lines)
                    if present(out.residual.data):
                        widen((held[i, 0], held[i, 1], held[i, 2], held[i, 3]), added)
                        for k in range(CHUNK):
                            values[k] += added[k]
                            unroll()
                    chunk = narrow(values)
                    store_chunk(out.y, pixels[i], column, chunk)
                    if present(out.moments.data):
                        widen(chunk, values)
                        for k in range(CHUNK):
                            moments[k] += values[k]
                            moments[CHUNK + k] += values[k] * values[k]
                            unroll()
                unroll()
            first_row = int32(first_row + 16)

        if present(out.moments.data):
            cuda.syncthreads()
            part, first = place.first_row // ROWS, place.first_column // CHUNK
            write_part(moments, shared, me, THREADS, chunks, out.moments, part, first)

    return store
