"""The small table from which batch norm, a bias and an activation are applied, forward and backward.

It has a column for each channel, and repeats them where pixels are merged:
``before = (z - MEAN) * GAIN + BIAS`` and ``dz = dy * slope(before) * GAIN + (z - MEAN) * TILT + SHIFT``.
"""

import math
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.kernels.sweep import Rows
from darknet_py.cpu.pointers import Floats, given
from darknet_py.ops.normalization import EPSILON
from darknet_py.ops.tensor import Tensor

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


@Kernel
def parameter_grads(
    task: int,
    scratch: Floats,
    pixels: int,
    sums: Floats,
    table: Rows,
    channels: Channels,
    dbias: Floats,
    dscale: Floats,
) -> None:
    for channel in range(channels.size):
        plain, weighted = sums[channel], sums[channels.size + channel]
        if given(dbias):
            dbias[channel] += plain
        if given(dscale):
            inverse = 1 / (channels.variance[channel] + EPSILON)
            gain = table.data[GAIN * table.pitch + channel]
            dscale[channel] += weighted * math.sqrt(inverse)
            for at in range(channel, table.pitch, channels.size):
                table.data[TILT * table.pitch + at] = -gain * inverse * weighted / pixels
                table.data[SHIFT * table.pitch + at] = -gain * plain / pixels
