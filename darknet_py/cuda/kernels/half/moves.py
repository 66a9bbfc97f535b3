"""Copies and sums, with a thread for each chunk, and the padding that a product's operands may need."""

from collections.abc import Callable

from numba import cuda, float32, int32

from darknet_py import ops
from darknet_py.cuda.kernel import AnyIn, Bytes, HalfIn, HalfOut, Launch
from darknet_py.cuda.kernels.half.formats import Format, for_each_format, load_chunk, store_chunk
from darknet_py.cuda.kernels.indexing import load, split, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower, lower_chunked
from darknet_py.cuda.toolchain import present, unroll
from darknet_py.ops.half import CHUNK, Pad, in_chunks
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import ZERO, F, inlined


@inlined
def own_chunk(channels: int) -> tuple[int, int]:
    """This thread's pixel and first channel."""
    pixel, chunk = split(thread(), channels // CHUNK)
    return pixel, int32(chunk * CHUNK)


@for_each_format
def add(form: Format) -> Callable[..., None]:
    narrow, widen = form.narrow, form.widen

    def kernel(count: int, a: HalfIn, scale: float, b: HalfIn, y: HalfOut, channels: int) -> None:
        """Compute ``y = scale * a + b``, where ``b`` may be absent or may be ``y``."""
        if thread() < count:
            pixel, channel = own_chunk(channels)
            values, others = cuda.local.array(CHUNK, float32), cuda.local.array(CHUNK, float32)
            chunks = load_chunk(a, pixel, channel, True), load_chunk(b, pixel, channel, present(b.data))
            widen(chunks[0], values)
            widen(chunks[1], others)
            for i in range(CHUNK):
                values[i] = scale * values[i] + others[i]
                unroll()
            store_chunk(y, pixel, channel, narrow(values))

    return kernel


def _add_launch(a: Tensor, scale: float, b: Tensor | None, y: Tensor) -> Launch:
    return add(y).over(y.shape.size // CHUNK, a, scale, b, y, y.shape.channels)


@lower_chunked.register
def _copy(op: ops.Copy, scratch: Scratch) -> Launches:
    if type(op) is ops.Copy and in_chunks(op.x) and in_chunks(op.y):
        yield _add_launch(op.x, op.scale, op.y if op.accumulate else None, op.y)


@lower_chunked.register
def _add(op: ops.Add, scratch: Scratch) -> Launches:
    if all(map(in_chunks, (op.a, op.b, op.y))):
        yield _add_launch(op.a, 1.0, op.b, op.y)


@for_each_format
def pad(form: Format) -> Callable[..., None]:
    narrow = form.narrow

    def kernel(count: int, x: AnyIn, image: Bytes, known: int, y: HalfOut, channels: int) -> None:
        """Fill the first ``known`` channels from ``x`` or from the image, and the rest with zeros."""
        if thread() < count:
            pixel, first = own_chunk(channels)
            values = cuda.local.array(CHUNK, float32)
            for i in range(CHUNK):
                channel = int32(first + i)
                if present(image):
                    values[i] = (
                        F(image[int32(pixel * known + channel)]) * F(1 / 255) if channel < known else ZERO
                    )
                else:
                    values[i] = load(x, pixel, channel) if channel < known else ZERO
                unroll()
            store_chunk(y, pixel, first, narrow(values))

    return kernel


@lower.register
def _pad(op: Pad, scratch: Scratch) -> Launches:
    sources = (None, op.x) if op.x.buffer.dtype == "uint8" else (op.x, None)
    yield pad(op.y).over(op.y.shape.size // CHUNK, *sources, op.x.shape.channels, op.y, op.y.shape.channels)
