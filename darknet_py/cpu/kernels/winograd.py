"""3x3 convolutions of stride 1, and both their gradients, as 36 matrix products between transforms.

A task transforms a block of patches into its scratch, multiplies, and transforms back, so the planes in
between never leave the cache.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import functions_of
from darknet_py.cpu.kernels.packing import Epilogue, EpilogueOperands, Matrix, pack_panel
from darknet_py.cpu.kernels.sweep import Rows, get, put
from darknet_py.cpu.kernels.tables import BIAS, GAIN
from darknet_py.cpu.kernels.weight_grads import Shares, odd_pitch, outer_product, split_depth
from darknet_py.cpu.kernels.winograd_transforms import (
    POINTS,
    STAGE,
    gather_output,
    gather_weights,
    list_patch,
    load_listed,
    load_spaced,
    locate_patch,
    spread_output,
    spread_patch,
    spread_weights,
    store_spaced,
)
from darknet_py.cpu.pointers import Floats, View, as_table, given
from darknet_py.cpu.simd import full, load, store_first
from darknet_py.cpu.steps import Context, Step, even_size, parts, round_up
from darknet_py.cpu.target import LINE
from darknet_py.cpu.tile import TileShape, multiply, spaced_rows, store_tile, tile_for
from darknet_py.ops.tensor import Shape, Tensor

_TABLE = 6 * LINE  # Floats that hold a patch's pointers.
_WEIGHT_ROWS = 64  # Rows of a panel that are transformed at a time.
_PLANES = 96 * 1024  # Floats of planes that a task aims to stay within.
_MOST_PATCHES = 96
_GRAD_DEPTH, _GRAD_ROWS, _GRAD_COLUMNS = 64, 128, 128


class Blocks(NamedTuple):
    """How the products are split: a task takes ``patches`` patches through ``panels`` panels."""

    patches: int
    panels: int
    top: int
    left: int


def patch_count(y: Shape) -> int:
    return y.batch * parts(y.height, 4) * parts(y.width, 4)


@Kernel
def _transform_weights(task: int, scratch: Floats, matrix: Matrix, width: int, planes: Rows) -> None:
    """Transform the weights, and store them as [point][panel][depth][a tile's columns]."""
    panel, block = divmod(task, (matrix.depth + _WEIGHT_ROWS - 1) // _WEIGHT_ROWS)
    first, taps = block * _WEIGHT_ROWS, scratch + STAGE
    depth = min(_WEIGHT_ROWS, matrix.depth - first)
    pack_panel(matrix, panel, width, first, depth, taps)
    size, target = depth * width, planes.data + (panel * matrix.depth + first) * width
    for at in range(0, size, LINE):
        for u in range(3):
            store_spaced(
                scratch + u * 6 * LINE, LINE, spread_weights(load_spaced(3, taps + 3 * u * size + at, size))
            )
        for j in range(6):
            column = spread_weights(load_spaced(3, scratch + j * LINE, 6 * LINE))
            store_spaced(target + j * planes.pitch + at, 6 * planes.pitch, column)


@specialised
def _convolution(shape: TileShape, family: str) -> Callable[..., None]:
    (rows, width), cells, activate = shape, shape.rows * shape.columns, functions_of(family).value

    def winograd(
        task: int,
        scratch: Floats,
        x: View,
        y: View,
        blocks: Blocks,
        weights: Rows,
        zeros: Floats,
        epilogue: Epilogue,
    ) -> None:
        all_panels, residual = (y.channels + width - 1) // width, epilogue.residual
        block, part = divmod(task, (all_panels + blocks.panels - 1) // blocks.panels)
        first, first_panel = block * blocks.patches, part * blocks.panels
        count = min(blocks.patches, y.batch * ((y.height + 3) // 4) * ((y.width + 3) // 4) - first)
        panels = min(blocks.panels, all_panels - first_panel)
        table = as_table(scratch, x.data)
        stage = scratch + _TABLE
        in_pitch, out_pitch = (x.channels + LINE - 1) // LINE * LINE, panels * width
        inputs = Rows(stage + STAGE, odd_pitch(blocks.patches * in_pitch))
        products = Rows(inputs.data + POINTS * inputs.pitch, odd_pitch(blocks.patches * out_pitch))

        for patch in range(count):
            image, top, left = locate_patch(y, first + patch)
            list_patch(table, x, image, top - blocks.top, left - blocks.left, 6, zeros)
            for at in range(0, x.channels, LINE):
                spread_patch(table, at, stage, inputs.data + patch * in_pitch + at, inputs.pitch)

        size, tiles = x.channels * width, (count + rows - 1) // rows
        ahead = (width + tiles - 1) // tiles  # Each tile prefetches its share of the next panel.
        for point in range(POINTS):
            plane = weights.data + point * weights.pitch + first_panel * size
            results = products.data + point * products.pitch
            for panel in range(panels):
                following = plane + ((panel + 1) * size if panel + 1 < panels else weights.pitch)
                for tile in range(tiles):
                    patch, soon = tile * rows, following + tile * x.channels * ahead
                    a = spaced_rows(
                        rows, inputs.data + point * inputs.pitch + patch * in_pitch, in_pitch, rows
                    )
                    sums = multiply(
                        full(cells, 0), a, 0, 1, plane + panel * size, width, x.channels, soon, ahead
                    )
                    store_tile(
                        spaced_rows(rows, results + patch * out_pitch, out_pitch, rows),
                        panel * width,
                        sums,
                        width,
                    )

        for patch in range(count):
            image, top, left = locate_patch(y, first + patch)
            for at in range(0, min(out_pitch, y.channels - first_panel * width), LINE):
                source, column = products.data + patch * out_pitch + at, first_panel * width + at
                for j in range(6):
                    line = gather_output(load_spaced(6, source + j * products.pitch, 6 * products.pitch))
                    store_spaced(stage + j * LINE, 6 * LINE, line)
                gain, bias = get(epilogue.table, GAIN, column), get(epilogue.table, BIAS, column)
                for i in range(min(4, y.height - top)):
                    store_spaced(
                        stage + i * 6 * LINE, LINE, gather_output(load_spaced(6, stage + i * 6 * LINE, LINE))
                    )
                    for j in range(min(4, y.width - left)):
                        pixel = (image * y.height + top + i) * y.width + left + j
                        value = activate(load(stage + (i * 6 + j) * LINE, LINE) * gain + bias, epilogue.below)
                        if given(residual.data):
                            value += get(residual, pixel, column)
                        store_first(y.data + pixel * y.pitch + column, value, y.channels - column)

    return winograd


def winograd_steps(
    x: Tensor, y: Tensor, top: int, left: int, matrix: Matrix, operands: EpilogueOperands, context: Context
) -> Iterator[Step]:
    shape, patches = tile_for(matrix.columns, multiple_of=LINE), patch_count(y.shape)
    panels, depth = parts(matrix.columns, shape.columns), round_up(matrix.depth, LINE)
    plane = odd_pitch(panels * matrix.depth * shape.columns)
    weights = Rows(context.derived(POINTS * plane), plane)
    family, epilogue, filling = operands.prepared(y.shape.channels, context)
    yield filling
    tasks, scratch = panels * parts(matrix.depth, _WEIGHT_ROWS), STAGE + 9 * _WEIGHT_ROWS * shape.columns
    yield Step(_transform_weights, tasks, (matrix, shape.columns, weights), scratch, derives=True)

    blocks = Blocks(*_block_sizes(patches, panels, depth, shape, context.threads), top, left)
    planes = odd_pitch(blocks.patches * depth) + odd_pitch(blocks.patches * blocks.panels * shape.columns)
    tasks = parts(patches, blocks.patches) * parts(panels, blocks.panels)
    arguments = x, y, blocks, weights, context.zero_row(depth), epilogue
    yield Step(_convolution(shape, family), tasks, arguments, scratch=_TABLE + STAGE + POINTS * planes)


def _block_sizes(patches: int, panels: int, depth: int, shape: TileShape, threads: int) -> tuple[int, int]:
    """The split whose busiest thread is done first, by a rough count of its multiplications."""

    def cost(split: tuple[int, int]) -> float:
        block, share = split
        columns, tasks = share * shape.columns, parts(patches, block) * parts(panels, share)
        # Fetching a weight costs about 6 multiplications, and transforming an input about 24.
        each = depth * ((block + 6) * columns + 24 * block)
        spilled = POINTS * block * (depth + columns) > _PLANES
        return parts(tasks, threads) * each * (1.1 if spilled else 1)

    blocks = range(shape.rows, _MOST_PATCHES + 1, shape.rows)
    shares = {parts(panels, count) for count in range(1, panels + 1)}
    return min(
        ((block, share) for block in blocks for share in sorted(shares) if share * shape.columns <= 512),
        key=cost,
    )


@specialised
def _weight_grad(shape: TileShape) -> Callable[..., None]:
    width, add_outer_product = shape.columns, outer_product(shape)

    def winograd_weight_grad(
        task: int, scratch: Floats, x: View, dy: View, window: ops.Window, zeros: Floats, shares: Shares
    ) -> None:
        rest, column = divmod(task, (dy.channels + shares.columns - 1) // shares.columns)
        copy, row = divmod(rest, (x.channels + shares.rows - 1) // shares.rows)
        row, column = row * shares.rows, column * shares.columns
        height, columns = min(shares.rows, x.channels - row), min(shares.columns, dy.channels - column)
        panels, table, stage = (columns + width - 1) // width, as_table(scratch, x.data), scratch + _TABLE
        in_pitch, panel_size, sum_pitch = odd_pitch(shares.rows), (_GRAD_DEPTH + 1) * width, panels * width
        inputs = Rows(stage + STAGE, odd_pitch(_GRAD_DEPTH * in_pitch))
        deltas = Rows(inputs.data + POINTS * inputs.pitch, odd_pitch(panels * panel_size))
        sums = Rows(deltas.data + POINTS * deltas.pitch, odd_pitch((shares.rows + LINE) * sum_pitch))

        start, deltas_at = copy * shares.depth, as_table(scratch, dy.data)
        end = min(start + shares.depth, dy.batch * ((dy.height + 3) // 4) * ((dy.width + 3) // 4))
        passes = (end - start + _GRAD_DEPTH - 1) // _GRAD_DEPTH
        for turn in range(passes):
            first = start + (end - start) * turn // passes
            count = start + (end - start) * (turn + 1) // passes - first
            for patch in range(count):
                image, top, left = locate_patch(dy, first + patch)
                list_patch(table, x, image, top - window.top, left - window.left, 6, zeros)
                for at in range(0, height, LINE):
                    spread_patch(table, row + at, stage, inputs.data + patch * in_pitch + at, inputs.pitch)
                list_patch(deltas_at, dy, image, top, left, 4, zeros)
                for at in range(0, columns, LINE):
                    for i in range(4):
                        store_spaced(
                            stage + i * 6 * LINE,
                            LINE,
                            spread_output(load_listed(4, deltas_at + 4 * i, column + at)),
                        )
                    target = deltas.data + at // width * panel_size + patch * width + at % width
                    for j in range(6):
                        line = spread_output(load_spaced(4, stage + j * LINE, 6 * LINE))
                        store_spaced(target + j * deltas.pitch, 6 * deltas.pitch, line)
            for point in range(POINTS):
                a = Rows(inputs.data + point * inputs.pitch, in_pitch)
                b = Rows(deltas.data + point * deltas.pitch, panel_size)
                add_outer_product(
                    Rows(sums.data + point * sums.pitch, sum_pitch), a, height, b, panels, count, turn == 0
                )

        tap_size = x.channels * dy.channels
        for index in range(height):
            target = shares.target.data + copy * shares.target.pitch + (row + index) * dy.channels + column
            for at in range(0, columns, LINE):
                for j in range(6):
                    line = load_spaced(6, sums.data + j * sums.pitch + index * sum_pitch + at, 6 * sums.pitch)
                    store_spaced(stage + j * LINE, 6 * LINE, gather_weights(line))
                for u in range(3):
                    for v, value in enumerate(gather_weights(load_spaced(6, stage + u * 6 * LINE, LINE))):
                        put(target + (3 * u + v) * tap_size + at, value, columns - at, shares.accumulate)

    return winograd_weight_grad


def winograd_weight_grad_steps(op: ops.ConvGradWeights, context: Context) -> Iterator[Step]:
    channels, filters, patches = op.x.shape.channels, op.dy.shape.channels, patch_count(op.dy.shape)
    shape = tile_for(filters, multiple_of=LINE)
    rows = round_up(even_size(channels, _GRAD_ROWS), LINE)
    columns = round_up(even_size(filters, _GRAD_COLUMNS), shape.columns)
    pieces = parts(channels, rows) * parts(filters, columns)
    each, target, accumulate, summing = split_depth(patches, _GRAD_DEPTH, pieces, op.dweights, context)
    planes = (_GRAD_DEPTH * odd_pitch(rows), (_GRAD_DEPTH + 1) * columns, (rows + LINE) * columns)
    zeros = context.zero_row(max(channels, filters))
    arguments = op.x, op.dy, op.window, zeros, Shares(rows, columns, each, target, accumulate)
    scratch = _TABLE + STAGE + POINTS * sum(map(odd_pitch, planes))
    yield Step(_weight_grad(shape), pieces * parts(patches, each), arguments, scratch)
    yield from summing
