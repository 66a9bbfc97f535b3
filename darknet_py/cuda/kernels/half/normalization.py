"""Batch norm and its gradient. Each loop asks for the next pixel before it works on this one."""

from collections.abc import Callable
from typing import NamedTuple

from numba import cuda, float32, int32

from darknet_py import ops
from darknet_py.cuda.kernel import THREADS, Floats, FloatsOut, HalfIn, HalfOut, In, Kernel, Launch, Out, View
from darknet_py.cuda.kernels.half.activations import (
    KINDS,
    Epilogue,
    activate,
    apply_slopes,
    epilogue_of,
    fold,
    inverse_deviation,
)
from darknet_py.cuda.kernels.half.formats import (
    Array,
    Format,
    for_each_format,
    format_of,
    load_chunk,
    store_chunk,
)
from darknet_py.cuda.kernels.half.totals import (
    ADDERS,
    SUMS,
    add_parts,
    clear,
    exchange_bytes,
    take_totals,
    write_part,
)
from darknet_py.cuda.kernels.indexing import split
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower_chunked
from darknet_py.cuda.kernels.normalization import Statistics, only_sums, record, statistics_of
from darknet_py.cuda.toolchain import present, shared_memory, unroll
from darknet_py.ops.half import CHUNK, NormActAdd, in_chunks
from darknet_py.ops.tensor import Tensor, vector
from darknet_py.scalar.common import F, inlined

CHUNKS = 4  # Across a strip.
_LINES = THREADS // CHUNKS
_FEWEST_TURNS = 4  # For one thread.
_BLOCKS_EACH = 12  # For one processor: a whole number of rounds, whether 2, 3, 4 or 6 fit at once.


