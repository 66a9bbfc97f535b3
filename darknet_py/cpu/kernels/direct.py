"""The convolution as a matrix product whose rows are output pixels."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from darknet_py.cpu.compiler import specialised
from darknet_py.cpu.kernels.activation import functions_of
from darknet_py.cpu.kernels.packing import Epilogue, EpilogueOperands, Matrix, pack
from darknet_py.cpu.kernels.tables import BIAS, GAIN
from darknet_py.cpu.kernels.taps import SPARE, Walks, list_taps
from darknet_py.cpu.pointers import Floats, View, as_table, given
from darknet_py.cpu.simd import full, load
from darknet_py.cpu.steps import Context, Step, even_size, parts
from darknet_py.cpu.tile import (
    TileShape,
    listed_rows,
    load_tile,
    multiply,
    repeat,
    store_tile,
    tile_for,
)
from darknet_py.ops.tensor import Tensor

_IN_CACHE = 32 * 1024  # Floats that stay in L2 while others stream past.
_MOST_TILES = 128
_TABLE = 16 * 1024  # Pointers.
_TASKS_PER_THREAD = 6
_SMALL_PRODUCT = 100_000  # Multiplications that are not worth a task of their own.


class Blocks(NamedTuple):
    """How the product is split: a task takes ``tiles`` tiles of pixels through ``panels`` panels."""

    tiles: int
    panels: int
    depth: int
    columns: int
    groups: int
    stream_pixels: int  # The weights stay in the cache, so each tile goes through all panels at once.


@specialised
def _kernel(shape: TileShape, family: str) -> Callable[..., None]:
    (rows, width), cells, activate = shape, shape.rows * shape.columns, functions_of(family).value

    def convolve(
        task: int,
        scratch: Floats,
        x: View,
        y: View,
        reads: Walks,
        writes: Walks,
        blocks: Blocks,
        packed: Floats,
        zeros: Floats,
        epilogue: Epilogue,
    ) -> None:
        taps, depth, residual = reads.down.taps * reads.across.taps, blocks.depth, epilogue.residual
        all_panels, size = (blocks.columns + width - 1) // width, taps * depth * width
        rest, part = divmod(task, (all_panels + blocks.panels - 1) // blocks.panels)
        block, group = divmod(rest, blocks.groups)
        first, first_panel = block * blocks.tiles * rows, part * blocks.panels
        count = min(blocks.tiles * rows, x.batch * reads.down.steps * reads.across.steps - first)
        tiles, panels = (count + rows - 1) // rows, min(blocks.panels, all_panels - first_panel)

        table, pitch = as_table(scratch, x.data), blocks.tiles * rows + SPARE
        added = View(residual.data, y.batch, y.height, y.width, y.channels, residual.pitch)
        for at, view, walks in (0, y, writes), (pitch, added, writes), (2 * pitch, x, reads):
            list_taps(table + at, pitch, view, walks, zeros, first, count)
        for spare in range(count, tiles * rows):  # These repeat the last pixel.
            for at in range(0, (2 + taps) * pitch, pitch):
                table[at + spare] = table[at + count - 1]

        share = (width + tiles - 1) // tiles  # Of the next panel, for each tile to prefetch.
        for outer in range(tiles if blocks.stream_pixels else panels):
            for inner in range(panels if blocks.stream_pixels else tiles):
                tile, panel = (
                    (outer, first_panel + inner) if blocks.stream_pixels else (inner, first_panel + outer)
                )
                column, entry = group * blocks.columns + panel * width, table + tile * rows
                weights = packed + (group * all_panels + panel) * size
                sums, soon = full(cells, 0), weights + size + tile * taps * depth * share
                for tap in range(taps):
                    inputs = listed_rows(rows, entry + (2 + tap) * pitch)
                    factors = weights + tap * depth * width
                    ahead = soon + tap * depth * share
                    sums = multiply(sums, inputs, group * depth, 1, factors, width, depth, ahead, share)
                gain = repeat(rows, load(epilogue.table.data + GAIN * epilogue.table.pitch + column, width))
                bias = repeat(rows, load(epilogue.table.data + BIAS * epilogue.table.pitch + column, width))
                result = activate(sums * gain + bias, epilogue.below)
                if given(residual.data):
                    result += load_tile(listed_rows(rows, entry + pitch), column, width)
                store_tile(listed_rows(rows, entry), column, result, blocks.columns - panel * width)

    return convolve


def direct_steps(
    x: Tensor,
    y: Tensor,
    reads: Walks,
    writes: Walks,
    matrix: Matrix,
    operands: EpilogueOperands,
    context: Context,
) -> Iterator[Step]:
    shape = tile_for(matrix.columns)
    panels = parts(matrix.columns, shape.columns)
    size = panels * matrix.taps * matrix.depth * shape.columns
    packed = context.derived(max(matrix.groups * size, 1))
    family, epilogue, filling = operands.prepared(y.shape.channels, context)
    yield filling
    yield Step(pack, matrix.groups * panels, (matrix, shape.columns, packed), derives=True)

    tiles, small = parts(x.shape.batch * reads.down.steps * reads.across.steps, shape.rows), size <= _IN_CACHE
    product = tiles * shape.rows * size
    wanted = min(
        parts(_TASKS_PER_THREAD * context.threads, matrix.groups), parts(product + 1, _SMALL_PRODUCT)
    )
    block = tiles // wanted if small else max(_IN_CACHE // (x.shape.channels * shape.rows), 8)
    block = even_size(tiles, min(block, _MOST_TILES, _TABLE // ((2 + matrix.taps) * shape.rows)))
    panels_each = even_size(panels, panels // parts(wanted, parts(tiles, block)))
    blocks = Blocks(block, panels_each, matrix.depth, matrix.columns, matrix.groups, small)
    arguments = x, y, reads, writes, blocks, packed, context.zero_row(x.shape.channels), epilogue
    tasks = parts(tiles, block) * matrix.groups * parts(panels, panels_each)
    scratch = 2 * (2 + matrix.taps) * (block * shape.rows + SPARE)
    yield Step(_kernel(shape, family), tasks, arguments, scratch)
