"""Batch norm, bias and activation, forward and backward.

Each pass works from a small table with a column for every value of a sweep's row:
``before = (z - MEAN) * GAIN + BIAS`` and ``dz = dy * slope(before) * GAIN + (z - MEAN) * TILT + SHIFT``.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import family_of, functions_of
from darknet_py.cpu.kernels.sweep import Rows, Sweep, get, rows_of, sum_partials
from darknet_py.cpu.pointers import Floats, given
from darknet_py.cpu.simd import AHEAD, full, prefetch, store, store_first
from darknet_py.cpu.steps import Context, Step, lowers, round_up
from darknet_py.cpu.target import LINE
from darknet_py.ops.normalization import EPSILON
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import Real, inlined

MEAN, GAIN, BIAS, TILT, SHIFT = range(5)


class Channels(NamedTuple):
    """A layer's per-channel parameters. Any may be None."""

    size: int
    bias: Floats
    scale: Floats
    mean: Floats
    variance: Floats

    @classmethod
    def of(cls, count: int, bias: Tensor | None, norm: ops.Norm | None) -> "Channels":
        return cls(count, bias, *((norm.scale, norm.mean, norm.variance) if norm else (None, None, None)))


@Kernel
def fill_table(
    task: int, scratch: Floats, table: Rows, width: int, channels: Channels, fold_mean: int
) -> None:
    for channel in range(channels.size):
        mean, gain, bias = 0.0, 1.0, channels.bias[channel] if given(channels.bias) else 0.0
        if given(channels.scale):
            mean = channels.mean[channel]
            gain = channels.scale[channel] / math.sqrt(channels.variance[channel] + EPSILON)
        for at in range(channel, width, channels.size):
            table.data[MEAN * table.pitch + at] = mean
            table.data[GAIN * table.pitch + at] = gain
            table.data[BIAS * table.pitch + at] = bias - mean * gain if fold_mean else bias
            table.data[TILT * table.pitch + at] = table.data[SHIFT * table.pitch + at] = 0


def _table(op: ops.NormAct | ops.NormActGrad, sweep: Sweep, context: Context) -> tuple[Rows, Channels, Step]:
    pitch, channels = round_up(sweep.width, LINE), Channels.of(op.z.shape.channels, op.bias, op.norm)
    table = Rows(context.temporary(5 * pitch), pitch)
    return table, channels, Step(fill_table, 1, (table, sweep.width, channels, False))


def _sums(sweep: Sweep, context: Context) -> tuple[Tensor, Rows, Step]:
    """Return room for each task's two sums of each column, room for their totals, and the step that adds."""
    pitch = round_up(sweep.width, LINE)
    partials, totals = context.temporary(sweep.tasks * 2 * pitch), context.temporary(2 * pitch)
    return partials, Rows(totals, pitch), sum_partials(partials, sweep.tasks, totals)


@inlined
def _cleared_sums(partials: Floats, task: int, width: int) -> Rows:
    pitch = (width + LINE - 1) // LINE * LINE
    sums = Rows(partials + task * 2 * pitch, pitch)
    for at in range(0, 2 * pitch, LINE):
        store(sums.data + at, full(LINE, 0))
    return sums


@inlined
def _add_sums(sums: Rows, at: int, value: Real, factor: Real) -> None:
    store(sums.data + at, get(sums, 0, at) + value)
    store(sums.data + sums.pitch + at, get(sums, 1, at) + value * factor)


@inlined
def _channel_totals(totals: Rows, channel: int, channels: int, width: int) -> tuple[float, float]:
    first = second = 0.0
    for at in range(channel, width, channels):
        first, second = first + totals.data[at], second + totals.data[totals.pitch + at]
    return first, second


@specialised
def _forward(family: str) -> Callable[..., None]:
    activate = functions_of(family).value

    def norm_act(
        task: int, scratch: Floats, sweep: Sweep, z: Rows, y: Rows, table: Rows, below: float
    ) -> None:
        for row in rows_of(sweep, task):
            for at in range(0, sweep.width, LINE):
                before = (get(z, row, at) - get(table, MEAN, at)) * get(table, GAIN, at) + get(
                    table, BIAS, at
                )
                store_first(y.data + row * y.pitch + at, activate(before, below), sweep.width - at)

    return norm_act


