"""Batch norm, bias and activations. The activation is a run-time number, the same for every thread."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from numba import int32

from darknet_py import ops
from darknet_py.cuda.kernel import AnyIn, AnyOut, AnyView, Floats, FloatsOut, Kernel, Launch, Out
from darknet_py.cuda.kernels.indexing import load, split, store, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.sums import condensed, count_parts, sum_down, take_parts, total
from darknet_py.cuda.toolchain import present
from darknet_py.ops.half import NormActAdd
from darknet_py.ops.normalization import ACTIVATIONS, EPSILON, ROLLING_RATE
from darknet_py.ops.tensor import Tensor, vector
from darknet_py.scalar import activations
from darknet_py.scalar.common import ONE, ZERO, F, Real, inlined, where

_SAMPLES = 8


def _switch(formulas: Sequence[Callable[[Real], Real]]) -> Callable[[int, Real], Real]:
    """A device function that applies the formula with a given number, found by halving the list."""
    half = len(formulas) // 2
    if not half:
        (only,) = formulas
        return inlined(lambda number, x: only(x))
    low, high = _switch(formulas[:half]), _switch(formulas[half:])
    return inlined(lambda number, x: low(number, x) if number < half else high(int32(number - half), x))


_value = _switch([activations.ACTIVATIONS[name].value for name in ACTIVATIONS])
_slope = _switch([activations.ACTIVATIONS[name].slope for name in ACTIVATIONS])


class Epilogue(NamedTuple):
    """What turns a convolution's sums into its output. Any of the tensors may be absent."""

    scale: Floats
    mean: Floats
    variance: Floats
    bias: Floats
    activation: int


NO_FINISH = Epilogue(None, None, None, None, ACTIVATIONS.index("linear"))


def epilogue_of(op: ops.Conv | ops.NormAct | ops.NormActGrad) -> Epilogue:
    scale, mean, variance = (op.norm.scale, op.norm.mean, op.norm.variance) if op.norm else (None, None, None)
    return Epilogue(scale, mean, variance, op.bias, ACTIVATIONS.index(op.activation))


class _Channel(NamedTuple):
    """One channel's parameters, in registers."""

    mean: Real
    inverse_deviation: Real
    scale: Real
    bias: Real


@inlined
def _channel(epilogue: Epilogue, channel: int) -> _Channel:
    bias = epilogue.bias[channel] if present(epilogue.bias) else ZERO
    if not present(epilogue.scale):
        return _Channel(ZERO, ONE, ONE, bias)
    inverse = ONE / math.sqrt(epilogue.variance[channel] + F(EPSILON))
    return _Channel(epilogue.mean[channel], inverse, epilogue.scale[channel], bias)


@inlined
def _standardized(z: Real, own: _Channel) -> Real:
    return (z - own.mean) * own.inverse_deviation


@inlined
def finished(z: Real, epilogue: Epilogue, residual: AnyView, pixel: int, channel: int) -> Real:
    own = _channel(epilogue, channel)
    y = _value(epilogue.activation, own.scale * _standardized(z, own) + own.bias)
    return y + load(residual, pixel, channel) if present(residual.data) else y


@Kernel
def norm_act(count: int, z: AnyIn, y: AnyOut, channels: int, epilogue: Epilogue, residual: AnyIn) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        store(y, pixel, channel, finished(load(z, pixel, channel), epilogue, residual, pixel, channel), False)


def finish_launch(z: Tensor, op: ops.Conv | ops.NormAct, residual: Tensor | None = None) -> Launch:
    return norm_act.over(z.shape.size, z, op.y, z.shape.channels, epilogue_of(op), residual)


@lower.register
def _norm_act(op: ops.NormAct, scratch: Scratch) -> Launches:
    yield finish_launch(op.z, op, op.residual if isinstance(op, NormActAdd) else None)


