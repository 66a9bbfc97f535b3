"""Convolutions whose filters each read one channel. They would leave a tile almost empty."""

from numba import int32

from darknet_py import ops
from darknet_py.cuda.kernel import AnyIn, AnyOut, FloatsOut, In, Kernel, Launch
from darknet_py.cuda.kernels.indexing import (
    Slide,
    input_at,
    input_pixel,
    load,
    output_pixel,
    outputs_over,
    place_of,
    slides,
    split,
    store,
    tap_on,
    taps_inside,
    thread,
)
from darknet_py.cuda.kernels.lowering import Launches, Scratch
from darknet_py.cuda.kernels.normalization import Epilogue, epilogue_of, finished
from darknet_py.cuda.kernels.sums import count_parts, epilogue, take_parts
from darknet_py.scalar.common import ZERO


@Kernel
def depthwise(
    count: int,
    x: AnyIn,
    weights: In,
    y: AnyOut,
    filters: int,
    filters_per_channel: int,
    down: Slide,
    across: Slide,
    epilogue: Epilogue,
    residual: AnyIn,
) -> None:
    if thread() < count:
        pixel, f = split(thread(), filters)
        image, i, j = place_of(pixel, down.outputs, across.outputs)
        channel, result = split(f, filters_per_channel)[0], ZERO
        for u in range(*taps_inside(down, i)):
            for v in range(*taps_inside(across, j)):
                source = input_pixel(down, across, image, input_at(down, i, u), input_at(across, j, v))
                result += load(x, source, channel) * load(weights, int32(u * across.taps + v), f)
        store(y, pixel, f, finished(result, epilogue, residual, pixel, f), False)


def forward(op: ops.Conv) -> Launch:
    x, y = op.x.shape, op.y.shape
    sizes = y.channels, y.channels // x.channels, *slides(op.window, x, y)
    return depthwise.over(y.size, op.x, op.weights, op.y, *sizes, epilogue_of(op), op.residual)


@Kernel
def depthwise_grad_input(
    count: int,
    dy: AnyIn,
    weights: In,
    dx: AnyOut,
    channels: int,
    filters_per_channel: int,
    down: Slide,
    across: Slide,
    accumulate: bool,
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        image, row, column = place_of(pixel, down.inputs, across.inputs)
        result = ZERO
        for f in range(int32(channel * filters_per_channel), int32((channel + 1) * filters_per_channel)):
            for i in range(*outputs_over(down, row)):
                for j in range(*outputs_over(across, column)):
                    u, v = tap_on(down, i, row), tap_on(across, j, column)
                    if u >= 0 and v >= 0:
                        weight = load(weights, int32(u * across.taps + v), f)
                        result += load(dy, output_pixel(down, across, image, i, j), f) * weight
        store(dx, pixel, channel, result, accumulate)


def grad_input(op: ops.ConvGradInput) -> Launch:
    x, y = op.dx.shape, op.dy.shape
    sizes = x.channels, y.channels // x.channels, *slides(op.window, x, y)
    return depthwise_grad_input.over(x.size, op.dy, op.weights, op.dx, *sizes, op.accumulate)


@Kernel
def depthwise_grad_weights(
    count: int,
    x: AnyIn,
    dy: AnyIn,
    partial: FloatsOut,
    parts: int,
    pixels: int,
    filters: int,
    filters_per_channel: int,
    down: Slide,
    across: Slide,
) -> None:
    if thread() < count:
        rest, f = split(thread(), filters)
        pixel, u, v = place_of(rest, down.taps, across.taps)
        channel, result = split(f, filters_per_channel)[0], ZERO
        while pixel < pixels:
            image, i, j = place_of(pixel, down.outputs, across.outputs)
            row, column = input_at(down, i, u), input_at(across, j, v)
            if 0 <= row < down.inputs and 0 <= column < across.inputs:
                result += load(x, input_pixel(down, across, image, row, column), channel) * load(dy, pixel, f)
            pixel = int32(pixel + parts)
        partial[thread()] = result


def grad_weights(op: ops.ConvGradWeights, scratch: Scratch) -> Launches:
    x, y, weights = op.x.shape, op.dy.shape, op.dweights.shape.size
    parts = count_parts(y.pixels, weights)
    partial = take_parts(scratch, parts, weights)
    sizes = parts, y.pixels, y.channels, y.channels // x.channels, *slides(op.window, x, y)
    yield depthwise_grad_weights.over(parts * weights, op.x, op.dy, partial, *sizes)
    yield from epilogue(partial, op.dweights, scratch, accumulate=True)
