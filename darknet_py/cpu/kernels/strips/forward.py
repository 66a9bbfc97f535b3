"""The stages that the forward pass of a small layer or a bottleneck takes a strip through."""

from darknet_py import ops
from darknet_py.cpu.kernels.packing import EpilogueOperands, Matrix
from darknet_py.cpu.kernels.strips.depthwise import Slide, add_depthwise
from darknet_py.cpu.kernels.strips.inputs import PaddedInput, as_floats, chain_for, for_product, merging
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, Sums
from darknet_py.cpu.kernels.strips.lookahead import add_lookahead
from darknet_py.cpu.kernels.strips.product import add_product, patches_of
from darknet_py.cpu.kernels.strips.statistics import add_statistics
from darknet_py.cpu.kernels.strips.stem import is_stem, stem_chain
from darknet_py.cpu.steps import Context, Step, lowers, round_up
from darknet_py.cpu.tile import tile_for
from darknet_py.ops.strips import POINTWISE, Activate, Bottleneck, Stage, is_depthwise
from darknet_py.ops.tensor import Tensor

_COPY_COSTS = 2  # Multiplications.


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
    chain = (stem_chain if is_stem(op) else _conv_chain)(
        op, prologue, context, "statistics" if statistics else None
    )
    if statistics:
        add_statistics(chain, statistics, Lines.of(op.y))
    return chain.steps()


def _conv_chain(op: ops.Conv, prologue: Activate | None, context: Context, sums: Sums | None) -> Chain:
    chain = chain_for(op.x.shape, op.y.shape, op.window, context, sums)
    y, inputs = Lines.of(op.y), chain.under(op.window, op.x.shape.height)
    add_lookahead(chain, (chain.output, op.y), (chain.output, op.residual), (inputs, op.x))
    operands = EpilogueOperands(op.bias, op.norm, op.activation, op.residual)
    if is_depthwise(op):
        merged, pitch = merging(op.y.shape, op.window, op.y, op.residual)
        x = PaddedInput(chain, op.x.shape, op.y.shape, op.window, pitch).copy(Lines.of(op.x), prologue)
        add_depthwise(
            chain, x, y, op.window, Slide.of(x, op.window, *op.y.shape[2:], merged), op.weights, operands
        )
    else:
        x = for_product(chain, op.x, op.y.shape, op.window, prologue)
        _add_dense(chain, chain.output, x, y, op.y.shape.width, op.weights, op.window, operands)
    return chain


@lowers(Bottleneck)
def _lower_bottleneck(op: Bottleneck, context: Context) -> list[Step]:
    channels = op.depthwise.weights.shape.channels
    wide, inner = op.x.shape._replace(channels=channels), op.y.shape._replace(channels=channels)
    chain = chain_for(wide, inner, op.window, context, sums=None)
    merged, pitch = merging(inner, op.window, *(() if op.project else (op.y, op.residual)))
    staged = PaddedInput(chain, wide, inner, op.window, pitch)
    add_lookahead(chain, (chain.output, op.y), (chain.output, op.residual), (staged.strips, op.x))
    if op.expand:
        _add_expansion(chain, op.x, op.expand, staged)
    else:
        staged.copy(Lines.of(op.x))
    y, slide = Lines.of(op.y), Slide.of(staged.lines, op.window, *inner[2:], merged)
    middle = chain.scratch(chain.output.rows, inner.width, pitch) if op.project else y
    operands = _operands(op.depthwise, None if op.project else op.residual)
    add_depthwise(chain, staged.lines, middle, op.window, slide, op.depthwise.weights, operands)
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


def _add_expansion(chain: Chain, x: Tensor, stage: Stage, staged: PaddedInput) -> None:
    """Add the stage that expands the channels of a bottleneck.

    It writes straight into the padded strip, unless the rows are so short that a tile's spare pixels cost
    more than a copy.
    """
    source, width = as_floats(chain, staged.strips, x), x.shape.width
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