class Strips(NamedTuple):
    """How the kernels that go through a tensor pixel by pixel share it out.

    A block takes a strip of 32 channels, and some of its pixels. Each thread keeps to one chunk of channels,
    so it works out what it needs for those only once.
    """

    pixels: int
    channels: int
    across: int
    parts: int  # The blocks of one strip.

    @classmethod
    def of(cls, x: Tensor, fewest_turns: int = _FEWEST_TURNS, rounds: int = 1) -> "Strips":
        """Share out ``x``, as if its channels were there ``rounds`` times over."""
        pixels, channels = x.shape.pixels, rounds * x.shape.channels
        across, blocks = -(-channels // (CHUNKS * CHUNK)), _BLOCKS_EACH * format_of(x).processors
        return cls(pixels, channels, across, max(1, min(blocks // across, pixels // (_LINES * fewest_turns))))

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.across * self.parts, 1, 1


@inlined
def own_pixels(strips: Strips) -> tuple[int, int, int, int]:
    """A thread's channel, first pixel, end and step. It has no pixels if its chunk is past the last."""
    part, strip = split(cuda.blockIdx.x, strips.across)
    me = int32(cuda.threadIdx.x & (THREADS - 1))
    channel = int32((strip * CHUNKS + me % CHUNKS) * CHUNK)
    end = strips.pixels if channel < strips.channels else int32(0)
    return channel, int32(part * _LINES + me // CHUNKS), end, int32(strips.parts * _LINES)


@inlined
def write_sums(strips: Strips, sums: Array, shared: int, partial: View) -> None:
    """Add up the threads' ``sums``, and write them as this block's part."""
    part, strip = split(cuda.blockIdx.x, strips.across)
    me = int32(cuda.threadIdx.x & (THREADS - 1))
    write_part(sums, shared, me, THREADS, CHUNKS, partial, part, strip * CHUNKS)


def _finish_moments(moments: In, parts: int, pixels: int, out: Statistics) -> None:
    channel, first, second = add_parts(moments, parts)
    if channel >= 0:
        mean = first / F(pixels)
        record(out, channel, mean, second / F(pixels) - mean * mean, pixels)


finish_moments = Kernel(_finish_moments, ADDERS, "finish_moments")


def statistics_launch(op: ops.BatchStats, moments: Tensor) -> Launch:
    grid = op.z.shape.channels // CHUNK, 1, 1
    return finish_moments.on(grid, moments, moments.shape.batch, op.z.shape.pixels, statistics_of(op))


@for_each_format
def norm_act(form: Format) -> Callable[..., None]:
    narrow, widen = form.narrow, form.widen

    def kernel(strips: Strips, z: HalfIn, y: HalfOut, epilogue: Epilogue, residual: HalfIn) -> None:
        channel, pixel, end, step = own_pixels(strips)
        lines, values = cuda.local.array((2, CHUNK), float32), cuda.local.array(CHUNK, float32)
        added, chunk = cuda.local.array(CHUNK, float32), load_chunk(z, pixel, channel, pixel < end)
        fold(epilogue, channel, pixel < end, lines)
        while pixel < end:
            widen(chunk, values)
            following = int32(pixel + step)
            chunk = load_chunk(z, following, channel, following < end)
            held = load_chunk(residual, pixel, channel, present(residual.data))
            activate(values, epilogue, lines)
            if present(residual.data):
                widen(held, added)
                for i in range(CHUNK):
                    values[i] += added[i]
                    unroll()
            store_chunk(y, pixel, channel, narrow(values))
            pixel = following

    return kernel


@lower_chunked.register
def _norm_act(op: ops.NormAct, scratch: Scratch) -> Launches:
    residual = op.residual if isinstance(op, NormActAdd) else None
    if all(map(in_chunks, (op.z, op.y, residual or op.y))) and op.activation in KINDS:
        strips = Strips.of(op.z)
        yield norm_act(op.z).on(strips.grid, strips, op.z, op.y, epilogue_of(op), residual)


@for_each_format
def sum_deltas(form: Format) -> Callable[..., None]:
    narrow, widen, exchange = form.narrow, form.widen, shared_memory(exchange_bytes(THREADS, CHUNKS))

    def kernel(strips: Strips, dy: HalfIn, z: HalfIn, dz: HalfOut, epilogue: Epilogue, partial: Out) -> None:
        """Sum the gradient before the activation, and that gradient times z. Store it in any ``dz``."""
        channel, pixel, end, step = own_pixels(strips)
        lines, sums = cuda.local.array((2, CHUNK), float32), cuda.local.array(SUMS, float32)
        deltas, values = cuda.local.array(CHUNK, float32), cuda.local.array(CHUNK, float32)
        chunks = load_chunk(dy, pixel, channel, pixel < end), load_chunk(z, pixel, channel, pixel < end)
        fold(epilogue, channel, pixel < end, lines)
        clear(sums)
        while pixel < end:
            widen(chunks[0], deltas)
            widen(chunks[1], values)
            after = int32(pixel + step)
            chunks = load_chunk(dy, after, channel, after < end), load_chunk(z, after, channel, after < end)
            apply_slopes(deltas, values, epilogue, lines)
            for i in range(CHUNK):
                sums[i] += deltas[i]
                sums[CHUNK + i] += deltas[i] * values[i]
                unroll()
            if present(dz.data):
                store_chunk(dz, pixel, channel, narrow(deltas))
            pixel = after
        write_sums(strips, sums, exchange(), partial)

    return kernel


def _finish_deltas(
    partial: In,
    parts: int,
    pixels: int,
    epilogue: Epilogue,
    dbias: FloatsOut,
    dscale: FloatsOut,
    pull: FloatsOut,
) -> None:
    """Add to the parameters' gradients, and fill ``pull``.

    The batch's statistics add ``pull[2 * channel] * z + pull[2 * channel + 1]`` to the gradient of z.
    """
    channel, plain, weighted = add_parts(partial, parts)
    if channel >= 0 and present(dbias):
        dbias[channel] += plain
    if channel >= 0 and present(dscale):
        mean, inverse = epilogue.mean[channel], inverse_deviation(epilogue, channel)
        weighted = (weighted - mean * plain) * inverse
        dscale[channel] += weighted
        factor = -epilogue.scale[channel] * inverse / F(pixels)
        slope = factor * inverse * weighted
        pull[2 * channel], pull[2 * channel + 1] = slope, factor * plain - slope * mean


finish_deltas = Kernel(_finish_deltas, ADDERS, "finish_deltas")


@for_each_format
def norm_act_grad(form: Format) -> Callable[..., None]:
    narrow, widen = form.narrow, form.widen

    def kernel(strips: Strips, dy: HalfIn, z: HalfIn, dz: HalfOut, epilogue: Epilogue, pull: Floats) -> None:
        channel, pixel, end, step = own_pixels(strips)
        lines, pulls = cuda.local.array((2, CHUNK), float32), cuda.local.array(SUMS, float32)
        deltas, values = cuda.local.array(CHUNK, float32), cuda.local.array(CHUNK, float32)
        chunks = load_chunk(dy, pixel, channel, pixel < end), load_chunk(z, pixel, channel, pixel < end)
        fold(epilogue, channel, pixel < end, lines)
        clear(pulls)
        if pixel < end and present(pull):
            for i in range(2 * CHUNK):
                pulls[i] = pull[2 * channel + i]
                unroll()
        while pixel < end:
            widen(chunks[0], deltas)
            widen(chunks[1], values)
            after = int32(pixel + step)
            chunks = load_chunk(dy, after, channel, after < end), load_chunk(z, after, channel, after < end)
            apply_slopes(deltas, values, epilogue, lines)
            for i in range(CHUNK):
                values[i] = lines[0, i] * deltas[i] + (pulls[2 * i] * values[i] + pulls[2 * i + 1])
                unroll()
            store_chunk(dz, pixel, channel, narrow(values))
            pixel = after

    return kernel


@lower_chunked.register
def _norm_act_grad(op: ops.NormActGrad, scratch: Scratch) -> Launches:
    if not (all(map(in_chunks, (op.dy, op.z, op.dz))) and op.activation in KINDS):
        return
    strips, epilogue = Strips.of(op.z), epilogue_of(op)
    pull = scratch.take(vector(2 * strips.channels)) if op.norm else None
    if op.bias or op.norm:
        partial = take_totals(scratch, strips.parts, strips.channels)
        dz = None if op.norm or only_sums(op) else op.dz  # Only batch norm makes it wait for the sums.
        yield sum_deltas(op.z).on(strips.grid, strips, op.dy, op.z, dz, epilogue, partial)
        grid, outputs = (strips.channels // CHUNK, 1, 1), (op.dbias, op.dscale, pull)
        yield finish_deltas.on(grid, partial, strips.parts, strips.pixels, epilogue, *outputs)
    if op.norm or not op.bias:
        yield norm_act_grad(op.z).on(strips.grid, strips, op.dy, op.z, op.dz, epilogue, pull)
