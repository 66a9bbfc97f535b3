"""The stages that each op takes a strip through."""

from darknet_py import ops
from darknet_py.cpu.kernels.packing import EpilogueOperands, Matrix
from darknet_py.cpu.kernels.strips.depthwise import Slide, add_depthwise, add_depthwise_weight_grad
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, Sums, merged_pixels
from darknet_py.cpu.kernels.strips.product import add_product, add_weight_grad, patches_of
from darknet_py.cpu.kernels.strips.staging import add_copy, add_gradient, add_padding
from darknet_py.cpu.kernels.strips.statistics import add_statistics
from darknet_py.cpu.steps import Context, Step, lowers, round_up
from darknet_py.cpu.target import LINE
from darknet_py.cpu.tile import tile_for
from darknet_py.ops.strips import POINTWISE, Activate, Bottleneck, Stage, StripConvGrads, is_depthwise
from darknet_py.ops.tensor import Shape, Tensor

_COPY_COSTS = 2  # Multiplications.


class _Input:
    """The strip that a window slides over, in the scratch with its padding."""

    def __init__(self, chain: Chain, x: Shape, y: Shape, window: ops.Window, pitch: int) -> None:
        down, across = ((size - 1) * window.dilation + 1 for size in window[:2])
        self.chain, self.shape, self.left = chain, x, window.left
        self.strips = chain.output._replace(
            height=x.height, origin=-window.top, stride=window.stride_y, span=down
        )
        width = max((y.width - 1) * window.stride_x + across, window.left + x.width) + max(-window.left, 0)
        whole = chain.scratch(self.strips.most, width, pitch)
        # A window that starts inside the image leaves pixels before it, which are staged all the same.
        self.whole, self.left = whole, max(window.left, 0)
        self.lines, self.inside = whole.moved(self.left - window.left), whole.moved(self.left)

    def pad(self) -> None:
        add_padding(self.chain, self.strips, self.whole, self.left, self.shape.width)

    def copy(self, source: Lines, prologue: Activate | None = None) -> Lines:
        self.pad()
        add_copy(self.chain, self.strips, source, self.inside, self.shape[2:], prologue)
        return self.lines


def _chain(x: Shape, y: Shape, window: ops.Window, context: Context, sums: Sums | None) -> Chain:
    row_size = max(window.stride_y * x.width * x.channels, y.width * y.channels)
    overlap = max((window.height - 1) * window.dilation + 1 - window.stride_y, 0)
    return Chain.over(y, row_size, overlap, context, sums)


def _as_floats(chain: Chain, strips: Strips, x: Tensor, prologue: Activate | None = None) -> Lines:
    """Stage ``x`` as float32 through its prologue, or return the tensor itself if it needs no change."""
    if not prologue and x.buffer.dtype == "float32":
        return Lines.of(x)
    staged = chain.scratch(strips.most, x.shape.width, x.shape.channels)
    add_copy(chain, strips, Lines.of(x), staged, x.shape[2:], prologue)
    return staged


def _for_product(chain: Chain, x: Tensor, y: Shape, window: ops.Window, prologue: Activate | None) -> Lines:
    if window[:6] == POINTWISE[:6]:
        return _as_floats(chain, chain.output, x, prologue)
    return _Input(chain, x.shape, y, window, x.shape.channels).copy(Lines.of(x), prologue)


def _merging(y: Shape, window: ops.Window, *others: Tensor | None) -> tuple[int, int]:
    """Return how many pixels share a vector in a depthwise layer, and the pitch of its strip."""
    can = window.stride_x == 1 and all(each is None or each.pitch == y.channels for each in others)
    merged = merged_pixels(y.channels, y.width) if can else 1
    return merged, y.channels if merged > 1 or LINE % y.channels == 0 else round_up(y.channels, LINE)


