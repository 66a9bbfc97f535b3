"""The convolution as a matrix product whose rows are output pixels, with no im2col copy.

A task first lists, for each of its pixels, where each tap's input lies; a tap outside the image gets a row
of zeros. That one table serves any stride, dilation and padding, and the input gradient too.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from darknet_py.cpu.compiler import specialised
from darknet_py.cpu.kernels.activation import functions_of
from darknet_py.cpu.kernels.normalization import BIAS, GAIN
from darknet_py.cpu.kernels.packing import Epilogue, Finishing, Matrix, pack
from darknet_py.cpu.pointers import Floats, View, as_table, given
from darknet_py.cpu.simd import full, load
from darknet_py.cpu.steps import Context, Step, even_size, parts
from darknet_py.cpu.tile import (
    TileShape,
    listed_rows,
    load_tile,
    multiply,
    repeat,
    spaced_rows,
    store_tile,
    tile_for,
)
from darknet_py.scalar.common import inlined
from darknet_py.tensor import Tensor

Mode = Literal["pointwise", "gathered", "depthwise"]  # A pointwise convolution needs no table.
U = np.uint64  # As this, a negative position is past the end too.
_INPUT_BLOCK = 32 * 1024  # Floats of input that a task goes over once for each panel: they stay in L2.
_MOST_TILES = 48
_TABLE = 16 * 1024  # Pointers.
_TASKS_PER_THREAD = 6
_SMALL_PRODUCT = 100_000  # Multiplications that are not worth a task of their own.


class Walk(NamedTuple):
    """Along one axis: tap u of step i reads input ``origin + i * stride + u * spacing``.

    The step writes output ``first + i * every``.
    """

    steps: int
    taps: int
    origin: int
    stride: int
    spacing: int
    first: int = 0
    every: int = 1


class Blocks(NamedTuple):
    """A task takes ``tiles`` tiles of pixels through ``panels`` panels of columns."""

    tiles: int
    panels: int
    depth: int
    columns: int  # In each group.
    groups: int


@inlined
def _list_pixels(
    table: Floats,
    x: View,
    y: View,
    down: Walk,
    across: Walk,
    zeros: Floats,
    finish: Epilogue,
    first: int,
    count: int,
    rows: int,
) -> None:
    """For each tile: its rows of y, its rows of the residual, and its rows of x for each tap."""
    line, j = divmod(first, across.steps)
    image, i = divmod(line, down.steps)
    entry, listed = table, 0
    while listed < count:
        for row in range(rows):
            pixel = (
                (image * y.height + down.first + i * down.every) * y.width + across.first + j * across.every
            )
            entry[row], entry[rows + row] = (
                y.data + pixel * y.pitch,
                finish.residual.data + pixel * finish.residual.pitch,
            )
            top, left, at = down.origin + i * down.stride, across.origin + j * across.stride, 2 * rows + row
            for u in range(down.taps):
                r = top + u * down.spacing
                source = x.data + ((image * x.height + r) * x.width + left) * x.pitch
                for v in range(across.taps):
                    inside = (U(r) < U(x.height)) & (U(left + v * across.spacing) < U(x.width))
                    entry[at] = source + v * across.spacing * x.pitch if inside else zeros
                    at += rows
            listed += 1
            if listed < count:  # Spare rows repeat the last pixel.
                j += 1
                if j == across.steps:
                    image, i, j = (image + 1, 0, 0) if i + 1 == down.steps else (image, i + 1, 0)
        entry = entry + (2 + down.taps * across.taps) * rows


@specialised
def _kernel(mode: Mode, shape: TileShape, family: str) -> Callable[..., None]:
    (rows, width), cells, activate = shape, shape.rows * shape.columns, functions_of(family).value
    pointwise, depthwise = mode == "pointwise", mode == "depthwise"

    def convolve(
        task: int,
        scratch: Floats,
        x: View,
        y: View,
        down: Walk,
        across: Walk,
        blocks: Blocks,
        packed: Floats,
        zeros: Floats,
        finish: Epilogue,
    ) -> None:
        pixels, taps, depth = x.batch * down.steps * across.steps, down.taps * across.taps, blocks.depth
        in_group, residual, factors = (blocks.columns + width - 1) // width, finish.residual, finish.table
        block, part = divmod(task, (blocks.groups * in_group + blocks.panels - 1) // blocks.panels)
        first, size = block * blocks.tiles * rows, taps * depth * width
        count = min(blocks.tiles * rows, pixels - first)
        tiles, table = (count + rows - 1) // rows, as_table(scratch)
        ahead = (width + tiles - 1) // tiles  # Each tile prefetches its share of the next panel.
        if not pointwise:
            _list_pixels(table, x, y, down, across, zeros, finish, first, count, rows)

        for panel in range(part * blocks.panels, min((part + 1) * blocks.panels, blocks.groups * in_group)):
            group, index = divmod(panel, in_group)
            column, weights = group * blocks.columns + index * width, packed + panel * size
            for tile in range(tiles):
                sums, soon = full(cells, 0), weights + size + tile * taps * depth * ahead
                pixel, left = first + tile * rows, count - tile * rows
                entry = table + tile * (2 + taps) * rows
                if pointwise:
                    inputs = spaced_rows(rows, x.data + pixel * x.pitch, x.pitch, left)
                    sums = multiply(sums, inputs, group * depth, 1, weights, depth, soon, ahead)
                else:
                    for tap in range(taps):
                        inputs, at = listed_rows(rows, entry + (2 + tap) * rows), tap * depth
                        if depthwise:
                            sums += load_tile(inputs, column, width) * repeat(
                                rows, load(weights + at * width, width)
                            )
                        else:
                            sums = multiply(
                                sums,
                                inputs,
                                group * depth,
                                1,
                                weights + at * width,
                                depth,
                                soon + at * ahead,
                                ahead,
                            )

                gain = repeat(rows, load(factors.data + GAIN * factors.pitch + column, width))
                bias = repeat(rows, load(factors.data + BIAS * factors.pitch + column, width))
                result = activate(sums * gain + bias, finish.below)
                if given(residual.data):
                    added = (
                        spaced_rows(rows, residual.data + pixel * residual.pitch, residual.pitch, left)
                        if pointwise
                        else listed_rows(rows, entry + rows)
                    )
                    result += load_tile(added, column, width)
                outputs = (
                    spaced_rows(rows, y.data + pixel * y.pitch, y.pitch, left)
                    if pointwise
                    else listed_rows(rows, entry)
                )
                store_tile(outputs, column, result, blocks.columns - index * width)

    return convolve


def direct_steps(
    x: Tensor,
    y: Tensor,
    down: Walk,
    across: Walk,
    matrix: Matrix,
    depthwise: bool,
    finishing: Finishing,
    context: Context,
) -> Iterator[Step]:
    in_place = all(walk == Walk(walk.steps, 1, 0, 1, walk.spacing) for walk in (down, across))
    same_pixels = x.shape[:3] == y.shape[:3]
    mode: Mode = "depthwise" if depthwise else "pointwise" if in_place and same_pixels else "gathered"
    shape = tile_for(matrix.columns)
    panels = matrix.groups * parts(matrix.columns, shape.columns)
    packed = context.derived(max(panels * matrix.taps * matrix.depth * shape.columns, 1))
    family, epilogue, filling = finishing.prepared(y.shape.channels, context)
    yield filling
    yield Step(pack, panels, (matrix, shape.columns, packed), derives=True)

    tiles, entries = (
        parts(x.shape.batch * down.steps * across.steps, shape.rows),
        (2 + matrix.taps) * shape.rows,
    )
    product = (
        tiles * shape.rows * panels * shape.columns * matrix.taps * matrix.depth * (4 if depthwise else 1)
    )
    wanted = min(_TASKS_PER_THREAD * context.threads, parts(product + 1, _SMALL_PRODUCT))
    block = min(max(_INPUT_BLOCK // (x.shape.channels * shape.rows), 8), _MOST_TILES, _TABLE // entries)
    if (
        packed.shape.size <= _INPUT_BLOCK
    ):  # Then each thread can hold all the weights, and keep to its pixels.
        block = min(block, tiles // wanted)
    block = even_size(tiles, block)
    panels_each = even_size(panels, panels // parts(wanted, parts(tiles, block)))
    blocks = Blocks(block, panels_each, matrix.depth, matrix.columns, matrix.groups)
    arguments = x, y, down, across, blocks, packed, context.zero_row(x.shape.channels), epilogue
    tasks = parts(tiles, block) * parts(panels, panels_each)
    yield Step(_kernel(mode, shape, family), tasks, arguments, scratch=2 * block * entries)