@inlined
def _rough_mean(z: AnyView, pixels: int, channel: int) -> Real:
    """Estimate the mean. Moments are taken about it, or a large mean would swamp the variance in float32."""
    first, rest = load(z, 0, channel), ZERO
    for sample in range(1, _SAMPLES):
        rest += load(z, sample * pixels // _SAMPLES, channel) - first
    return first + rest / F(_SAMPLES)


@Kernel
def sum_moments(count: int, z: AnyIn, partial: Out, parts: int, pixels: int, channels: int) -> None:
    if thread() < count:
        part, channel = split(thread(), channels)
        origin, first, second, pixel = _rough_mean(z, pixels, channel), ZERO, ZERO, part
        while pixel < pixels:
            offset = load(z, pixel, channel) - origin
            first, second, pixel = first + offset, second + offset * offset, int32(pixel + parts)
        store(partial, part, channel, first, False)
        store(partial, part, int32(channels + channel), second, False)


class Statistics(NamedTuple):
    """Where batch norm's means and variances go."""

    mean: FloatsOut
    variance: FloatsOut
    rolling_mean: FloatsOut
    rolling_variance: FloatsOut


def statistics_of(op: ops.BatchStats) -> Statistics:
    return Statistics(op.mean, op.variance, op.rolling_mean, op.rolling_variance)


@inlined
def record(out: Statistics, channel: int, mean: Real, variance: Real, pixels: int) -> None:
    variance = where(variance < ZERO, ZERO, variance)
    out.mean[channel], out.variance[channel] = mean, variance
    if present(out.rolling_mean):
        out.rolling_mean[channel] += F(ROLLING_RATE) * (mean - out.rolling_mean[channel])
    if present(out.rolling_variance):
        unbiased = variance * (F(pixels) / F(max(pixels - 1, 1)))
        out.rolling_variance[channel] += F(ROLLING_RATE) * (unbiased - out.rolling_variance[channel])


@Kernel
def batch_stats(channels: int, z: AnyIn, partial: Floats, parts: int, pixels: int, out: Statistics) -> None:
    channel = thread()
    if channel < channels:
        offset = total(partial, parts, 2 * channels, channel) / F(pixels)
        variance = total(partial, parts, 2 * channels, channels + channel) / F(pixels) - offset * offset
        record(out, channel, _rough_mean(z, pixels, channel) + offset, variance, pixels)


@lower.register
def _batch_stats(op: ops.BatchStats, scratch: Scratch) -> Launches:
    pixels, channels = op.z.shape.pixels, op.z.shape.channels
    parts = count_parts(pixels, channels)
    partial = take_parts(scratch, parts, 2 * channels)
    yield sum_moments.over(parts * channels, op.z, partial, parts, pixels, channels)
    partial = yield from condensed(partial, scratch)
    yield batch_stats.over(channels, op.z, partial, partial.shape.batch, pixels, statistics_of(op))


@inlined
def _delta(
    dy: AnyView, z: AnyView, pixel: int, channel: int, own: _Channel, activation: int
) -> tuple[Real, Real]:
    """The gradient before the activation, and the standardized z."""
    standard = _standardized(load(z, pixel, channel), own)
    return load(dy, pixel, channel) * _slope(activation, own.scale * standard + own.bias), standard


@Kernel
def sum_deltas(
    count: int, dy: AnyIn, z: AnyIn, epilogue: Epilogue, partial: Out, parts: int, pixels: int, channels: int
) -> None:
    if thread() < count:
        part, channel = split(thread(), channels)
        own, plain, weighted, pixel = _channel(epilogue, channel), ZERO, ZERO, part
        while pixel < pixels:
            delta, standard = _delta(dy, z, pixel, channel, own, epilogue.activation)
            plain, weighted, pixel = plain + delta, weighted + delta * standard, int32(pixel + parts)
        store(partial, part, channel, plain, False)
        store(partial, part, int32(channels + channel), weighted, False)


@Kernel
def bias_scale_grad(
    count: int,
    partial: Floats,
    parts: int,
    pixels: int,
    dbias: FloatsOut,
    dscale: FloatsOut,
    means: FloatsOut,
) -> None:
    column, channels = thread(), count >> 1
    if column < count:
        whole = total(partial, parts, count, column)
        means[column] = whole / F(pixels)
        if column < channels and present(dbias):
            dbias[column] += whole
        if column >= channels and present(dscale):
            dscale[column - channels] += whole


@Kernel
def norm_act_grad(
    count: int, dy: AnyIn, z: AnyIn, dz: AnyOut, channels: int, epilogue: Epilogue, means: Floats
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        own = _channel(epilogue, channel)
        delta, standard = _delta(dy, z, pixel, channel, own, epilogue.activation)
        if present(epilogue.scale):
            delta -= means[channel] + standard * means[channels + channel]
            delta *= own.scale * own.inverse_deviation
        store(dz, pixel, channel, delta, False)


def only_sums(op: ops.NormActGrad) -> bool:
    """Whether ``dz`` is right already, which leaves only the bias's gradient."""
    return op.dz == op.dy and op.activation == "linear" and not op.norm


@lower.register
def _norm_act_grad(op: ops.NormActGrad, scratch: Scratch) -> Launches:
    if op.dbias and only_sums(op):
        yield from sum_down(op.dy, None, op.dbias, scratch, accumulate=True)
        return
    pixels, channels, epilogue, means = op.z.shape.pixels, op.z.shape.channels, epilogue_of(op), None
    if op.bias or op.norm:
        parts = count_parts(pixels, channels)
        partial, means = take_parts(scratch, parts, 2 * channels), scratch.take(vector(2 * channels))
        yield sum_deltas.over(parts * channels, op.dy, op.z, epilogue, partial, parts, pixels, channels)
        partial = yield from condensed(partial, scratch)
        yield bias_scale_grad.over(
            2 * channels, partial, partial.shape.batch, pixels, op.dbias, op.dscale, means
        )
    yield norm_act_grad.over(op.z.shape.size, op.dy, op.z, op.dz, channels, epilogue, means)