@lowers(ops.NormAct)
def _lower_norm_act(op: ops.NormAct, context: Context) -> Iterator[Step]:
    sweep, (family, below) = Sweep.over(op.z, op.y), family_of(op.activation)
    table, _, filling = _table(op, sweep, context)
    yield filling
    yield Step(_forward(family), sweep.tasks, (sweep, sweep.of(op.z), sweep.of(op.y), table, below))


@specialised
def _backward(family: str) -> Callable[..., None]:
    slope = functions_of(family).slope

    def norm_act_grad(
        task: int,
        scratch: Floats,
        sweep: Sweep,
        dy: Rows,
        z: Rows,
        dz: Rows,
        table: Rows,
        below: float,
        partials: Floats,
    ) -> None:
        """Compute ``dz``. Given ``partials``, run the first pass instead, which only sums."""
        sums = _cleared_sums(partials, task, sweep.width) if given(partials) else table
        for row in rows_of(sweep, task):
            for at in range(0, sweep.width, LINE):
                prefetch(z.data + row * z.pitch + at + AHEAD)
                prefetch(dy.data + row * dy.pitch + at + AHEAD)
                centred, gain = get(z, row, at) - get(table, MEAN, at), get(table, GAIN, at)
                inner = get(dy, row, at) * slope(centred * gain + get(table, BIAS, at), below)
                if given(partials):
                    _add_sums(sums, at, inner, centred)
                else:
                    value = inner * gain + (centred * get(table, TILT, at) + get(table, SHIFT, at))
                    store_first(dz.data + row * dz.pitch + at, value, sweep.width - at)

    return norm_act_grad


@Kernel
def _parameter_grads(
    task: int,
    scratch: Floats,
    sweep: Sweep,
    totals: Rows,
    table: Rows,
    channels: Channels,
    dbias: Floats,
    dscale: Floats,
) -> None:
    pixels = sweep.rows * sweep.pixels_per_row
    for channel in range(channels.size):
        plain, weighted = _channel_totals(totals, channel, channels.size, sweep.width)
        if given(dbias):
            dbias[channel] += plain
        if given(dscale):
            inverse = 1 / (channels.variance[channel] + EPSILON)
            gain = table.data[GAIN * table.pitch + channel]
            dscale[channel] += weighted * math.sqrt(inverse)
            for at in range(channel, sweep.width, channels.size):
                table.data[TILT * table.pitch + at] = -gain * inverse * weighted / pixels
                table.data[SHIFT * table.pitch + at] = -gain * plain / pixels


def gradient_table(op: ops.NormActGrad, context: Context) -> tuple[Sweep, Rows, list[Step]]:
    """Build the first pass, which adds to the parameters' gradients and completes the table for ``dz``."""
    sweep, (family, below) = Sweep.over(op.dy, op.z, op.dz), family_of(op.activation)
    table, channels, filling = _table(op, sweep, context)
    if not (op.dbias or op.dscale):
        return sweep, table, [filling]
    partials, totals, summing = _sums(sweep, context)
    operands = sweep, sweep.of(op.dy), sweep.of(op.z), sweep.of(op.z), table, below, partials
    finishing = Step(_parameter_grads, 1, (sweep, totals, table, channels, op.dbias, op.dscale))
    return sweep, table, [filling, Step(_backward(family), sweep.tasks, operands), summing, finishing]


@lowers(ops.NormActGrad)
def _lower_norm_act_grad(op: ops.NormActGrad, context: Context) -> list[Step]:
    (sweep, table, steps), (family, below) = gradient_table(op, context), family_of(op.activation)
    operands = sweep, sweep.of(op.dy), sweep.of(op.z), sweep.of(op.dz), table, below, None
    return [*steps, Step(_backward(family), sweep.tasks, operands)]
