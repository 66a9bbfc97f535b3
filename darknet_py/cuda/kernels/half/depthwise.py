"""Depthwise convolutions and their gradients, with a thread for each chunk of channels.

They read the float32 weights, which are few enough to stay in the cache.
"""

from collections.abc import Callable

from numba import cuda, float32, int32

from darknet_py import ops
from darknet_py.cuda.kernel import THREADS, FloatsOut, HalfIn, HalfOut, In, Kernel, Out, View
from darknet_py.cuda.kernels.half import instructions as ptx
from darknet_py.cuda.kernels.half.activations import KINDS, activate, epilogue_of, fold
from darknet_py.cuda.kernels.half.epilogue import Output
from darknet_py.cuda.kernels.half.formats import Array, Format, for_each_format, load_chunk, store_chunk
from darknet_py.cuda.kernels.half.moves import own_chunk
from darknet_py.cuda.kernels.half.normalization import (
    CHUNKS,
    Strips,
    own_pixels,
    statistics_launch,
    write_sums,
)
from darknet_py.cuda.kernels.half.totals import ADDERS, SUMS, add_parts, clear, exchange_bytes, take_totals
from darknet_py.cuda.kernels.indexing import (
    Slide,
    from_bits,
    input_at,
    input_pixel,
    output_pixel,
    outputs_over,
    place_of,
    slides,
    split,
    tap_on,
    taps_inside,
    thread,
)
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower_chunked
from darknet_py.cuda.toolchain import present, shared_memory, unroll
from darknet_py.ops.half import CHUNK, MeasuredConv, depthwise_in_chunks
from darknet_py.scalar.common import inlined


@inlined
def _add_tap(sums: Array, values: Array, weights: View, tap: int, channel: int) -> None:
    """Add ``values`` times one tap's weights, which are read four at a time."""
    for half in range(2):
        at = int32(tap * weights.pitch + channel + 4 * half)
        a, b, c, d = ptx.load_global_if(ptx.float_address(weights.data, at), True)
        sums[4 * half] += values[4 * half] * from_bits(a)
        sums[4 * half + 1] += values[4 * half + 1] * from_bits(b)
        sums[4 * half + 2] += values[4 * half + 2] * from_bits(c)
        sums[4 * half + 3] += values[4 * half + 3] * from_bits(d)
        unroll()


@for_each_format
def depthwise(form: Format) -> Callable[..., None]:
    narrow, widen, exchange = form.narrow, form.widen, shared_memory(exchange_bytes(THREADS, CHUNKS))

    def kernel(strips: Strips, x: HalfIn, weights: In, down: Slide, across: Slide, out: Output) -> None:
        channel, pixel, end, step = own_pixels(strips)
        lines, moments = cuda.local.array((2, CHUNK), float32), cuda.local.array(SUMS, float32)
        sums, values = cuda.local.array(CHUNK, float32), cuda.local.array(CHUNK, float32)
        fold(out.epilogue, channel, pixel < end, lines)
        clear(moments)
        while pixel < end:
            image, i, j = place_of(pixel, down.outputs, across.outputs)
            clear(sums)
            for u in range(*taps_inside(down, i)):
                for v in range(*taps_inside(across, j)):
                    source = input_pixel(down, across, image, input_at(down, i, u), input_at(across, j, v))
                    widen(load_chunk(x, source, channel, True), values)
                    _add_tap(sums, values, weights, int32(u * across.taps + v), channel)
            activate(sums, out.epilogue, lines)
            widen(load_chunk(out.residual, pixel, channel, present(out.residual.data)), values)
            for k in range(CHUNK):
                sums[k] += values[k]
                unroll()
            chunk = narrow(sums)
            store_chunk(out.y, pixel, channel, chunk)
            widen(chunk, values)
            for k in range(CHUNK):
                moments[k] += values[k]
                moments[CHUNK + k] += values[k] * values[k]
                unroll()
            pixel = int32(pixel + step)
        if present(out.moments.data):
            write_sums(strips, moments, exchange(), out.moments)

    return kernel


@lower_chunked.register
def _conv(op: ops.Conv, scratch: Scratch) -> Launches:
    if not (depthwise_in_chunks(op) and op.activation in KINDS):
        return
    statistics = op.statistics if isinstance(op, MeasuredConv) else None
    # With no sums to gather, a small map is spread over as many threads as it can use.
    strips = Strips.of(op.y) if statistics else Strips.of(op.y, fewest_turns=1)
    moments = take_totals(scratch, strips.parts, strips.channels) if statistics else None
    output = Output(op.y, epilogue_of(op), op.residual, moments)  # type: ignore[arg-type]
    geometry = slides(op.window, op.x.shape, op.y.shape)
    yield depthwise(op.y).on(strips.grid, strips, op.x, op.weights, *geometry, output)
    if statistics and moments:
        yield statistics_launch(statistics, moments)