def _add_dense(
    chain: Chain,
    strips: Strips,
    x: Lines,
    y: Lines,
    width: int,
    weights: Tensor,
    window: ops.Window,
    operands: EpilogueOperands,
) -> None:
    height, across, channels, _ = weights.shape
    patches = patches_of(x, y, width, height, across * channels, window[2:4])
    add_product(
        chain, strips, x, y, patches, Matrix.of(weights, 1, range(height), range(across), False), operands
    )


def conv_steps(op: ops.Conv, context: Context) -> list[Step]:
    prologue, statistics = getattr(op, "prologue", None), getattr(op, "statistics", None)
    chain = _chain(op.x.shape, op.y.shape, op.window, context, "statistics" if statistics else None)
    y = Lines.of(op.y)
    operands = EpilogueOperands(op.bias, op.norm, op.activation, op.residual)
    if is_depthwise(op):
        merged, pitch = _merging(op.y.shape, op.window, op.y, op.residual)
        x = _Input(chain, op.x.shape, op.y.shape, op.window, pitch).copy(Lines.of(op.x), prologue)
        add_depthwise(chain, x, y, Slide.of(x, op.window, *op.y.shape[2:], merged), op.weights, operands)
    else:
        x = _for_product(chain, op.x, op.y.shape, op.window, prologue)
        _add_dense(chain, chain.output, x, y, op.y.shape.width, op.weights, op.window, operands)
    if statistics:
        add_statistics(chain, statistics, y)
    return chain.steps()


def input_grad_steps(op: ops.ConvGradInput, context: Context) -> list[Step]:
    return (_depthwise_grads if is_depthwise(op) else _pointwise_grads)(op, None, context)


@lowers(StripConvGrads)
def _lower_grads(op: StripConvGrads, context: Context) -> list[Step]:
    last = op.parts()[-1]
    return (_depthwise_grads if is_depthwise(last) else _pointwise_grads)(last, op, context)


def _pointwise_grads(op: ops.ConvGradInput, whole: StripConvGrads | None, context: Context) -> list[Step]:
    chain = _chain(op.dy.shape, op.dx.shape, POINTWISE, context, "gradients" if whole else None)
    dx = Lines.of(op.dx)
    _, _, width, filters = op.dy.shape
    if whole:
        dz = chain.scratch(chain.output.rows, width, filters)
        add_gradient(chain, chain.output, whole.parts()[0], dz)
        x = _as_floats(chain, chain.output, whole.x, whole.prologue)
        add_weight_grad(
            chain, x, dz, patches_of(x, dz, width, 1, op.dx.shape.channels, (1, 1)), whole.dweights
        )
    else:
        dz = _as_floats(chain, chain.output, op.dy)
    matrix = Matrix.of(op.weights, 1, range(1), range(1), True)
    operands = EpilogueOperands(residual=op.dx if op.accumulate else None)
    add_product(chain, chain.output, dz, dx, patches_of(dz, dx, width, 1, filters, (1, 1)), matrix, operands)
    return chain.steps()


def _depthwise_grads(op: ops.ConvGradInput, whole: StripConvGrads | None, context: Context) -> list[Step]:
    """Lower both gradients of a depthwise layer.

    Each slides a flipped window over ``dy``, which gets zeros between its pixels if the layer has a
    stride.
    """
    window, shape, strides = op.window, op.dx.shape, op.window[2:4]
    top, left = (
        (size - 1) * window.dilation - start for size, start in zip(window[:2], window[4:6], strict=True)
    )
    height, width = ((side - 1) * stride + 1 for side, stride in zip(op.dy.shape[1:3], strides, strict=True))
    flipped = ops.Window(*window[:2], 1, 1, top, left, window.dilation)
    spread = shape._replace(height=height, width=width)
    chain = _chain(spread, shape, flipped, context, "gradients" if whole else None)
    merged, pitch = _merging(shape, flipped, op.dx, whole.x if whole else None)
    staged = _Input(chain, spread, shape, flipped, pitch)
    slide = Slide.of(staged.lines, flipped, *shape[2:], merged)
    if spread == op.dy.shape:
        staged.pad()
    else:
        add_padding(chain, staged.strips, staged.whole, 0, 0)
    if whole:
        add_gradient(chain, staged.strips, whole.parts()[0], staged.inside, strides)
        x = _as_floats(chain, chain.output, whole.x, whole.prologue)
        add_depthwise_weight_grad(chain, staged.lines, x, slide, whole.dweights, flipped=True)
    else:
        add_copy(chain, staged.strips, Lines.of(op.dy), staged.inside, op.dy.shape[2:], every=strides)
    operands = EpilogueOperands(residual=op.dx if op.accumulate else None)
    add_depthwise(chain, staged.lines, Lines.of(op.dx), slide, op.weights, operands, flipped=True)
    return chain.steps()


