"""Kernels that move, add and multiply values, with a thread for each."""

import math

from numba import int32

from darknet_py import ops
from darknet_py.cuda.kernel import AnyIn, AnyOut, Bytes, Floats, FloatsOut, In, Kernel
from darknet_py.cuda.kernels.indexing import load, read, split, store, thread, write
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.sums import sum_down
from darknet_py.cuda.toolchain import unroll
from darknet_py.scalar.common import ONE, ZERO, F, Real, clamp_finite, inlined

Axes = tuple[int, int, int, int, int, int]
_AXES = 6
_SHARE_RULES = ("none", "relu", "softmax")
_NONE, _RELU, _SOFTMAX = range(3)


@Kernel
def fill(count: int, y: AnyOut, channels: int, value: float) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        store(y, pixel, channel, value, False)


@lower.register
def _fill(op: ops.Fill, scratch: Scratch) -> Launches:
    yield fill.over(op.y.shape.size, op.y, op.y.shape.channels, op.value)


@Kernel
def load_image(count: int, x: Bytes, y: AnyOut) -> None:
    if thread() < count:
        write(y, thread(), F(x[thread()]) / F(255), False)


@lower.register
def _load_image(op: ops.LoadImage, scratch: Scratch) -> Launches:
    yield load_image.over(op.y.shape.size, op.x, op.y)


@Kernel
def copy(count: int, x: AnyIn, y: AnyOut, channels: int, scale: float, accumulate: bool) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        store(y, pixel, channel, scale * load(x, pixel, channel), accumulate)


@lower.register
def _copy(op: ops.Copy, scratch: Scratch) -> Launches:
    yield copy.over(op.y.shape.size, op.x, op.y, op.y.shape.channels, op.scale, op.accumulate)


@Kernel
def add(count: int, a: AnyIn, b: AnyIn, y: AnyOut, channels: int) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        store(y, pixel, channel, load(a, pixel, channel) + load(b, pixel, channel), False)


@lower.register
def _add(op: ops.Add, scratch: Scratch) -> Launches:
    yield add.over(op.y.shape.size, op.a, op.b, op.y, op.y.shape.channels)


@Kernel
def clamp(count: int, x: AnyIn, y: AnyOut, channels: int, limit: float) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        store(y, pixel, channel, clamp_finite(load(x, pixel, channel), limit), False)


@lower.register
def _clamp(op: ops.Clamp, scratch: Scratch) -> Launches:
    yield clamp.over(op.y.shape.size, op.x, op.y, op.y.shape.channels, op.limit)


@Kernel
def multiply(
    count: int,
    a: AnyIn,
    b: AnyIn,
    y: AnyOut,
    channels: int,
    pixels_per_b: int,
    b_has_channels: bool,
    accumulate: bool,
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        factor = load(b, split(pixel, pixels_per_b)[0], int32(channel * b_has_channels))
        store(y, pixel, channel, load(a, pixel, channel) * factor, accumulate)


@lower.register
def _multiply(op: ops.Multiply, scratch: Scratch) -> Launches:
    a, b = op.a.shape, op.b.shape
    yield multiply.over(
        a.size, op.a, op.b, op.y, a.channels, a.pixels // b.pixels, b.channels > 1, op.accumulate
    )


@lower.register
def _sum_products(op: ops.SumProducts, scratch: Scratch) -> Launches:
    return sum_down(op.a, op.b, op.y, scratch, op.accumulate)


@Kernel
def permute(
    count: int, x: AnyIn, y: AnyOut, sizes: Axes, x_steps: Axes, y_steps: Axes, accumulate: bool
) -> None:
    if thread() < count:
        rest, source, target = thread(), int32(0), int32(0)
        for axis in range(_AXES):
            rest, index = split(rest, sizes[axis])
            source, target = int32(source + index * x_steps[axis]), int32(target + index * y_steps[axis])
            unroll()
        write(y, target, read(x, source), accumulate)


@lower.register
def _permute(op: ops.Permute, scratch: Scratch) -> Launches:
    # The axis with the shortest step in y goes first, so that neighbouring threads write side by side.
    axes = sorted(zip(op.y_steps, op.x_steps, op.sizes, strict=True))
    y_steps, x_steps, sizes = zip(*axes, *[(0, 0, 1)] * (_AXES - len(axes)), strict=True)
    yield permute.over(math.prod(sizes), op.x, op.y, sizes, x_steps, y_steps, op.accumulate)


@inlined
def _share_term(weight: Real, largest: Real, rule: int) -> Real:
    return max(weight, F(0.001)) if rule == _RELU else math.exp(weight - largest)


@Kernel
def shortcut_weights(
    count: int, weights: In, shares: FloatsOut, inputs: int, channels: int, per_channel: bool, rule: int
) -> None:
    if thread() < count:
        source, channel = split(thread(), channels)
        column = int32(channel * per_channel)
        share = largest = load(weights, source, column)
        if rule != _NONE:
            for other in range(inputs):
                largest = max(largest, load(weights, other, column))
            whole = F(1e-4)
            for other in range(inputs):
                whole += _share_term(load(weights, other, column), largest, rule)
            share = _share_term(share, largest, rule) / whole
        shares[thread()] = share


@lower.register
def _shortcut_weights(op: ops.ShortcutWeights, scratch: Scratch) -> Launches:
    shape, per_channel = op.shares.shape, op.weights.shape.channels > 1
    rule = _SHARE_RULES.index(op.rule)
    yield shortcut_weights.over(
        shape.size, op.weights, op.shares, shape.pixels, shape.channels, per_channel, rule
    )


@Kernel
def shortcut_weights_grad(
    count: int, dshares: Floats, shares: Floats, dweights: FloatsOut, shares_per_weight: int, rule: int
) -> None:
    if thread() < count:
        result = ZERO
        for at in range(thread() * shares_per_weight, (thread() + 1) * shares_per_weight):
            share = shares[at]
            result += dshares[at] * (
                ONE if rule == _NONE else share if rule == _RELU else share * (ONE - share)
            )
        dweights[thread()] += result


@lower.register
def _shortcut_weights_grad(op: ops.ShortcutWeightsGrad, scratch: Scratch) -> Launches:
    count, rule = op.dweights.shape.size, _SHARE_RULES.index(op.rule)
    yield shortcut_weights_grad.over(
        count, op.dshares, op.shares, op.dweights, op.shares.shape.size // count, rule
    )
