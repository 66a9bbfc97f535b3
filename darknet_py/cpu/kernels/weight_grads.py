"""The gradient of a convolution's weights: a matrix product whose depth is the pixels.

Tasks that share a part of the weights but not of the pixels each fill their own copy, and the copies are
summed in order afterwards.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cpu.compiler import specialised
from darknet_py.cpu.kernels.sweep import Rows, put, sum_partials
from darknet_py.cpu.kernels.taps import SPARE, Walks, list_taps
from darknet_py.cpu.pointers import Floats, View, as_table
from darknet_py.cpu.simd import full, load, store
from darknet_py.cpu.steps import Context, Step, even_size, parts, round_up
from darknet_py.cpu.target import LANES, LINE
from darknet_py.cpu.tile import TileShape, load_tile, multiply, spaced_rows, store_tile, tile_for
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import inlined

_DEPTH = 128  # Pixels that are packed at a time.
_MOST_ROWS, _MOST_COLUMNS = 192, 256
_TABLE_PITCH = _DEPTH + SPARE


class Shares(NamedTuple):
    """One task's share: rows and columns of the result, over some of the depth."""

    rows: int
    columns: int
    depth: int
    target: Rows  # One copy of the weights for each share of the depth.
    accumulate: int


def split_depth(
    depth: int, least: int, pieces: int, dweights: Tensor, context: Context
) -> tuple[int, Rows, bool, list[Step]]:
    """Share the depth among tasks, for a result that is already cut into ``pieces``.

    Returns the last fields of ``Shares``, and the step that sums the tasks' copies, if there are several.
    """
    # Up to four threads split alike, and so give the same bits.
    each = max(parts(depth, parts(max(8, 2 * context.threads), pieces)), least)
    copies, size = parts(depth, each), dweights.shape.size
    if copies == 1:
        return each, Rows(dweights, size), True, []
    partials = context.temporary(copies * size)
    return each, Rows(partials, size), False, [sum_partials(partials, copies, dweights, accumulate=True)]


def outer_product(shape: TileShape) -> Callable[..., None]:
    """``sums (+)= a.T @ b``: ``a`` is [depth][rows], ``b`` is [panel][depth][a tile's columns]."""
    (rows, width), cells = shape, shape.rows * shape.columns

    def add_outer_product(
        sums: Rows, a: Rows, height: int, b: Rows, panels: int, depth: int, fresh: bool
    ) -> None:
        for first in range(0, height, rows):
            factors = spaced_rows(rows, a.data + first, 1, rows)
            targets = spaced_rows(rows, sums.data + first * sums.pitch, sums.pitch, rows)
            for panel in range(panels):
                tile = multiply(
                    full(cells, 0),
                    factors,
                    0,
                    a.pitch,
                    b.data + panel * b.pitch,
                    width,
                    depth,
                    a.data + first + LINE,
                    a.pitch,
                )
                if not fresh:
                    tile += load_tile(targets, panel * width, width)
                store_tile(targets, panel * width, tile, width)

    return inlined(add_outer_product)


@inlined
def _pack_patches(
    a: Rows, table: Floats, count: int, row: int, height: int, channels: int, offset: int
) -> None:
    """Pack each pixel's patch, [tap][channel], from entry ``row`` on. A vector may write past its tap."""
    for tap in range(row // channels, (row + height - 1) // channels + 1):
        first, end = max(row - tap * channels, 0), min(row + height - tap * channels, channels)
        target, entry = a.data + (tap * channels - row), table + tap * _TABLE_PITCH
        for pixel in range(count):
            source = entry[pixel] + offset
            for at in range(first, end, LANES):
                store(target + pixel * a.pitch + at, load(source + at, LANES))


@inlined
def odd_pitch(width: int) -> int:
    """Pad ``width`` and a spare vector to an odd number of cache lines, so that rows use every cache set."""
    return ((width + 2 * LINE - 1) // LINE | 1) * LINE


@specialised
def _dense(shape: TileShape) -> Callable[..., None]:
    width, add_outer_product = shape.columns, outer_product(shape)

    def weight_grad(
        task: int,
        scratch: Floats,
        x: View,
        dy: View,
        walks: Walks,
        groups: int,
        zeros: Floats,
        shares: Shares,
    ) -> None:
        channels, filters = x.channels // groups, dy.channels // groups
        all_rows, pixels = walks.down.taps * walks.across.taps * channels, dy.batch * dy.height * dy.width
        rest, column = divmod(task, (filters + shares.columns - 1) // shares.columns)
        rest, row = divmod(rest, (all_rows + shares.rows - 1) // shares.rows)
        copy, group = divmod(rest, groups)
        row, column = row * shares.rows, column * shares.columns
        height, columns = min(shares.rows, all_rows - row), min(shares.columns, filters - column)
        column, panels = column + group * filters, (columns + width - 1) // width
        a = Rows(scratch, odd_pitch(shares.rows))
        b = Rows(a.data + _DEPTH * a.pitch, (_DEPTH + 1) * width)
        sums = Rows(b.data + panels * b.pitch, odd_pitch(shares.columns))
        table = as_table(sums.data + shares.rows * sums.pitch, x.data)

        start, end = copy * shares.depth, min((copy + 1) * shares.depth, pixels)
        for first in range(start, end, _DEPTH):
            count = min(_DEPTH, end - first)
            list_taps(table, _TABLE_PITCH, x, walks, zeros, first, count)
            _pack_patches(a, table, count, row, height, channels, group * channels)
            for pixel in range(count):
                source = dy.data + (first + pixel) * dy.pitch + column
                for panel in range(panels):
                    store(b.data + panel * b.pitch + pixel * width, load(source + panel * width, width))
            add_outer_product(sums, a, height, b, panels, count, first == start)
        for index in range(height):
            target = shares.target.data + copy * shares.target.pitch + (row + index) * dy.channels + column
            for at in range(0, columns, LINE):
                put(
                    target + at,
                    load(sums.data + index * sums.pitch + at, LINE),
                    columns - at,
                    shares.accumulate,
                )

    return weight_grad


def dense_steps(op: ops.ConvGradWeights, context: Context) -> Iterator[Step]:
    all_rows = op.dweights.shape.pixels
    filters = op.dy.shape.channels // op.groups
    pixels = op.dy.shape.pixels
    shape = tile_for(filters)
    rows = round_up(even_size(all_rows, _MOST_ROWS), shape.rows)
    columns = round_up(even_size(filters, _MOST_COLUMNS), shape.columns)
    pieces = op.groups * parts(all_rows, rows) * parts(filters, columns)
    each, target, accumulate, summing = split_depth(pixels, _DEPTH, pieces, op.dweights, context)
    walks, zeros = Walks.of(op.window, op.dy.shape), context.zero_row(op.x.shape.channels)
    arguments = op.x, op.dy, walks, op.groups, zeros, Shares(rows, columns, each, target, accumulate)
    scratch = _DEPTH * odd_pitch(rows) + (_DEPTH + 1) * columns + rows * odd_pitch(columns)
    scratch += 2 * op.window.height * op.window.width * _TABLE_PITCH
    yield Step(_dense(shape), pieces * parts(pixels, each), arguments, scratch)
    yield from summing
