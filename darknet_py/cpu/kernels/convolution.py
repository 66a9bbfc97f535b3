"""Chooses the kernel for a convolution or one of its gradients, and says where its taps lie."""

from collections.abc import Iterable
from itertools import product

from darknet_py import ops
from darknet_py.cpu.kernels.direct import direct_steps
from darknet_py.cpu.kernels.packing import EpilogueOperands, Matrix
from darknet_py.cpu.kernels.pairs import pair_steps, pair_weight_grad_steps
from darknet_py.cpu.kernels.strips.backward import gradient_steps
from darknet_py.cpu.kernels.strips.forward import conv_steps
from darknet_py.cpu.kernels.taps import Walks, phases
from darknet_py.cpu.kernels.weight_grads import dense_steps
from darknet_py.cpu.kernels.winograd import patch_count, winograd_steps, winograd_weight_grad_steps
from darknet_py.cpu.steps import LOWERINGS, Context, Step, lowers
from darknet_py.cpu.target import half_form
from darknet_py.ops.strips import StripConv, StripConvGradWeights, suits_strips, weights_of
from darknet_py.ops.tensor import Tensor

Product = ops.Conv | ops.ConvGradInput | ops.ConvGradWeights

_WINOGRAD_CHANNELS = 16  # With fewer, the transforms cost more than they save.
_FEW_PATCHES = 16  # So few that reading the transformed weights takes longer than products in 16 bits.


def _suits_winograd(op: Product, context: Context) -> bool:
    """Whether Winograd's method is the faster one for this convolution.

    It saves three quarters of the multiplications, but works in float32 and has four times as many
    weights. In float32 the choice never depends on the image's size, so that another size compiles
    nothing.
    """
    plain = op.window[:4] == (3, 3, 1, 1) and op.window.dilation == 1 and op.groups == 1
    if context.half and half_form() != "widening":
        pixels = (op.y if isinstance(op, ops.Conv) else op.dy).shape
        plain = plain and half_form() != "amx" and patch_count(pixels) > _FEW_PATCHES
    return plain and min(weights_of(op).shape[2:]) >= _WINOGRAD_CHANNELS


def _in_float32(op: Product, context: Context) -> Iterable[Step]:
    """Run a grouped layer in float32 where no 16-bit kernel takes it, as with a huge depthwise window."""
    before: list[Step] = []
    after: list[Step] = []

    def widened(tensor: Tensor) -> Tensor:
        if tensor.buffer.dtype == "float32":
            return tensor
        copy = context.temporary(tensor.shape.size).reshaped(tensor.shape)
        before.extend(LOWERINGS[ops.Copy](ops.Copy(tensor, copy), context))
        after.extend(LOWERINGS[ops.Copy](ops.Copy(copy, tensor), context) if tensor in op.writes() else ())
        return copy

    wide = op.map_tensors(widened)
    return [*before, *LOWERINGS[type(op)](wide, context), *after]


def _needs_widening(op: Product) -> bool:
    return op.groups > 1 and any(tensor.buffer.dtype != "float32" for _, tensor in op.tensors())


@lowers(ops.Conv, StripConv)
def _lower_conv(op: ops.Conv, context: Context) -> Iterable[Step]:
    if suits_strips(op, context.half) or isinstance(op, StripConv):
        return conv_steps(op, context)
    if _needs_widening(op):
        return _in_float32(op, context)
    window, operands = op.window, EpilogueOperands(op.bias, op.norm, op.activation, op.residual)
    matrix = Matrix.of(op.weights, op.groups, range(window.height), range(window.width), transposed=False)
    if _suits_winograd(op, context):
        return winograd_steps(op.x, op.y, window.top, window.left, matrix, operands, context)
    reads, writes = Walks.of(window, op.y.shape), Walks.of(ops.Window(1, 1), op.y.shape)
    steps = pair_steps if context.half and op.groups == 1 else direct_steps
    return steps(op.x, op.y, reads, writes, matrix, operands, context)


@lowers(ops.ConvGradInput)
def _lower_conv_grad_input(op: ops.ConvGradInput, context: Context) -> Iterable[Step]:
    if suits_strips(op, context.half):
        return gradient_steps(op, context)
    if _needs_widening(op):
        return _in_float32(op, context)
    window, operands = op.window, EpilogueOperands(residual=op.dx if op.accumulate else None)
    if _suits_winograd(op, context):
        flipped = Matrix.of(op.weights, 1, range(2, -1, -1), range(2, -1, -1), transposed=True)
        return winograd_steps(op.dy, op.dx, 2 - window.top, 2 - window.left, flipped, operands, context)
    rows = phases(op.dx.shape.height, window.height, window.stride_y, window.top, window.dilation)
    columns = phases(op.dx.shape.width, window.width, window.stride_x, window.left, window.dilation)
    steps, result = pair_steps if context.half and op.groups == 1 else direct_steps, list[Step]()
    for down, across in product(rows, columns):
        matrix = Matrix.of(op.weights, op.groups, down.taps, across.taps, transposed=True)
        reads, writes = Walks(down.reads, across.reads), Walks(down.writes, across.writes)
        result += steps(op.dy, op.dx, reads, writes, matrix, operands, context)
    return result


@lowers(ops.ConvGradWeights, StripConvGradWeights)
def _lower_conv_grad_weights(op: ops.ConvGradWeights, context: Context) -> Iterable[Step]:
    if suits_strips(op, context.half) or isinstance(op, StripConvGradWeights):
        return gradient_steps(op, context)
    if _needs_widening(op):
        return _in_float32(op, context)
    if _suits_winograd(op, context):
        return winograd_weight_grad_steps(op, context)
    return (pair_weight_grad_steps if context.half and op.groups == 1 else dense_steps)(op, context)
