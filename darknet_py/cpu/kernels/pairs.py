"""Convolutions and their gradients in bfloat16. A task gathers its pixels' patches, and multiplies those."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import functions_of
from darknet_py.cpu.kernels.packing import Epilogue, EpilogueOperands, Matrix, pack_panel
from darknet_py.cpu.kernels.sweep import Rows, get, put
from darknet_py.cpu.kernels.tables import BIAS, GAIN
from darknet_py.cpu.kernels.taps import Walks
from darknet_py.cpu.kernels.weight_grads import Shares, odd_pitch, split_depth
from darknet_py.cpu.pair_tile import DEPTH_STEP, SIDE, as_halves, copy_line, pair_lines, pair_tile, transpose
from darknet_py.cpu.pointers import Floats, View, cast, given
from darknet_py.cpu.simd import load, store_first
from darknet_py.cpu.steps import Context, Step, even_size, parts, round_up
from darknet_py.cpu.target import LINE, HalfForm, half_form
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import ZERO, inlined

_PATCHES = 192 * 1024  # Values that a task gathers, which stay in L2.
_MOST_PIXELS, _TASKS_PER_THREAD = 256, 4
_PACKED_ROWS = 64
_GRAD_DEPTH, _GRAD_ROWS, _GRAD_COLUMNS = 256, 256, 256


class Blocks(NamedTuple):
    """How the product is split: a task takes ``pixels`` pixels through ``panels`` panels."""

    pixels: int
    panels: int
    depth: int  # Of a whole patch, with its padding.


@inlined
def _locate(walks: Walks, pixel: int) -> tuple[int, int, int]:
    """Return the image, row and column of a pixel's first tap."""
    line, j = divmod(pixel, walks.across.steps)
    image, i = divmod(line, walks.down.steps)
    return image, walks.down.origin + i * walks.down.stride, walks.across.origin + j * walks.across.stride


@inlined
def _gather(
    target: Floats, x: View, walks: Walks, pixel: int, tap_size: int, first: int, end: int, zeros: Floats
) -> None:
    """Copy entries ``first`` to ``end`` of a pixel's patch, [tap][channel].

    The last line may write past them.
    """
    image, top, left = _locate(walks, pixel)
    tap, start = divmod(first, tap_size)
    u, v = divmod(tap, walks.across.taps)
    done = -start
    while done < end - first:
        row, column = top + u * walks.down.spacing, left + v * walks.across.spacing
        source = x.data + ((image * x.height + row) * x.width + column) * x.pitch
        stop = min(tap_size, end - first - done)
        if 0 <= row < x.height and 0 <= column < x.width:
            for at in range(start, stop, LINE):
                copy_line(target + done + at, source + at)
        else:
            for at in range(start, stop, LINE):
                copy_line(target + done + at, as_halves(zeros))
        if stop > x.channels:
            target[done + x.channels] = ZERO
        done, start = done + tap_size, 0
        u, v = (u + 1, 0) if v + 1 == walks.across.taps else (u, v + 1)


@Kernel
def _pack_pairs(
    panel: int, scratch: Floats, matrix: Matrix, depth: int, packed: Floats, zeros: Floats
) -> None:
    """Pack the weights as [panel][pair of the depth][column][2]. Zeros fill up an odd number of channels."""
    start = as_halves(packed) + panel * depth * SIDE
    taps = matrix.taps_down * matrix.taps_across
    tap_size = (matrix.depth + 1) & -2
    for first in range(0, matrix.depth, _PACKED_ROWS):
        count = min(_PACKED_ROWS, matrix.depth - first)
        pack_panel(matrix, panel, SIDE, first, count, scratch)
        for tap in range(taps):
            for row in range(0, count, 2):
                source = scratch + (tap * count + row) * SIDE
                target = start + (tap * tap_size + first + row) * SIDE
                for at in range(0, SIDE, LINE):
                    pair_lines(target + 2 * at, source + at, source + SIDE + at if row + 1 < count else zeros)
    for at in range(taps * tap_size * SIDE, depth * SIDE, LINE):
        copy_line(start + at, as_halves(zeros))