@for_each_format
def depthwise_grad_input(form: Format) -> Callable[..., None]:
    narrow, widen = form.narrow, form.widen

    def kernel(
        count: int,
        dy: HalfIn,
        weights: In,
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
            widen(load_chunk(dx, pixel, channel, accumulate), sums)
            for i in range(*outputs_over(down, row)):
                for j in range(*outputs_over(across, column)):
                    u, v = tap_on(down, i, row), tap_on(across, j, column)
                    if u >= 0 and v >= 0:
                        widen(load_chunk(dy, output_pixel(down, across, image, i, j), channel, True), deltas)
                        _add_tap(sums, deltas, weights, int32(u * across.taps + v), channel)
            store_chunk(dx, pixel, channel, narrow(sums))

    return kernel


@lower_chunked.register
def _conv_grad_input(op: ops.ConvGradInput, scratch: Scratch) -> Launches:
    if depthwise_in_chunks(op):
        x, tensors = op.dx.shape, (op.dy, op.weights, op.dx)
        geometry = slides(op.window, x, op.dy.shape)
        yield depthwise_grad_input(op.dx).over(
            x.size // CHUNK, *tensors, x.channels, *geometry, op.accumulate
        )


@for_each_format
def depthwise_grad_weights(form: Format) -> Callable[..., None]:
    widen, exchange = form.widen, shared_memory(exchange_bytes(THREADS, CHUNKS))

    def kernel(
        strips: Strips, x: HalfIn, dy: HalfIn, partial: Out, channels: int, down: Slide, across: Slide
    ) -> None:
        """Sum the gradients of two taps. The strips go through the channels once for each such pair."""
        column, pixel, end, step = own_pixels(strips)
        pair, channel = split(column, channels)
        sums, taps = cuda.local.array(SUMS, float32), cuda.local.array((2, 2), int32)
        deltas, values = cuda.local.array(CHUNK, float32), cuda.local.array(CHUNK, float32)
        taps[0, 0], taps[0, 1] = split(2 * pair, across.taps)
        taps[1, 0], taps[1, 1] = split(2 * pair + 1, across.taps)
        clear(sums)
        while pixel < end:
            image, i, j = place_of(pixel, down.outputs, across.outputs)
            widen(load_chunk(dy, pixel, channel, True), deltas)
            for which in range(2):
                u, v = input_at(down, i, taps[which, 0]), input_at(across, j, taps[which, 1])
                inside = (u >= 0) & (u < down.inputs) & (v >= 0) & (v < across.inputs)
                widen(load_chunk(x, input_pixel(down, across, image, u, v), channel, inside), values)
                for k in range(CHUNK):
                    sums[which * CHUNK + k] += values[k] * deltas[k]
                    unroll()
                unroll()
            pixel = int32(pixel + step)
        write_sums(strips, sums, exchange(), partial)

    return kernel


def _finish_taps(partial: In, parts: int, dweights: FloatsOut, channels: int, size: int) -> None:
    """Add each pair's totals to the weights' gradient. An odd number of taps leaves the last total unused."""
    column, first, second = add_parts(partial, parts)
    if column >= 0:
        at = int32(column + split(column, channels)[0] * channels)
        dweights[at] += first
        if at + channels < size:
            dweights[at + channels] += second


finish_taps = Kernel(_finish_taps, ADDERS, "finish_taps")


@lower_chunked.register
def _conv_grad_weights(op: ops.ConvGradWeights, scratch: Scratch) -> Launches:
    if depthwise_in_chunks(op):
        shape, geometry = op.dweights.shape, slides(op.window, op.x.shape, op.dy.shape)
        strips = Strips.of(op.dy, rounds=-(-shape.pixels // 2))
        partial = take_totals(scratch, strips.parts, strips.channels)
        yield depthwise_grad_weights(op.dy).on(
            strips.grid, strips, op.x, op.dy, partial, shape.channels, *geometry
        )
        grid = strips.channels // CHUNK, 1, 1
        yield finish_taps.on(grid, partial, strips.parts, op.dweights, shape.channels, shape.size)