def weight_grad_steps(op: ops.ConvGradWeights, context: Context) -> list[Step]:
    shape, prologue = op.dy.shape, getattr(op, "prologue", None)
    chain = _chain(op.x.shape, shape, op.window, context, "gradients")
    if is_depthwise(op):
        merged, pitch = _merging(shape, op.window, op.dy)
        x = _Input(chain, op.x.shape, shape, op.window, pitch).copy(Lines.of(op.x), prologue)
        add_depthwise_weight_grad(
            chain, x, Lines.of(op.dy), Slide.of(x, op.window, *shape[2:], merged), op.dweights
        )
    else:
        x, dy = _for_product(chain, op.x, shape, op.window, prologue), _as_floats(chain, chain.output, op.dy)
        height, width, channels, _ = op.dweights.shape
        add_weight_grad(
            chain,
            x,
            dy,
            patches_of(x, dy, shape.width, height, width * channels, op.window[2:4]),
            op.dweights,
        )
    return chain.steps()


@lowers(Bottleneck)
def _lower_bottleneck(op: Bottleneck, context: Context) -> list[Step]:
    channels = op.depthwise.weights.shape.channels
    wide, inner = op.x.shape._replace(channels=channels), op.y.shape._replace(channels=channels)
    chain = _chain(wide, inner, op.window, context, sums=None)
    merged, pitch = _merging(inner, op.window, *(() if op.project else (op.y, op.residual)))
    staged = _Input(chain, wide, inner, op.window, pitch)
    if op.expand:
        _add_expansion(chain, op.x, op.expand, staged)
    else:
        staged.copy(Lines.of(op.x))
    y, slide = Lines.of(op.y), Slide.of(staged.lines, op.window, *inner[2:], merged)
    middle = chain.scratch(chain.output.rows, inner.width, pitch) if op.project else y
    operands = _operands(op.depthwise, None if op.project else op.residual)
    add_depthwise(chain, staged.lines, middle, slide, op.depthwise.weights, operands)
    if op.project:
        _add_dense(
            chain,
            chain.output,
            middle,
            y,
            inner.width,
            op.project.weights,
            POINTWISE,
            _operands(op.project, op.residual),
        )
    return chain.steps()


def _add_expansion(chain: Chain, x: Tensor, stage: Stage, staged: _Input) -> None:
    """Add the stage that expands the channels of a bottleneck.

    It writes straight into the padded strip, unless the rows are so short that a tile's spare pixels cost
    more than a copy.
    """
    source, width = _as_floats(chain, staged.strips, x), x.shape.width
    spare = round_up(width, tile_for(staged.shape.channels, fitted=True).rows) / width - 1
    if spare * x.shape.channels > _COPY_COSTS:
        flat = chain.scratch(staged.strips.most, width, staged.inside.pitch)
        _add_dense(chain, staged.strips, source, flat, width, stage.weights, POINTWISE, _operands(stage))
        staged.copy(flat)
    else:
        staged.pad()
        _add_dense(
            chain, staged.strips, source, staged.inside, width, stage.weights, POINTWISE, _operands(stage)
        )


def _operands(stage: Stage, residual: Tensor | None = None) -> EpilogueOperands:
    return EpilogueOperands(**vars(stage.epilogue), residual=residual)
