"""Chooses the kernel for a convolution or one of its gradients, and says where its taps lie."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cpu.kernels.direct import direct_steps
from darknet_py.cpu.kernels.packing import EpilogueOperands, Matrix
from darknet_py.cpu.kernels.taps import Walk, Walks
from darknet_py.cpu.kernels.weight_grads import dense_steps, depthwise_steps
from darknet_py.cpu.kernels.winograd import winograd_steps, winograd_weight_grad_steps
from darknet_py.cpu.steps import Context, Step, lowers, parts
from darknet_py.ops.tensor import Shape, Tensor

_WINOGRAD_CHANNELS = 16  # With fewer, the transforms cost more than they save.


def _is_depthwise(weights: Shape, groups: int) -> bool:
    return groups > 1 and weights[2:] == (1, groups)


def _suits_winograd(window: ops.Window, groups: int, weights: Shape) -> bool:
    """Never a matter of the image's size, so that another size compiles nothing."""
    plain = window[:4] == (3, 3, 1, 1) and window.dilation == 1 and groups == 1
    return plain and min(weights[2:]) >= _WINOGRAD_CHANNELS


def _matrix(weights: Tensor, groups: int, down: range, across: range, transposed: bool) -> Matrix:
    """These taps of the weights, as input channels by filters or, for the input gradient, the reverse."""
    _, width, channels, filters = weights.shape
    tap = channels * filters
    first = (down.start * width + across.start) * tap
    taps = weights, first, len(down), down.step * width * tap, len(across), across.step * tap
    if _is_depthwise(weights.shape, groups):
        return Matrix(*taps, 1, 0, filters, 1)
    inputs, outputs = (channels, filters), (filters // groups, 1)
    depth, columns = (outputs, inputs) if transposed else (inputs, outputs)
    return Matrix(*taps, *depth, *columns, groups, filters // groups)


@lowers(ops.Conv)
def _lower_conv(op: ops.Conv, context: Context) -> Iterator[Step]:
    window, operands = op.window, EpilogueOperands(op.bias, op.norm, op.activation, op.residual)
    matrix = _matrix(op.weights, op.groups, range(window.height), range(window.width), transposed=False)
    if _suits_winograd(window, op.groups, op.weights.shape):
        return winograd_steps(op.x, op.y, window.top, window.left, matrix, operands, context)
    reads, writes = Walks.of(window, op.y.shape), Walks.of(ops.Window(1, 1), op.y.shape)
    depthwise = _is_depthwise(op.weights.shape, op.groups)
    return direct_steps(op.x, op.y, reads, writes, matrix, depthwise, operands, context)


class _Phase(NamedTuple):
    """The inputs of a strided convolution that share a remainder.

    Inputs a stride apart are reached by the same taps, so their gradient is a convolution of stride 1.
    """

    reads: Walk
    writes: Walk
    taps: range


def _phases(length: int, size: int, stride: int, border: int, dilation: int) -> Iterator[_Phase]:
    apart = stride // math.gcd(stride, dilation)
    for first in range(min(stride, length)):
        tap = next((tap for tap in range(size) if (first + border - tap * dilation) % stride == 0), size)
        taps, steps = range(tap, size, apart), parts(length - first, stride)
        reads = Walk(
            steps, len(taps), (first + border - tap * dilation) // stride, 1, -apart * dilation // stride
        )
        yield _Phase(reads, Walk(steps, 1, first, stride), taps)


@lowers(ops.ConvGradInput)
def _lower_conv_grad_input(op: ops.ConvGradInput, context: Context) -> Iterator[Step]:
    window, operands = op.window, EpilogueOperands(residual=op.dx if op.accumulate else None)
    if _suits_winograd(window, op.groups, op.weights.shape):
        flipped = _matrix(op.weights, 1, range(2, -1, -1), range(2, -1, -1), transposed=True)
        yield from winograd_steps(op.dy, op.dx, 2 - window.top, 2 - window.left, flipped, operands, context)
        return
    rows = _phases(op.dx.shape.height, window.height, window.stride_y, window.top, window.dilation)
    columns = _phases(op.dx.shape.width, window.width, window.stride_x, window.left, window.dilation)
    depthwise = _is_depthwise(op.weights.shape, op.groups)
    for down, across in product(rows, columns):
        matrix = _matrix(op.weights, op.groups, down.taps, across.taps, transposed=True)
        reads, writes = Walks(down.reads, across.reads), Walks(down.writes, across.writes)
        yield from direct_steps(op.dy, op.dx, reads, writes, matrix, depthwise, operands, context)


@lowers(ops.ConvGradWeights)
def _lower_conv_grad_weights(op: ops.ConvGradWeights, context: Context) -> Iterator[Step]:
    if _suits_winograd(op.window, op.groups, op.dweights.shape):
        return winograd_weight_grad_steps(op, context)
    return (depthwise_steps if _is_depthwise(op.dweights.shape, op.groups) else dense_steps)(op, context)
