"""The stages that a small layer's backward pass takes a strip through."""

from darknet_py import ops
from darknet_py.cpu.kernels.packing import EpilogueOperands, Matrix
from darknet_py.cpu.kernels.strips.depthwise_grads import Axis, add_depthwise_grads
from darknet_py.cpu.kernels.strips.gradients import Gradient, Gradients
from darknet_py.cpu.kernels.strips.inputs import PaddedInput, as_floats, chain_for, for_product, merging
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips
from darknet_py.cpu.kernels.strips.lookahead import add_lookahead
from darknet_py.cpu.kernels.strips.normalization import add_copy, add_gradient, add_slope
from darknet_py.cpu.kernels.strips.product import add_product, add_weight_grad, patches_of
from darknet_py.cpu.steps import Context, Step, lowers
from darknet_py.ops.strips import StripConvGrads, is_depthwise


@lowers(StripConvGrads)
def gradient_steps(op: Gradient, context: Context) -> list[Step]:
    """Lower either gradient of a layer, or both with that of its epilogue."""
    return (_depthwise if is_depthwise(op) else _dense)(Gradients.of(op), context).steps()


def _add_dz(chain: Chain, strips: Strips, op: Gradients, dz: Lines) -> None:
    if op.epilogue:
        add_gradient(chain, strips, op.epilogue, op.dy_sums, dz)
    else:
        add_copy(chain, strips, Lines.of(op.dy), dz, op.dy.shape)


def _dense(op: Gradients, context: Context) -> Chain:
    (_, _, width, filters), (height, across, channels, _) = op.dy.shape, op.weights.shape
    chain = chain_for(op.shape, op.dy.shape, op.window, context, "gradients" if op.dweights else None)
    strips, inputs = chain.output, chain.under(op.window, op.shape.height)
    add_lookahead(chain, (inputs, op.x), (inputs, op.dx), (strips, op.dy), (strips, op.z))
    if op.epilogue:
        _add_dz(chain, strips, op, dz := chain.scratch(strips.rows, width, filters))
    else:
        dz = as_floats(chain, strips, op.dy)
    if op.dx:
        dx = chain.scratch(strips.rows, width, channels) if op.dx_sums else Lines.of(op.dx)
        matrix = Matrix.of(op.weights, 1, range(1), range(1), True)
        operands = EpilogueOperands(residual=op.dx if op.accumulate else None)
        add_product(chain, strips, dz, dx, patches_of(dz, dx, width, 1, filters, (1, 1)), matrix, operands)
    if op.x and op.dweights:
        if op.dx_sums and op.prologue:
            add_slope(chain, x := dx, op.x, op.prologue, op.dx, op.dx_sums)
        else:
            x = for_product(chain, op.x, op.dy.shape, op.window, op.prologue)
        patches = patches_of(x, dz, width, height, across * channels, op.window[2:4])
        add_weight_grad(chain, x, dz, patches, op.dweights)
    return chain


def _depthwise(op: Gradients, context: Context) -> Chain:
    """Take strips of the input's phases, over which a window of stride 1 covers all that they read of dz."""
    shape, stride = op.shape, op.window.stride_y
    down, across = axes = Axis.both(shape, op.window)
    steps = shape._replace(height=down.phases[0].reads.steps, width=across.phases[0].reads.steps)
    covering = ops.Window(down.extent, across.extent, 1, 1, -down.lowest, -across.lowest)
    chain = Chain.over(steps, stride * shape.width * shape.channels, down.extent - 1, context, "gradients")
    merged, pitch = merging(shape, op.window, op.x, op.dx)
    dz = PaddedInput(chain, op.dy.shape, steps, covering, pitch)
    inputs = chain.output._replace(height=shape.height, stride=stride, span=stride)
    add_lookahead(chain, (inputs, op.x), (inputs, op.dx), (dz.strips, op.dy), (dz.strips, op.z))
    dz.pad()
    _add_dz(chain, dz.strips, op, dz.inside)
    add_depthwise_grads(chain, dz.lines, axes, merged, op)
    return chain
