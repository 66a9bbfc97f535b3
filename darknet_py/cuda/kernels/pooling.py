"""Pools and resampling. Each input's thread gathers its gradient, so nothing is added atomically."""

from numba import int32

from darknet_py import ops
from darknet_py.cuda.kernel import AnyIn, AnyOut, Kernel
from darknet_py.cuda.kernels.indexing import (
    Slide,
    input_at,
    input_pixel,
    load,
    output_pixel,
    outputs_over,
    pixel_at,
    place_of,
    slides,
    split,
    store,
    tap_on,
    taps_inside,
    thread,
)
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.sums import sum_down
from darknet_py.cuda.toolchain import present
from darknet_py.ops.tensor import Shape
from darknet_py.scalar.common import ZERO, F, inlined


@inlined
def _count_inside(slide: Slide, output: int) -> int:
    first, end = taps_inside(slide, output)
    return end - first


@Kernel
def pool(
    count: int, x: AnyIn, y: AnyOut, winners: AnyOut, channels: int, down: Slide, across: Slide, average: bool
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        image, i, j = place_of(pixel, down.outputs, across.outputs)
        result, winner = ZERO, int32(-1)
        for u in range(*taps_inside(down, i)):
            for v in range(*taps_inside(across, j)):
                source = input_pixel(down, across, image, input_at(down, i, u), input_at(across, j, v))
                value = load(x, source, channel)
                if average:
                    result += value
                elif winner < 0 or value > result:
                    result, winner = value, int32(u * across.taps + v)
        if average:
            result /= F(_count_inside(down, i) * _count_inside(across, j))
        store(y, pixel, channel, result, False)
        if present(winners.data):
            store(winners, pixel, channel, F(winner), False)


@lower.register
def _max_pool(op: ops.MaxPool, scratch: Scratch) -> Launches:
    x, y = op.x.shape, op.y.shape
    yield pool.over(y.size, op.x, op.y, op.winners, y.channels, *slides(op.window, x, y), False)


@lower.register
def _avg_pool(op: ops.AvgPool, scratch: Scratch) -> Launches:
    x, y = op.x.shape, op.y.shape
    whole_image = op.window._replace(stride_y=1, stride_x=1) == ops.Window(x.height, x.width)
    if whole_image and y.height == y.width == 1:  # A thread for each output would leave the GPU idle.
        yield from sum_down(op.x, None, op.y, scratch, accumulate=False, scale=1 / (x.height * x.width))
    else:
        yield pool.over(y.size, op.x, op.y, None, y.channels, *slides(op.window, x, y), True)


@Kernel
def pool_grad(
    count: int,
    dy: AnyIn,
    winners: AnyIn,
    dx: AnyOut,
    channels: int,
    down: Slide,
    across: Slide,
    accumulate: bool,
) -> None:
    """Gather the gradient of a max pool if there are ``winners``, and of an average pool otherwise."""
    if thread() < count:
        pixel, channel = split(thread(), channels)
        image, row, column = place_of(pixel, down.inputs, across.inputs)
        result = ZERO
        for i in range(*outputs_over(down, row)):
            for j in range(*outputs_over(across, column)):
                u, v = tap_on(down, i, row), tap_on(across, j, column)
                if u < 0 or v < 0:
                    continue
                source = output_pixel(down, across, image, i, j)
                if not present(winners.data):
                    result += load(dy, source, channel) / F(_count_inside(down, i) * _count_inside(across, j))
                elif load(winners, source, channel) == F(int32(u * across.taps + v)):
                    result += load(dy, source, channel)
        store(dx, pixel, channel, result, accumulate)


@lower.register
def _pool_grad(op: ops.MaxPoolGrad | ops.AvgPoolGrad, scratch: Scratch) -> Launches:
    x, y, winners = op.dx.shape, op.dy.shape, op.winners if isinstance(op, ops.MaxPoolGrad) else None
    yield pool_grad.over(x.size, op.dy, winners, op.dx, x.channels, *slides(op.window, x, y), op.accumulate)


@Kernel
def upsample(
    count: int, x: AnyIn, y: AnyOut, source: Shape, shape: Shape, stride: int, scale: float, accumulate: bool
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), shape.channels)
        image, row, column = place_of(pixel, shape.height, shape.width)
        value = load(x, pixel_at(source, image, split(row, stride)[0], split(column, stride)[0]), channel)
        store(y, pixel, channel, scale * value, accumulate)


@Kernel
def downsample(
    count: int, x: AnyIn, y: AnyOut, source: Shape, shape: Shape, stride: int, scale: float, accumulate: bool
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), shape.channels)
        image, row, column = place_of(pixel, shape.height, shape.width)
        result = ZERO
        for u in range(stride):
            for v in range(stride):
                result += load(x, pixel_at(source, image, row * stride + u, column * stride + v), channel)
        store(y, pixel, channel, scale * result, accumulate)


@lower.register
def _resample(op: ops.Upsample | ops.Downsample, scratch: Scratch) -> Launches:
    kernel = upsample if isinstance(op, ops.Upsample) else downsample
    yield kernel.over(op.y.shape.size, op.x, op.y, op.x.shape, op.y.shape, op.stride, op.scale, op.accumulate)
