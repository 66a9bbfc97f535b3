"""A pointwise convolution or a first layer on a strip, and the gradient of its weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import functions_of
from darknet_py.cpu.kernels.packing import Epilogue, EpilogueOperands, Matrix, fold_gain, pack
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, rows_in, rows_taken_over
from darknet_py.cpu.kernels.strips.lookahead import fetch_ahead
from darknet_py.cpu.kernels.strips.sums import Gathering, Partials, add_gathering, sums_of
from darknet_py.cpu.kernels.sweep import Rows
from darknet_py.cpu.kernels.tables import BIAS
from darknet_py.cpu.pointers import Floats, as_table, given
from darknet_py.cpu.simd import full, load
from darknet_py.cpu.steps import Step, parts, round_up
from darknet_py.cpu.target import LANES
from darknet_py.cpu.tile import (
    TileShape,
    added_pairs,
    listed_rows,
    load_tile,
    multiply,
    multiply_pairs,
    repeat,
    spaced_rows,
    store_tile,
    tile_cost,
    tile_for,
)
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import ZERO, Real, inlined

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


def _tile_of_sums(shape: TileShape) -> Callable[..., Real]:
    """Make the function that gives a tile's products, plus the bias."""
    (rows, width), cells = shape, 2 * shape.rows * shape.columns

    def whole(inputs: Any, line_step: int, patches: Patches, factors: Floats, bias: Floats) -> Real:
        sums = repeat(rows, load(bias, width))
        for run in range(patches.runs):
            own = factors + run * patches.depth * width
            sums = multiply(sums, inputs, run * line_step, 1, own, width, patches.depth, None, 0)
        return sums

    def in_pairs(inputs: Any, line_step: int, patches: Patches, factors: Floats, bias: Floats) -> Real:
        sums = full(cells, 0)
        for run in range(patches.runs):
            own = factors + run * (patches.depth + patches.depth % 2) * width
            sums = multiply_pairs(sums, inputs, run * line_step, own, patches.depth)
        return added_pairs(sums) + repeat(rows, load(bias, width))

    return inlined(in_pairs if width < LANES else whole)


@Kernel
def _pair_up(run: int, scratch: Floats, packed: Floats, depth: int, width: int, paired: Floats) -> None:
    even = depth + depth % 2
    for k in range(even):
        for column in range(width):
            value = packed[(run * depth + k) * width + column] if k < depth else ZERO
            paired[(run * even + k - k % 2) * width + 2 * column + k % 2] = value


@specialised
def _forward(shape: TileShape, family: str) -> Callable[..., None]:
    (rows, width), activate = shape, functions_of(family).value
    tile_of_sums = _tile_of_sums(shape)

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
                        fetch_ahead(scratch, rows * width * (size + 4) // LANES)
                        inputs = spaced_rows(
                            rows, source + pixel * patches.across, patches.across, pixels - pixel
                        )
                        sums = tile_of_sums(inputs, x.line_step, patches, packed + column * size, bias)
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


def packed_weights(
    chain: Chain, matrix: Matrix, shape: TileShape, operands: EpilogueOperands
) -> tuple[Tensor, str, Epilogue]:
    """Add the steps that pack the weights times the norm's gain. Return those, with the epilogue."""
    panels = parts(matrix.columns, shape.columns)
    packed = chain.context.derived(panels * matrix.taps * matrix.depth * shape.columns)
    family, epilogue, filling = operands.prepared(matrix.columns, chain.context)
    chain.before += [filling, Step(pack, panels, (matrix, shape.columns, packed), derives=True)]
    if operands.norm:
        arguments = packed, matrix.taps * matrix.depth, shape.columns, matrix.columns, epilogue.table
        chain.before.append(Step(fold_gain, panels, arguments, derives=True))
    return packed, family, epilogue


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
    packed, family, epilogue = packed_weights(chain, matrix, shape, operands)
    if shape.columns < LANES:  # Then there is one panel.
        paired = chain.context.derived(patches.runs * round_up(patches.depth, 2) * shape.columns)
        arguments, packed = (packed, patches.depth, shape.columns, paired), paired
        chain.before.append(Step(_pair_up, patches.runs, arguments, derives=True))
    chain.add(_forward(shape, family), strips, x, y, patches, matrix.columns, packed, epilogue)


class Size(NamedTuple):
    rows: int
    columns: int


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
        size: Size,
        sums: Partials,
    ) -> None:
        """Add a strip's outer products to its sums.

        ``a``'s patches are the rows, ``b``'s channels the columns.
        """
        image, first, end = rows_in(strips, strip)
        pixels = patches.width * (end - first if patches.joined else 1)
        totals, starts = sums_of(sums, strip), as_table(scratch + table, a.data)
        corner = line_at(a, scratch, image, first, first)
        block = max(_IN_L1 // (patches.across + b.pitch), 64)
        for index in range(size.rows + rows):
            run, at = divmod(min(index, size.rows - 1), patches.depth)
            starts[index] = corner + run * a.line_step + at
        for line in range(1 if patches.joined else end - first):
            for pixel in range(0, pixels, block):
                offset, count = line * patches.down + pixel * patches.across, min(block, pixels - pixel)
                factors = line_at(b, scratch, image, first, first + line) + pixel * b.pitch
                for row in range(0, size.rows, rows):
                    targets = spaced_rows(rows, totals + row * sums.pitch, sums.pitch, rows)
                    for column in range(0, size.columns, width):
                        fetch_ahead(scratch, rows * width * count // LANES)
                        tile, entries = repeat(rows, full(width, 0)), listed_rows(rows, starts + row)
                        tile = multiply(
                            tile, entries, offset, patches.across, factors + column, b.pitch, count, None, 0
                        )
                        store_tile(targets, column, tile + load_tile(targets, column, width), width)

    return outer_products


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
    sums = Partials.cleared(chain, round_up(rows, shape.rows), round_up(columns, shape.columns))
    add_gathering(chain, sums, rows, Gathering(columns, column_step=step), target)
    table = chain.scratch(1, rows + shape.rows, 2)
    chain.add(_weight_grad(shape), chain.output, x, dy, patches, table.offset, Size(rows, columns), sums)


def _cost(rows: int, columns: int) -> float:
    shape = tile_for(columns, fitted=True)
    return round_up(rows, shape.rows) * tile_cost(shape, columns)
