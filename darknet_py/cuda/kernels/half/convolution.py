"""The launches of a convolution and its gradients on tensor cores, and the rule that picks their tiles."""

from dataclasses import dataclass
from functools import cached_property

from numba import int32, uint32

from darknet_py.cuda.kernel import AnyIn, AnyOut, FloatsOut, In, Kernel, Launch
from darknet_py.cuda.kernels import normalization as portable
from darknet_py.cuda.kernels.convolution import phases
from darknet_py.cuda.kernels.half.activations import KINDS, NO_FINISH, epilogue_of
from darknet_py.cuda.kernels.half.epilogue import Output, Placement
from darknet_py.cuda.kernels.half.formats import format_of
from darknet_py.cuda.kernels.half.normalization import statistics_launch
from darknet_py.cuda.kernels.half.pipeline import ROWS, SIDE, Matrix, Patches, Sizes, divisor
from darknet_py.cuda.kernels.half.product import PRODUCTS, TILES, Tile
from darknet_py.cuda.kernels.half.totals import take_totals
from darknet_py.cuda.kernels.indexing import Slide, place_of, slides, split, store, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.sums import take_parts, total
from darknet_py.cuda.toolchain import unroll
from darknet_py.ops.half import TensorConv, TensorConvGradInput, TensorConvGradWeights, in_chunks, padded
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.scalar.common import ZERO

