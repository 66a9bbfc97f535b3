"""Max pooling and resampling, as in the portable kernels but with a thread for each chunk."""

from collections.abc import Callable

from numba import cuda, float32, int32

from darknet_py import ops
from darknet_py.cuda.kernel import HalfIn, HalfOut
from darknet_py.cuda.kernels.half.formats import Format, for_each_format, load_chunk, store_chunk
from darknet_py.cuda.kernels.half.moves import own_chunk
from darknet_py.cuda.kernels.indexing import (
    Slide,
    input_at,
    input_pixel,
    output_pixel,
    outputs_over,
    pixel_at,
    place_of,
    slides,
    split,
    tap_on,
    taps_inside,
    thread,
)
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower_chunked
from darknet_py.cuda.toolchain import present, unroll
from darknet_py.ops.half import CHUNK, in_chunks
from darknet_py.ops.tensor import Shape
from darknet_py.scalar.common import ONE, ZERO, F, where


@for_each_format
def max_pool(form: Format) -> Callable[..., None]:
    narrow, widen = form.narrow, form.widen

    def kernel(
        count: int, x: HalfIn, y: HalfOut, winners: HalfOut, channels: int, down: Slide, across: Slide
    ) -> None:
        if thread() < count:
            pixel, channel = own_chunk(channels)
            image, i, j = place_of(pixel, down.outputs, across.outputs)
            values, best = cuda.local.array(CHUNK, float32), cuda.local.array((2, CHUNK), float32)
            for k in range(CHUNK):
                best[0, k], best[1, k] = ZERO, -ONE
                unroll()
            first = True
            for u in range(*taps_inside(down, i)):
                for v in range(*taps_inside(across, j)):
                    source = input_pixel(down, across, image, input_at(down, i, u), input_at(across, j, v))
                    widen(load_chunk(x, source, channel, True), values)
                    tap = F(int32(u * across.taps + v))
                    for k in range(CHUNK):
                        wins = first | (values[k] > best[0, k])
                        best[0, k], best[1, k] = (
                            where(wins, values[k], best[0, k]),
                            where(wins, tap, best[1, k]),
                        )
                        unroll()
                    first = False
            store_chunk(y, pixel, channel, narrow(best[0]))
            if present(winners.data):
                store_chunk(winners, pixel, channel, narrow(best[1]))

    return kernel


@lower_chunked.register
def _max_pool(op: ops.MaxPool, scratch: Scratch) -> Launches:
    if all(in_chunks(tensor) for _, tensor in op.tensors()):
        x, y = op.x.shape, op.y.shape
        yield max_pool(op.y).over(
            y.size // CHUNK, op.x, op.y, op.winners, y.channels, *slides(op.window, x, y)
        )


@for_each_format
def max_pool_grad(form: Format) -> Callable[..., None]:
    narrow, widen = form.narrow, form.widen

    def kernel(
        count: int,
        dy: HalfIn,
        winners: HalfIn,
        dx: HalfOut,
        channels: int,
        down: Slide,
        across: Slide,
        accumulate: bool,
    ) -> None:
        if thread() < count:
            pixel, channel = own_chunk(channels)
            image, row, column = place_of(pixel, down.inputs, across.inputs)
            sums, deltas = cuda.local.array(CHUNK, float32), cuda.local.array(CHUNK, float32)
            taps = cuda.local.array(CHUNK, float32)
            widen(load_chunk(dx, pixel, channel, accumulate), sums)
            for i in range(*outputs_over(down, row)):
                for j in range(*outputs_over(across, column)):
                    u, v = tap_on(down, i, row), tap_on(across, j, column)
                    source, used = output_pixel(down, across, image, i, j), (u >= 0) & (v >= 0)
                    chunks = load_chunk(dy, source, channel, used), load_chunk(winners, source, channel, used)
                    widen(chunks[0], deltas)
                    widen(chunks[1], taps)
                    for k in range(CHUNK):
                        sums[k] += where(taps[k] == F(int32(u * across.taps + v)), deltas[k], ZERO)
                        unroll()
            store_chunk(dx, pixel, channel, narrow(sums))

    return kernel


@lower_chunked.register
def _max_pool_grad(op: ops.MaxPoolGrad, scratch: Scratch) -> Launches:
    if all(in_chunks(tensor) for _, tensor in op.tensors()):
        x, tensors = op.dx.shape, (op.dy, op.winners, op.dx)
        geometry = slides(op.window, x, op.dy.shape)
        yield max_pool_grad(op.dx).over(x.size // CHUNK, *tensors, x.channels, *geometry, op.accumulate)


@for_each_format
def resample(form: Format) -> Callable[..., None]:
    narrow, widen = form.narrow, form.widen

    def kernel(
        count: int,
        x: HalfIn,
        y: HalfOut,
        source: Shape,
        shape: Shape,
        up: int,
        down: int,
        scale: float,
        accumulate: bool,
    ) -> None:
        """Sum each block of ``down`` by ``down`` pixels, and repeat it ``up`` by ``up`` times."""
        if thread() < count:
            pixel, channel = own_chunk(shape.channels)
            image, row, column = place_of(pixel, shape.height, shape.width)
            top, left = int32(split(row, up)[0] * down), int32(split(column, up)[0] * down)
            sums, values = cuda.local.array(CHUNK, float32), cuda.local.array(CHUNK, float32)
            widen(load_chunk(y, pixel, channel, accumulate), sums)
            for u in range(down):
                for v in range(down):
                    widen(load_chunk(x, pixel_at(source, image, top + u, left + v), channel, True), values)
                    for k in range(CHUNK):
                        sums[k] += scale * values[k]
                        unroll()
            store_chunk(y, pixel, channel, narrow(sums))

    return kernel


@lower_chunked.register
def _resample(op: ops.Upsample | ops.Downsample, scratch: Scratch) -> Launches:
    if in_chunks(op.x) and in_chunks(op.y):
        x, y, strides = (
            op.x.shape,
            op.y.shape,
            (op.stride, 1) if isinstance(op, ops.Upsample) else (1, op.stride),
        )
        yield resample(op.y).over(y.size // CHUNK, op.x, op.y, x, y, *strides, op.scale, op.accumulate)
