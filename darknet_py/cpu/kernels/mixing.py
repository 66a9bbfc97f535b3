"""Sums across pixels, channels or inputs, for gates, weighted shortcuts and the channel normalisers."""

import math
from collections.abc import Iterator
from typing import get_args

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.kernels.sweep import Rows, Sweep, get, put, rows_of
from darknet_py.cpu.pointers import Floats
from darknet_py.cpu.simd import full
from darknet_py.cpu.steps import Context, Step, lowers, parts
from darknet_py.cpu.target import LINE
from darknet_py.ops.elementwise import ShareRule
from darknet_py.ops.normalization import ChannelRule
from darknet_py.scalar.common import ONE, ZERO, F, Real, inlined

_RUN = 256  # Pixels that are summed on their own first, which keeps a long float32 sum accurate.
_FLOOR = F(1e-4)
_CHANNEL_RULES, _SHARE_RULES = get_args(ChannelRule), get_args(ShareRule)
_RELU, _EXP, _SOFTMAX = map(_CHANNEL_RULES.index, ("relu", "exp", "softmax"))
_PLAIN_SHARES, _RELU_SHARES = map(_SHARE_RULES.index, ("none", "relu"))


@Kernel
def _sum_over_pixels(
    task: int, scratch: Floats, a: Rows, b: Rows, y: Rows, pixels: int, channels: int, accumulate: int
) -> None:
    image, line = divmod(task, (channels + LINE - 1) // LINE)
    at, total = line * LINE, full(LINE, 0)
    for first in range(image * pixels, (image + 1) * pixels, _RUN):
        run = full(LINE, 0)
        for row in range(first, min(first + _RUN, (image + 1) * pixels)):
            run += get(a, row, at) * get(b, row, at)
        total += run
    put(y.data + image * y.pitch + at, total, channels - at, accumulate)


@Kernel
def _sum_over_channels(
    task: int, scratch: Floats, sweep: Sweep, a: Rows, b: Rows, y: Rows, accumulate: int
) -> None:
    for row in rows_of(sweep, task):
        total = y.data[row * y.pitch] if accumulate else ZERO
        for channel in range(sweep.width):
            total += a.data[row * a.pitch + channel] * b.data[row * b.pitch + channel]
        y.data[row * y.pitch] = total


@lowers(ops.SumProducts)
def _lower_sum_products(op: ops.SumProducts, context: Context) -> Iterator[Step]:
    sweep, sums = Sweep.over(op.a, merge=False), op.y.shape.pixels
    operands = sweep.of(op.a), sweep.of(op.b), sweep.of(op.y)
    if op.y.shape.channels == sweep.width:
        tasks = sums * parts(sweep.width, LINE)
        yield Step(_sum_over_pixels, tasks, (*operands, sweep.rows // sums, sweep.width, op.accumulate))
    else:
        yield Step(_sum_over_channels, sweep.tasks, (sweep, *operands, op.accumulate))


@inlined
def _channel_shares(x: Floats, shares: Floats, channels: int, rule: int) -> tuple[Real, int]:
    """Fill ``shares``, and return what they were divided by and the channel with the largest x."""
    largest = 0
    for channel in range(channels):
        largest = channel if x[channel] > x[largest] else largest
    shift, total = ZERO if rule == _EXP else x[largest], ZERO if rule == _SOFTMAX else _FLOOR
    for channel in range(channels):
        shares[channel] = max(x[channel], ZERO) if rule == _RELU else math.exp(x[channel] - shift)
        total += shares[channel]
    for channel in range(channels):
        shares[channel] /= total
    return total, largest


@Kernel
def _normalize_channels(task: int, scratch: Floats, sweep: Sweep, x: Rows, y: Rows, rule: int) -> None:
    for row in rows_of(sweep, task):
        _channel_shares(x.data + row * x.pitch, scratch, sweep.width, rule)
        for channel in range(sweep.width):
            y.data[row * y.pitch + channel] = scratch[channel]


@lowers(ops.NormalizeChannels)
def _lower_normalize_channels(op: ops.NormalizeChannels, context: Context) -> Iterator[Step]:
    sweep = Sweep.over(op.x, merge=False)
    yield Step(
        _normalize_channels,
        sweep.tasks,
        (sweep, sweep.of(op.x), sweep.of(op.y), _CHANNEL_RULES.index(op.rule)),
        scratch=sweep.width,
    )


@Kernel
def _normalize_channels_grad(
    task: int, scratch: Floats, sweep: Sweep, dy: Rows, x: Rows, dx: Rows, rule: int
) -> None:
    for row in rows_of(sweep, task):
        above, below = dy.data + row * dy.pitch, dx.data + row * dx.pitch
        total, largest = _channel_shares(x.data + row * x.pitch, scratch, sweep.width, rule)
        mean = ZERO
        for channel in range(sweep.width):
            mean += above[channel] * scratch[channel]
        for channel in range(sweep.width):
            slope = (ONE / total if scratch[channel] > ZERO else ZERO) if rule == _RELU else scratch[channel]
            # The floor keeps the shift from cancelling out.
            shifted = channel == largest and rule != _RELU and rule != _EXP and rule != _SOFTMAX
            below[channel] = slope * (above[channel] - mean) - (mean * _FLOOR / total if shifted else ZERO)


@lowers(ops.NormalizeChannelsGrad)
def _lower_normalize_channels_grad(op: ops.NormalizeChannelsGrad, context: Context) -> Iterator[Step]:
    sweep = Sweep.over(op.x, merge=False)
    arguments = sweep, sweep.of(op.dy), sweep.of(op.x), sweep.of(op.dx), _CHANNEL_RULES.index(op.rule)
    yield Step(_normalize_channels_grad, sweep.tasks, arguments, scratch=sweep.width)


@Kernel
def _shortcut_weights(
    task: int, scratch: Floats, weights: Rows, shares: Rows, inputs: int, rule: int
) -> None:
    for channel in range(shares.pitch):
        raw, share = weights.data + channel % weights.pitch, shares.data + channel
        largest, total = raw[0], _FLOOR
        for row in range(inputs):
            largest = max(largest, raw[row * weights.pitch])
        for row in range(inputs):
            weight = raw[row * weights.pitch]
            scratch[row] = max(weight, F(0.001)) if rule == _RELU_SHARES else math.exp(weight - largest)
            total += scratch[row]
        for row in range(inputs):
            share[row * shares.pitch] = (
                raw[row * weights.pitch] if rule == _PLAIN_SHARES else scratch[row] / total
            )


@lowers(ops.ShortcutWeights)
def _lower_shortcut_weights(op: ops.ShortcutWeights, context: Context) -> Iterator[Step]:
    weights, shares = (Rows(tensor, tensor.shape.channels) for tensor in (op.weights, op.shares))
    inputs = op.shares.shape.width
    yield Step(_shortcut_weights, 1, (weights, shares, inputs, _SHARE_RULES.index(op.rule)), scratch=inputs)


@Kernel
def _shortcut_weights_grad(
    row: int, scratch: Floats, dshares: Floats, shares: Rows, dweights: Rows, rule: int
) -> None:
    for channel in range(shares.pitch):
        share = shares.data[row * shares.pitch + channel]
        factor = ONE if rule == _PLAIN_SHARES else share if rule == _RELU_SHARES else share * (ONE - share)
        dweights.data[row * dweights.pitch + channel % dweights.pitch] += (
            factor * dshares[row * shares.pitch + channel]
        )


@lowers(ops.ShortcutWeightsGrad)
def _lower_shortcut_weights_grad(op: ops.ShortcutWeightsGrad, context: Context) -> Iterator[Step]:
    shares, dweights = (Rows(tensor, tensor.shape.channels) for tensor in (op.shares, op.dweights))
    yield Step(
        _shortcut_weights_grad,
        op.shares.shape.width,
        (op.dshares, shares, dweights, _SHARE_RULES.index(op.rule)),
    )