@specialised
def _forward(form: HalfForm, family: str) -> Callable[..., None]:
    (begin, multiply, finish), activate = pair_tile(form), functions_of(family).value

    def convolve_pairs(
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
        all_panels = (y.channels + SIDE - 1) // SIDE
        residual = epilogue.residual
        tap_size = (x.channels + 1) & -2
        block, part = divmod(task, (all_panels + blocks.panels - 1) // blocks.panels)
        first = block * blocks.pixels
        first_panel = part * blocks.panels
        size = reads.down.taps * reads.across.taps * tap_size
        count = min(blocks.pixels, x.batch * reads.down.steps * reads.across.steps - first)
        panels = min(blocks.panels, all_panels - first_panel)
        sums = Rows(scratch, odd_pitch(blocks.panels * SIDE))
        patches = Rows(as_halves(scratch + blocks.pixels * sums.pitch), 2 * odd_pitch(blocks.depth // 2))
        for pixel in range(count):
            patch = patches.data + pixel * patches.pitch
            _gather(patch, x, reads, first + pixel, tap_size, 0, size, zeros)
            for at in range(size, blocks.depth, LINE):
                copy_line(patch + at, as_halves(zeros))
        begin()
        for panel in range(panels):
            weights = as_halves(packed) + (first_panel + panel) * blocks.depth * SIDE
            for pixel in range(0, count, SIDE):
                target = sums.data + pixel * sums.pitch + panel * SIDE
                inputs = patches.data + pixel * patches.pitch
                multiply(target, sums.pitch, inputs, patches.pitch, weights, blocks.depth, True)
        finish()
        for pixel in range(count):
            image, row, column = _locate(writes, first + pixel)
            place = (image * y.height + row) * y.width + column
            for at in range(first_panel * SIDE, min((first_panel + panels) * SIDE, y.channels), LINE):
                value = get(sums, pixel, at - first_panel * SIDE) * get(epilogue.table, GAIN, at)
                value = activate(value + get(epilogue.table, BIAS, at), epilogue.below)
                if given(residual.data):
                    value += get(residual, place, at)
                store_first(y.data + place * y.pitch + at, value, y.channels - at)

    return convolve_pairs


def pair_steps(
    x: Tensor,
    y: Tensor,
    reads: Walks,
    writes: Walks,
    matrix: Matrix,
    operands: EpilogueOperands,
    context: Context,
) -> Iterator[Step]:
    depth = round_up(matrix.taps * round_up(matrix.depth, 2), DEPTH_STEP[half_form()])
    panels = parts(matrix.columns, SIDE)
    tiles = parts(x.shape.batch * reads.down.steps * reads.across.steps, SIDE)
    packed, zeros = context.derived(max(panels * depth * SIDE // 2, 1)), context.zero_row(LINE)
    family, epilogue, filling = operands.prepared(y.shape.channels, context)
    yield filling
    yield Step(
        _pack_pairs, panels, (matrix, depth, packed, zeros), matrix.taps * _PACKED_ROWS * SIDE, derives=True
    )
    wanted = _TASKS_PER_THREAD * context.threads
    block = even_size(tiles, min(_PATCHES // max(depth, 1), _MOST_PIXELS) // SIDE)
    each = even_size(panels, min(panels // parts(wanted, parts(tiles, block)), _GRAD_COLUMNS // SIDE * 2))
    scratch = block * SIDE * (odd_pitch(each * SIDE) + odd_pitch(depth // 2))
    arguments = x, y, reads, writes, Blocks(block * SIDE, each, depth), packed, zeros, epilogue
    yield Step(_forward(half_form(), family), parts(tiles, block) * parts(panels, each), arguments, scratch)


@specialised
def _weight_grad(form: HalfForm) -> Callable[..., None]:
    begin, multiply, finish = pair_tile(form)

    def pairs_weight_grad(
        task: int, scratch: Floats, x: View, dy: View, walks: Walks, zeros: Floats, shares: Shares
    ) -> None:
        """Compute the weights' gradient.

        The pixels are the product's depth, so the patches are transposed.
        """
        all_rows, pixels = walks.down.taps * walks.across.taps * x.channels, dy.batch * dy.height * dy.width
        rest, column = divmod(task, (dy.channels + shares.columns - 1) // shares.columns)
        copy, row = divmod(rest, (all_rows + shares.rows - 1) // shares.rows)
        row, column = row * shares.rows, column * shares.columns
        height, columns = min(shares.rows, all_rows - row), min(shares.columns, dy.channels - column)
        sums = Rows(scratch, odd_pitch(shares.columns))
        patches = Rows(as_halves(scratch + shares.rows * sums.pitch), 2 * odd_pitch(shares.rows // 2))
        a = Rows(patches.data + SIDE * patches.pitch, 2 * odd_pitch(_GRAD_DEPTH // 2))
        b = a.data + shares.rows * a.pitch
        start = copy * shares.depth
        end = min((copy + 1) * shares.depth, pixels)
        begin()
        for first in range(start, end, _GRAD_DEPTH):
            depth = (min(_GRAD_DEPTH, end - first) + SIDE - 1) // SIDE * SIDE
            for pixel in range(depth):
                patch = patches.data + pixel % SIDE * patches.pitch
                if first + pixel < end:
                    _gather(patch, x, walks, first + pixel, x.channels, row, row + height, zeros)
                for at in range(0, 0 if first + pixel < end else height, LINE):
                    copy_line(patch + at, as_halves(zeros))
                for at in range(0, height if pixel % SIDE == SIDE - 1 else 0, LINE):
                    transpose(
                        a.data + (at * a.pitch + pixel + 1 - SIDE), a.pitch, patches.data + at, patches.pitch
                    )
            for pixel in range(0, depth, 2):
                upper = dy.data + (first + pixel) * dy.pitch + column
                lower = first + pixel + 1 < end
                blank = cast(zeros, dy.data)
                for at in range(0, columns, LINE):
                    target = b + (at // SIDE * _GRAD_DEPTH + pixel) * SIDE + at % SIDE * 2
                    pair_lines(
                        target,
                        upper + at if first + pixel < end else blank,
                        upper + dy.pitch + at if lower else blank,
                    )
            for left in range(0, columns, SIDE):
                for top in range(0, height, SIDE):
                    totals, inputs = sums.data + top * sums.pitch + left, a.data + top * a.pitch
                    multiply(
                        totals, sums.pitch, inputs, a.pitch, b + left * _GRAD_DEPTH, depth, first == start
                    )
        finish()
        for index in range(height):
            result = shares.target.data + copy * shares.target.pitch + (row + index) * dy.channels + column
            for at in range(0, columns, LINE):
                put(
                    result + at,
                    load(sums.data + index * sums.pitch + at, LINE),
                    columns - at,
                    shares.accumulate,
                )

    return pairs_weight_grad


def pair_weight_grad_steps(op: ops.ConvGradWeights, context: Context) -> Iterator[Step]:
    all_rows, filters, pixels = op.dweights.shape.pixels, op.dy.shape.channels, op.dy.shape.pixels
    rows = round_up(even_size(all_rows, _GRAD_ROWS), SIDE)
    columns = round_up(even_size(filters, _GRAD_COLUMNS), SIDE)
    pieces = parts(all_rows, rows) * parts(filters, columns)
    each, target, accumulate, summing = split_depth(pixels, _GRAD_DEPTH, pieces, op.dweights, context)
    scratch = (
        rows * (odd_pitch(columns) + odd_pitch(_GRAD_DEPTH // 2))
        + SIDE * odd_pitch(rows // 2)
        + columns * _GRAD_DEPTH // 2
    )
    shares = Shares(rows, columns, each, target, accumulate)
    arguments = op.x, op.dy, Walks.of(op.window, op.dy.shape), context.zero_row(LINE), shares
    yield Step(_weight_grad(half_form()), pieces * parts(pixels, each), arguments, scratch)
    yield from summing
