"""The convolution and its two gradients, as products with the matrix of patches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import gcd
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cuda.kernel import Launch
from darknet_py.cuda.kernels import depthwise
from darknet_py.cuda.kernels.indexing import Slide, slides
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.normalization import finish_launch
from darknet_py.cuda.kernels.product import DEPTH, PRODUCTS, TILES, Placement, Sizes, Tile
from darknet_py.cuda.kernels.sums import epilogue, take_parts
from darknet_py.ops.tensor import Shape, Tensor

_BUSY_THREADS = 2**16  # With fewer than half of these, a product's terms are shared out among more blocks.
_SHALLOWEST_PART = 64


@dataclass(frozen=True)
class _Product:
    image: Tensor
    down: Slide
    across: Slide
    matrix: Tensor | None  # None if there are no terms.
    columns: int  # In one group.
    groups: int
    transposed: bool = False

    @property
    def extents(self) -> tuple[int, int]:
        """The result's rows, and the terms in each sum."""
        pixels = self.image.shape.batch * self.down.outputs * self.across.outputs
        taps = self.down.taps * self.across.taps * self.image.shape.channels // self.groups
        return (taps, pixels) if self.transposed else (pixels, taps)

    @property
    def tile(self) -> Tile:
        """The tile that wastes least, counting that a narrow tile fetches the patches more often."""
        return min(TILES, key=lambda tile: -(-self.columns // tile.columns) * (tile.columns + 16))

    @property
    def blocks(self) -> tuple[int, int]:
        return -(-self.extents[0] // self.tile.rows), -(-self.columns // self.tile.columns) * self.groups

    @property
    def parts(self) -> int:
        threads = self.blocks[0] * self.blocks[1] * PRODUCTS[self.tile, self.transposed].threads
        return max(1, min(_BUSY_THREADS // threads, self.extents[1] // _SHALLOWEST_PART))

    def launch(self, y: Tensor, steps: Placement, parts: int, accumulate: bool) -> Launch:
        rows, depth = self.extents
        sizes = Sizes(rows, self.columns, depth, -(-depth // (parts * DEPTH)) * DEPTH)
        patches = self.image, self.image.shape.channels // self.groups, self.down, self.across
        matrix = self.matrix, self.matrix.pitch if self.matrix else 0
        kernel = PRODUCTS[self.tile, self.transposed]
        return kernel.on((*self.blocks, parts), patches, *matrix, sizes, y, steps, accumulate)


class _Piece(NamedTuple):
    """A product that gives the pixels from (row, column) on, a stride apart."""

    product: _Product
    row: int = 0
    column: int = 0


def _multiply(
    pieces: list[_Piece], y: Tensor, scratch: Scratch, accumulate: bool, strides: tuple[int, int] = (1, 1)
) -> Launches:
    parts = max(piece.product.parts for piece in pieces)
    target = y if parts == 1 else take_parts(scratch, parts, y.shape.size)
    pitch = y.pitch if parts == 1 else y.shape.channels
    line = y.shape.width * pitch
    steps = Placement(y.shape.size, y.shape.height * line, strides[0] * line, strides[1] * pitch)
    for product, row, column in pieces:
        skipped = row * line + column * pitch
        size = target.span - skipped
        rest = Tensor(target.buffer, target.offset + skipped, Shape(1, 1, 1, size), size)
        yield product.launch(rest, steps, parts, accumulate and parts == 1)
    if parts > 1:
        yield from epilogue(target, y, scratch, accumulate)


def _is_depthwise(weights: Tensor, groups: int) -> bool:
    return groups > 1 and weights.shape.width == 1


@lower.register
def _conv(op: ops.Conv, scratch: Scratch) -> Launches:
    if _is_depthwise(op.weights, op.groups):
        yield depthwise.forward(op)
        return
    down, across = slides(op.window, op.x.shape, op.y.shape)
    product = _Product(op.x, down, across, op.weights, op.y.shape.channels // op.groups, op.groups)
    yield from _multiply([_Piece(product)], op.y, scratch, accumulate=False)
    if op.norm or op.bias or op.residual or op.activation != "linear":
        yield finish_launch(op.y, op, op.residual)


@lower.register
def _conv_grad_weights(op: ops.ConvGradWeights, scratch: Scratch) -> Launches:
    if _is_depthwise(op.dweights, op.groups):
        return depthwise.grad_weights(op, scratch)
    down, across = slides(op.window, op.x.shape, op.dy.shape)
    product = _Product(
        op.x, down, across, op.dy, op.dy.shape.channels // op.groups, op.groups, transposed=True
    )
    return _multiply([_Piece(product)], op.dweights, scratch, accumulate=True)


def phases(slide: Slide) -> Iterator[tuple[int, range, Slide]]:
    """Yield the first input, the taps and the slide over dy of each phase along one axis.

    Inputs that are a stride apart are read by the same taps, so their gradient is a convolution of dy. No
    work is spent on other taps.
    """
    common = gcd(slide.stride, slide.dilation)
    for phase in range(min(slide.stride, slide.inputs)):
        reach = phase + slide.before
        hits = (tap for tap in range(slide.taps) if (reach - tap * slide.dilation) % slide.stride == 0)
        taps = range(next(hits, slide.taps), slide.taps, slide.stride // common)
        before = (taps.start * slide.dilation - reach) // slide.stride
        inputs = len(range(phase, slide.inputs, slide.stride))
        yield phase, taps, Slide(len(taps), 1, before, -slide.dilation // common, slide.outputs, inputs)


def _transposition(op: ops.ConvGradInput, us: range, vs: range, scratch: Scratch) -> ops.Permute:
    """Gathers some taps' weights, with a row for each tap and filter and a column for each channel."""
    _, width, channels, filters = op.weights.shape
    own_filters, all_channels, tap = filters // op.groups, channels * op.groups, channels * filters
    matrix = scratch.take(Shape(len(us), len(vs), own_filters, all_channels))
    skipped = (us.start * width + vs.start) * tap
    return ops.Permute(
        op.weights.window(skipped, Shape(1, 1, 1, op.weights.shape.size - skipped)),
        matrix,
        sizes=(len(us), len(vs), own_filters, op.groups, channels),
        x_steps=(us.step * width * tap, vs.step * tap, 1, own_filters, filters),
        y_steps=(len(vs) * tap, tap, all_channels, channels, 1),
    )


@lower.register
def _conv_grad_input(op: ops.ConvGradInput, scratch: Scratch) -> Launches:
    if _is_depthwise(op.weights, op.groups):
        yield depthwise.grad_input(op)
        return
    whole_down, whole_across = slides(op.window, op.dx.shape, op.dy.shape)
    pieces = []
    for row, us, down in phases(whole_down):
        for column, vs, across in phases(whole_across):
            product = _Product(op.dy, down, across, None, op.weights.shape.width, op.groups)
            if us and vs:
                transposition = _transposition(op, us, vs, scratch)
                yield from lower(transposition, scratch)
                product = replace(product, matrix=transposition.y)
            pieces.append(_Piece(product, row, column))
    yield from _multiply(pieces, op.dx, scratch, op.accumulate, (op.window.stride_y, op.window.stride_x))
