"""Converts between NHWC and Darknet's planar NCHW. A planar tensor is contiguous, and shaped alike."""

from darknet_py import ops
from darknet_py.ops.tensor import Tensor


def to_planar(x: Tensor, planar: Tensor) -> ops.Permute:
    sizes, steps, planar_steps = _layout(x)
    return ops.Permute(x, planar, sizes, steps, planar_steps)


def from_planar(planar: Tensor, y: Tensor, accumulate: bool = False) -> ops.Permute:
    sizes, steps, planar_steps = _layout(y)
    return ops.Permute(planar, y, sizes, planar_steps, steps, accumulate)


def _layout(x: Tensor) -> tuple[tuple[int, ...], ...]:
    batch, height, width, channels = x.shape
    plane = height * width
    steps = (plane * x.pitch, width * x.pitch, 1, x.pitch)
    return (batch, height, channels, width), steps, (channels * plane, width, plane, 1)
