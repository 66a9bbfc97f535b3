"""A pointwise convolution or a first layer on a strip, and the gradient of its weights."""

from collections.abc import Callable
from typing import NamedTuple

from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import functions_of
from darknet_py.cpu.kernels.normalization import BIAS
from darknet_py.cpu.kernels.packing import Epilogue, EpilogueOperands, Matrix, fold_gain, pack
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, rows_in, rows_taken_over
from darknet_py.cpu.kernels.sweep import Rows
from darknet_py.cpu.pointers import Floats, as_table, given
from darknet_py.cpu.simd import full, load
from darknet_py.cpu.steps import Step, parts, round_up
from darknet_py.cpu.tile import (
    TileShape,
    listed_rows,
    load_tile,
    multiply,
    repeat,
    spaced_rows,
    store_tile,
    tile_cost,
    tile_for,
)
from darknet_py.ops.tensor import Tensor

_IN_L1 = 4096  # Floats.


class Patches(NamedTuple):
    """What an output pixel reads: ``runs`` runs of ``depth`` values, one from each row of its window."""

    width: int  # Pixels in a row of output.
    joined: int  # The strip's rows follow one another with no gap, so they are one long row.
    down: int  # From a row's first patch to the next row's.
    across: int
    runs: int
    depth: int


def patches_of(x: Lines, y: Lines, width: int, runs: int, depth: int, stride: tuple[int, int]) -> Patches:
    down, across = stride[0] * x.line_step, stride[1] * x.pitch
    return Patches(
        width, down == width * across and y.line_step == width * y.pitch, down, across, runs, depth
    )


