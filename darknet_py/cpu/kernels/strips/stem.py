"""A first layer of six rows and stride 2, such as YOLOX's, with half of the multiplications.

Down the image it is three taps over pairs of rows, which suits Winograd's F(4, 3). Nothing is transformed
across, so the input's transform works on whole rows, however few channels a pixel has.
"""

from collections.abc import Callable

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import functions_of
from darknet_py.cpu.kernels.packing import Epilogue, EpilogueOperands, Matrix
from darknet_py.cpu.kernels.strips.inputs import PaddedInput, chain_for
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, Sums, line_at, rows_in
from darknet_py.cpu.kernels.strips.lookahead import add_lookahead, fetch_ahead
from darknet_py.cpu.kernels.strips.product import Patches, packed_weights
from darknet_py.cpu.kernels.tables import BIAS
from darknet_py.cpu.kernels.winograd_transforms import (
    gather_output,
    load_spaced,
    spread_input,
    spread_weights,
    store_spaced,
)
from darknet_py.cpu.pointers import Floats
from darknet_py.cpu.simd import full, load, store
from darknet_py.cpu.steps import Context, Step, parts, round_up
from darknet_py.cpu.target import LANES, LINE
from darknet_py.cpu.tile import TileShape, load_tile, multiply, repeat, spaced_rows, store_tile, tile_for
from darknet_py.ops.strips import Activate

_OUTPUTS, _POINTS = 4, 6  # Rows of output in a group, and the products that they take.


def is_stem(op: ops.Conv) -> bool:
    """Whether this layer, which suits strips, has the shape for ``stem_chain``."""
    return (op.window.height, op.window.stride_y, op.groups) == (6, 2, 1) and not op.residual


@Kernel
def _spread_panel(panel: int, scratch: Floats, packed: Floats, size: int, spread: Floats) -> None:
    for at in range(0, size, LINE):
        taps = load_spaced(3, packed + 3 * panel * size + at, size)
        store_spaced(spread + _POINTS * panel * size + at, size, spread_weights(taps))


@specialised
def _forward(shape: TileShape, family: str) -> Callable[..., None]:
    (rows, width), cells, activate = shape, shape.rows * shape.columns, functions_of(family).value

    def stem(
        strip: int,
        scratch: Floats,
        strips: Strips,
        x: Lines,
        spread: Lines,
        y: Lines,
        patches: Patches,
        columns: int,
        weights: Floats,
        room: int,
        epilogue: Epilogue,
    ) -> None:
        image, first, end = rows_in(strips, strip)
        points, products, size = scratch + spread.offset, scratch + room, 2 * patches.depth * width
        for row in range(first, end, _OUTPUTS):
            for half in range(2):
                source = scratch + x.offset + (2 * (row - first) + half) * x.line_step
                for at in range(0, x.line_step, LINE):
                    values = spread_input(load_spaced(_POINTS, source + at, 2 * x.line_step))
                    store_spaced(points + half * spread.line_step + at, 2 * spread.line_step, values)
            target = line_at(y, scratch, image, first, row)
            for pixel in range(0, patches.width, rows):
                inputs = spaced_rows(
                    rows, points + pixel * patches.across, patches.across, patches.width - pixel
                )
                for column in range(0, columns, width):
                    factors = weights + column // width * _POINTS * size
                    for point in range(_POINTS):
                        fetch_ahead(scratch, rows * size // LANES)
                        sums = full(cells, 0)
                        for half in range(2):
                            offset = (2 * point + half) * spread.line_step
                            sums = multiply(sums, inputs, offset, 1, factors, width, patches.depth, None, 0)
                            factors = factors + patches.depth * width
                        store(products + point * cells, sums)
                    for index in range(min(rows, patches.width - pixel)):
                        outputs = spaced_rows(
                            _OUTPUTS, target + (pixel + index) * y.pitch, y.line_step, strips.height - row
                        )
                        for at in range(column, min(column + width, columns), LINE):
                            cell = products + index * width + (at - column)
                            store_spaced(cell, cells, gather_output(load_spaced(_POINTS, cell, cells)))
                            bias = load(epilogue.table.data + BIAS * epilogue.table.pitch + at, LINE)
                            found = load_tile(spaced_rows(_OUTPUTS, cell, cells, _OUTPUTS), 0, LINE)
                            result = activate(found + repeat(_OUTPUTS, bias), epilogue.below)
                            store_tile(outputs, at, result, columns - at)

    return stem


def stem_chain(op: ops.Conv, prologue: Activate | None, context: Context, sums: Sums | None) -> Chain:
    """Make the chain for the layer, with strips of whole groups of rows."""
    (_, height, width, filters), (_, across, channels, _) = op.y.shape, op.weights.shape
    groups = op.y.shape._replace(height=parts(height, _OUTPUTS))
    tall = op.window._replace(height=2 * _POINTS, stride_y=2 * _OUTPUTS)
    chain = chain_for(op.x.shape, groups, tall, context, sums)
    staged = PaddedInput(chain, op.x.shape, groups, tall, channels)
    chain.output = chain.output._replace(height=height, stride=_OUTPUTS, span=_OUTPUTS)
    add_lookahead(chain, (chain.output, op.y), (staged.strips, op.x))
    x = staged.copy(Lines.of(op.x), prologue)

    shape, matrix = (
        tile_for(filters, LINE, fitted=True),
        Matrix.of(op.weights, 1, range(6), range(across), False),
    )
    operands = EpilogueOperands(op.bias, op.norm, op.activation)
    packed, family, epilogue = packed_weights(chain, matrix, shape, operands)
    weights, size = context.derived(2 * packed.shape.size), 2 * across * channels * shape.columns
    chain.before.append(
        Step(_spread_panel, parts(filters, shape.columns), (packed, size, weights), derives=True)
    )
    spread = chain.scratch(2 * _POINTS, round_up(x.line_step, LINE), 1)
    room = chain.scratch(_POINTS, shape.rows, shape.columns)
    patches = Patches(width, False, 0, op.window.stride_x * channels, 2, across * channels)
    arguments = x, spread, Lines.of(op.y), patches, filters, weights, room.offset, epilogue
    chain.add(_forward(shape, family), chain.output, *arguments)
    return chain