_COST_OF_A_PART = 8 * SIDE  # Storing a tile and reading it back moves as many bytes as these terms do.
_MOST_ROUNDS = 3  # Of a full GPU. This bounds the memory that the parts take.
_IN_FLIGHT = 16
_NO_OUTPUT = Output(None, NO_FINISH, None, None)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Product:
    image: Tensor
    down: Slide
    across: Slide
    matrix: Tensor | None  # None if there are no terms.
    columns: int
    tap_steps: tuple[int, int] = (0, 0)
    transposed: bool = False

    @property
    def extents(self) -> tuple[int, int]:
        """The result's rows, and the terms in each sum."""
        pixels = self.image.shape.batch * self.down.outputs * self.across.outputs
        taps = self.down.taps * self.across.taps * self.image.shape.channels
        return (taps, pixels) if self.transposed else (pixels, taps)

    @property
    def row_tiles(self) -> int:
        return -(-self.extents[0] // ROWS)

    def blocks(self, tile: Tile) -> int:
        return self.row_tiles * -(-self.columns // tile.columns)

    @cached_property
    def tile(self) -> Tile:
        """The tile that leaves the busiest processor least to do.

        Fetching the patches counts as 64 columns.

        A transposed product keeps all processors busy anyway, by sharing out its terms.
        """
        processors = 1 if self.transposed else format_of(self.image).processors
        return min(TILES, key=lambda tile: -(-self.blocks(tile) // processors) * (tile.columns + 64))

    @cached_property
    def parts(self) -> int:
        """The number of blocks that share each sum."""
        form, blocks, depth = format_of(self.image), self.blocks(self.tile), self.extents[1]
        if not self.transposed:  # Parts cost it a second launch, so they only fill idle processors.
            return max(1, min(form.processors // blocks, depth // _COST_OF_A_PART))
        room = form.processors * self.tile.resident(form)
        choices = range(1, max(1, min(_MOST_ROUNDS * room // blocks, depth // _COST_OF_A_PART)) + 1)
        return min(choices, key=lambda parts: -(-blocks * parts // room) * (depth / parts + _COST_OF_A_PART))

    def launch(self, steps: Placement, parts: int, raw: Tensor | None, output: Output = _NO_OUTPUT) -> Launch:
        (rows, depth), down, across = self.extents, self.down, self.across
        assert in_chunks(self.image) and (self.matrix is None or in_chunks(self.matrix))
        counts = self.image.shape.channels, across.taps, down.outputs, across.outputs
        patches = Patches(self.image, down, across, *map(divisor, counts))  # type: ignore[arg-type]
        part_depth, column_tiles = -(-depth // (parts * SIDE)) * SIDE, -(-self.columns // self.tile.columns)
        sizes = Sizes(rows, self.columns, depth, part_depth, divisor(column_tiles))
        kernel = PRODUCTS[self.image.buffer.dtype, self.tile, self.transposed]
        matrix = Matrix(self.matrix, *self.tap_steps)  # type: ignore[arg-type]
        return kernel.on((self.blocks(self.tile), parts, 1), patches, matrix, sizes, steps, raw, output)


def _placement(y: Shape, row: int = 0, column: int = 0, down: int = 1, across: int = 1) -> Placement:
    """Place a product that gives the pixels from (row, column) on, ``down`` and ``across`` apart."""
    return Placement(row * y.width + column, y.pixels, y.height * y.width, down * y.width, across)


def _take_raw(scratch: Scratch, parts: int, y: Shape) -> Tensor:
    return scratch.take(Shape(parts, 1, y.pixels, padded(y.channels)))


@Kernel
def finish_parts(
    count: int,
    raw: In,
    parts: int,
    pixels: int,
    y: AnyOut,
    channels: int,
    epilogue: portable.Epilogue,
    residual: AnyIn,
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        z = total(raw.data, parts, int32(pixels * raw.pitch), int32(pixel * raw.pitch + channel))
        store(y, pixel, channel, portable.finished(z, epilogue, residual, pixel, channel), False)


def _finish_parts(raw: Tensor, y: Tensor, epilogue: portable.Epilogue, residual: Tensor | None) -> Launch:
    parts, pixels = raw.shape.batch, y.shape.pixels
    return finish_parts.over(y.shape.size, raw, parts, pixels, y, y.shape.channels, epilogue, residual)


@lower.register
def _conv(op: TensorConv, scratch: Scratch) -> Launches:
    y, channels, statistics = op.y, op.x.shape.channels, op.statistics
    tap_steps = op.window.width * channels, channels
    product = _Product(
        op.x, *slides(op.window, op.x.shape, y.shape), op.packed, padded(y.shape.channels), tap_steps
    )
    direct = in_chunks(y) and in_chunks(op.residual or y) and op.activation in KINDS
    if direct and (statistics or product.parts == 1):
        moments = take_totals(scratch, product.row_tiles, y.shape.channels) if statistics else None
        output = Output(y, epilogue_of(op), op.residual, moments)  # type: ignore[arg-type]
        yield product.launch(_placement(y.shape), 1, None, output)
        if statistics and moments:
            yield statistics_launch(statistics, moments)
        return
    raw = _take_raw(scratch, product.parts, y.shape)
    yield product.launch(_placement(y.shape), product.parts, raw)
    yield _finish_parts(raw, y, portable.epilogue_of(op), op.residual)
    if statistics:
        yield from lower(statistics, scratch)


def _taps_from(op: TensorConvGradInput, us: range, vs: range) -> Tensor | None:
    """The packed weights from a phase's first tap on, with a line for each tap and channel."""
    if not (us and vs):
        return None
    _, _, channels, filters = op.packed.shape
    skipped = (us.start * op.window.width + vs.start) * channels
    return op.packed.window(skipped * filters, Shape(1, 1, op.packed.shape.pixels - skipped, filters))


@lower.register
def _conv_grad_input(op: TensorConvGradInput, scratch: Scratch) -> Launches:
    dx, window, (_, _, channels, filters) = op.dx, op.window, op.packed.shape
    whole_down, whole_across = slides(window, dx.shape, op.dy.shape)
    pieces = []
    for row, us, down in phases(whole_down):
        for column, vs, across in phases(whole_across):
            tap_steps = us.step * window.width * channels * filters, vs.step * channels * filters
            product = _Product(op.dy, down, across, _taps_from(op, us, vs), channels, tap_steps)
            pieces.append((product, _placement(dx.shape, row, column, window.stride_y, window.stride_x)))
    parts, earlier = min(product.parts for product, _ in pieces), dx if op.accumulate else None
    if in_chunks(dx) and parts == 1:
        output = Output(dx, NO_FINISH, earlier, None)  # type: ignore[arg-type]
        yield from (product.launch(steps, 1, None, output) for product, steps in pieces)
        return
    raw = _take_raw(scratch, parts, dx.shape)
    yield from (product.launch(steps, parts, raw) for product, steps in pieces)
    yield _finish_parts(raw, dx, portable.NO_FINISH, earlier)


@Kernel
def add_weight_parts(count: int, raw: In, parts: int, dweights: FloatsOut, shape: Shape, room: Shape) -> None:
    """Add the parts to the weights' gradient. Each part has the shape ``room``, which includes padding."""
    if thread() < count:
        tap, channel, f = place_of(thread(), shape.width, shape.channels)
        at = int32((tap * room.width + channel) * room.channels + f)
        result = ZERO
        for _ in range(uint32(parts) // _IN_FLIGHT):  # A small layer has few threads here, and many parts.
            for _ in range(_IN_FLIGHT):
                result, at = result + raw.data[at], int32(at + raw.pitch)
                unroll()
        dweights[thread()] += result + total(raw.data, uint32(parts) % _IN_FLIGHT, raw.pitch, at)


@lower.register
def _conv_grad_weights(op: TensorConvGradWeights, scratch: Scratch) -> Launches:
    shape = op.dweights.shape
    room = shape._replace(width=op.x.shape.channels, channels=op.dy.shape.channels)
    product = _Product(
        op.x, *slides(op.window, op.x.shape, op.dy.shape), op.dy, room.channels, transposed=True
    )
    partial = take_parts(scratch, product.parts, room.size)
    raw = partial.reshaped(Shape(product.parts, 1, room.pixels, room.channels))
    yield product.launch(Placement(0, room.pixels, 0, 0, 0), product.parts, raw)
    yield add_weight_parts.over(shape.size, partial, product.parts, op.dweights, shape, room)