@specialised
def _forward(shape: TileShape, family: str) -> Callable[..., None]:
    (rows, width), activate = shape, functions_of(family).value

    def product(
        strip: int,
        scratch: Floats,
        strips: Strips,
        x: Lines,
        y: Lines,
        patches: Patches,
        columns: int,
        packed: Floats,
        epilogue: Epilogue,
    ) -> None:
        image, first, end = rows_in(strips, strip)
        top = max(first + rows_taken_over(strips, strip, scratch), 0)
        bottom = min(end, strips.height)
        residual = epilogue.residual
        table = epilogue.table
        pixels, size = patches.width * (bottom - top if patches.joined else 1), patches.runs * patches.depth
        block = max(_IN_L1 // (size * rows), 1) * rows
        for row in range(top, min(top + 1, bottom) if patches.joined else bottom):
            source = line_at(x, scratch, image, first, top) + (row - top) * patches.down
            target = line_at(y, scratch, image, first, row)
            added = residual.data + (image * strips.height + row) * patches.width * residual.pitch
            for start in range(0, pixels, block):
                for column in range(0, columns, width):
                    bias = table.data + BIAS * table.pitch + column
                    for pixel in range(start, min(start + block, pixels), rows):
                        inputs = spaced_rows(
                            rows, source + pixel * patches.across, patches.across, pixels - pixel
                        )
                        sums = repeat(rows, load(bias, width))
                        for run in range(patches.runs):
                            factors = packed + column * size + run * patches.depth * width
                            sums = multiply(
                                sums, inputs, run * x.line_step, 1, factors, width, patches.depth, None, 0
                            )
                        if epilogue.below != 1:
                            sums = activate(sums, epilogue.below)
                        if given(residual.data):
                            others = spaced_rows(
                                rows, added + pixel * residual.pitch, residual.pitch, pixels - pixel
                            )
                            sums += load_tile(others, column, width)
                        outputs = spaced_rows(rows, target + pixel * y.pitch, y.pitch, pixels - pixel)
                        store_tile(outputs, column, sums, columns - column)

    return product


def add_product(
    chain: Chain,
    strips: Strips,
    x: Lines,
    y: Lines,
    patches: Patches,
    matrix: Matrix,
    operands: EpilogueOperands,
) -> None:
    """Add the stage that multiplies patches of ``x`` by the weights. ``strips`` are those of the output."""
    shape = tile_for(matrix.columns, fitted=True)
    panels = parts(matrix.columns, shape.columns)
    packed = chain.context.derived(panels * matrix.taps * matrix.depth * shape.columns)
    family, epilogue, filling = operands.prepared(matrix.columns, chain.context)
    chain.before += [filling, Step(pack, panels, (matrix, shape.columns, packed), derives=True)]
    if operands.norm:
        arguments = packed, matrix.taps * matrix.depth, shape.columns, matrix.columns, epilogue.table
        chain.before.append(Step(fold_gain, panels, arguments, derives=True))
    chain.add(_forward(shape, family), strips, x, y, patches, matrix.columns, packed, epilogue)


class Partials(NamedTuple):
    """A sum of ``rows`` by ``columns`` for each task, to which each of its strips adds."""

    data: Floats
    each: int
    size: int
    rows: int
    columns: int
    pitch: int


@specialised
def _weight_grad(shape: TileShape) -> Callable[..., None]:
    rows, width = shape

    def outer_products(
        strip: int,
        scratch: Floats,
        strips: Strips,
        a: Lines,
        b: Lines,
        patches: Patches,
        table: int,
        sums: Partials,
    ) -> None:
        """Add a strip's outer products to its sums.

        ``a``'s patches are the rows, ``b``'s channels the columns.
        """
        image, first, end = rows_in(strips, strip)
        pixels = patches.width * (end - first if patches.joined else 1)
        totals, starts = sums.data + strip // sums.each * sums.size, as_table(scratch + table, a.data)
        corner = line_at(a, scratch, image, first, first)
        block = max(_IN_L1 // (patches.across + b.pitch), 64)
        for index in range(sums.rows + rows):
            run, at = divmod(min(index, sums.rows - 1), patches.depth)
            starts[index] = corner + run * a.line_step + at
        for line in range(1 if patches.joined else end - first):
            for pixel in range(0, pixels, block):
                offset, count = line * patches.down + pixel * patches.across, min(block, pixels - pixel)
                factors = line_at(b, scratch, image, first, first + line) + pixel * b.pitch
                for row in range(0, sums.rows, rows):
                    targets = spaced_rows(rows, totals + row * sums.pitch, sums.pitch, rows)
                    for column in range(0, sums.columns, width):
                        tile, entries = repeat(rows, full(width, 0)), listed_rows(rows, starts + row)
                        tile = multiply(
                            tile, entries, offset, patches.across, factors + column, b.pitch, count, None, 0
                        )
                        if line or pixel or strip % sums.each:
                            tile += load_tile(targets, column, width)
                        store_tile(targets, column, tile, width)

    return outer_products


@Kernel
def _gather_sums(
    row: int, scratch: Floats, sums: Partials, tasks: int, folds: int, target: Rows, column_step: int
) -> None:
    """Add a row of every task's sums to the weights' gradient. Merged pixels leave it in ``folds`` parts."""
    for at in range(sums.columns * folds):
        scratch[at] = 0
    for task in range(tasks):
        source = sums.data + task * sums.size + row * sums.pitch
        for at in range(sums.columns * folds):
            scratch[at] += source[at]
    for at in range(sums.columns * folds):
        target.data[row * target.pitch + at % sums.columns * column_step] += scratch[at]


def partial_sums(
    chain: Chain, size: tuple[int, int], room: tuple[int, int], folds: int, target: Rows, step: int
) -> Partials:
    """Reserve each task's sums. Of the rows and columns in ``room`` that are written, ``size`` count."""
    each = room[0] * room[1]
    sums = Partials(chain.context.temporary(chain.tasks * each), chain.each, each, *size, room[1])
    chain.after.append(Step(_gather_sums, size[0], (sums, chain.tasks, folds, target, step), room[1]))
    return sums


def add_weight_grad(chain: Chain, x: Lines, dy: Lines, patches: Patches, dweights: Tensor) -> None:
    rows, columns = dweights.shape.pixels, dweights.shape.channels
    target, step = Rows(dweights, columns), 1
    plain = (
        patches.runs == 1
        and patches.across == x.pitch
        and patches.joined
        and patches.depth == dweights.shape.width
    )
    if plain and _cost(columns, rows) < _cost(rows, columns):  # The wider of the two fills the vectors.
        patches = patches_of(dy, x, patches.width, 1, columns, (1, 1))
        x, dy, rows, columns, target, step = dy, x, columns, rows, Rows(dweights, 1), columns
    shape = tile_for(columns, fitted=True)
    room = round_up(rows, shape.rows), round_up(columns, shape.columns)
    sums = partial_sums(chain, (rows, columns), room, 1, target, step)
    table = chain.scratch(1, rows + shape.rows, 2)
    chain.add(_weight_grad(shape), chain.output, x, dy, patches, table.offset, sums)


def _cost(rows: int, columns: int) -> float:
    shape = tile_for(columns, fitted=True)
    return round_up(rows, shape.rows) * tile_cost(shape, columns)
