"""The kernels that multiply on tensor cores: one for each format and tile, plain and transposed.

None takes more than 48 KiB of shared memory, which every GPU gives a block unasked, and those for sm_75 take
at most 32 KiB, so that two blocks fit in its 64.
"""

from typing import NamedTuple

from numba import cuda, float32, int32, uint32

from darknet_py.cuda.kernel import Kernel, Out
from darknet_py.cuda.kernels.half.epilogue import (
    Output,
    Placement,
    finished_store,
    placed_pixel,
    plain_row,
    raw_store,
)
from darknet_py.cuda.kernels.half.formats import FORMATS, Array, Format
from darknet_py.cuda.kernels.half.pipeline import (
    LEFT_PANELS,
    PANEL,
    ROWS,
    SIDE,
    THREADS,
    Matrix,
    Patches,
    Place,
    Sizes,
    divide,
    main_loop,
)
from darknet_py.cuda.toolchain import present, shared_memory, unroll
from darknet_py.scalar.common import ZERO, inlined


class Tile(NamedTuple):
    """The columns of a block's part of the result, and one warp's own part of that."""

    columns: int
    own_rows: int
    own_columns: int
    most_resident: int  # The blocks whose registers fit on one multiprocessor.

    def shared_bytes(self, form: Format) -> int:
        return form.copier.stages * (LEFT_PANELS + self.columns // SIDE) * PANEL

    def resident(self, form: Format) -> int:
        return min(self.most_resident, form.shared_bytes // self.shared_bytes(form))


TILES = (Tile(128, 64, 64, 2), Tile(64, 64, 32, 3), Tile(32, 32, 32, 4))


@inlined
def _begin(sizes: Sizes, columns: int, sums: Array) -> Place:
    """Clear the sums and locate the thread.

    Blocks that read the same patches are adjacent, to run together.
    """
    for i in range(sums.shape[0]):
        for k in range(4 * sums.shape[1]):
            sums[i, k >> 2, k & 3] = ZERO
            unroll()
        unroll()
    me, own_columns = int32(cuda.threadIdx.x & (THREADS - 1)), 8 * sums.shape[1]
    row_tile, column_tile = divide(cuda.blockIdx.x, sizes.column_tiles)
    down, across = divmod(me >> 5, columns // own_columns)
    corner = int32(down * 16 * sums.shape[0]), int32(across * own_columns)
    return Place(me, int32(row_tile * ROWS), int32(column_tile * columns), corner[0], corner[1])


def _make(form: Format, tile: Tile, transposed: bool) -> Kernel:
    """Make the kernel for ``patches @ matrix`` or ``patches.T @ matrix``. The grid is (tiles, parts, 1)."""
    columns, panels = tile.columns, LEFT_PANELS + tile.columns // SIDE
    blocks_down, blocks_across = tile.own_rows // 16, tile.own_columns // 8
    left_words, right_words = tile.own_rows * form.terms // 64, tile.own_columns * form.terms // 64
    tiles, loop = shared_memory(tile.shared_bytes(form)), main_loop(form, transposed)
    store_raw, store_finished = raw_store(plain_row if transposed else placed_pixel), finished_store(form)

    def product(
        patches: Patches, matrix: Matrix, sizes: Sizes, steps: Placement, raw: Out, out: Output
    ) -> None:
        sums, shared = cuda.local.array((blocks_down, blocks_across, 4), float32), tiles()
        places, held = cuda.local.array((panels, 3), int32), cuda.local.array((panels, 4), uint32)
        a, b = cuda.local.array((2, left_words), uint32), cuda.local.array((2, right_words), uint32)
        place = _begin(sizes, columns, sums)
        loop(patches, matrix, sizes, place, shared, sums, places, held, a, b)
        if transposed or present(raw.data):
            store_raw(patches, steps, sizes, place, sums, raw)
        else:
            store_finished(patches, steps, sizes, place, sums, out, shared, columns)

    name = f"{'transposed_' * transposed}mma_{ROWS}x{columns}_{form.name}"
    return Kernel(product, THREADS, name, tile.resident(form), form.dtype)


PRODUCTS = {
    (form.dtype, tile, transposed): _make(form, tile, transposed)
    for form in FORMATS
    for tile in TILES
    for transposed in (False, True)
}
