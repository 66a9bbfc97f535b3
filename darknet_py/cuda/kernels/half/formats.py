"""The 16-bit formats of the two kinds of GPU.

From sm_80 on, kernels use bfloat16, and copies that bypass the registers. On sm_75 they use float16.

A chunk is eight 16-bit values, held as four words. A kernel computes on an array of eight floats.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import int32

from darknet_py.cuda.kernel import THREADS, Kernel, View
from darknet_py.cuda.kernels.half import instructions as ptx
from darknet_py.cuda.kernels.indexing import from_bits
from darknet_py.cuda.toolchain import unroll
from darknet_py.ops.tensor import DType, Tensor
from darknet_py.scalar.common import Real, inlined

RESIDENT = 3  # Blocks to a processor, at least. Fewer would not keep enough loads in flight.
Chunk = tuple[int, int, int, int]
Array = Any  # A local array. Every index of it is known when compiled, so it lives in registers.


@inlined
def load_chunk(x: View, pixel: int, channel: int, wanted: bool) -> Chunk:
    """Load a chunk if it is ``wanted``, and return zeros if it is not."""
    return ptx.load_global_if(ptx.half_address(x.data, pixel * x.pitch + channel), wanted)


@inlined
def store_chunk(y: View, pixel: int, channel: int, chunk: Chunk) -> None:
    ptx.store_global(ptx.half_address(y.data, pixel * y.pitch + channel), *chunk)


@inlined
def _unpack_bfloat16(word: int) -> tuple[Real, Real]:
    return from_bits(word << 16), from_bits(word & 0xFFFF0000)


def _conversions(pack: Callable, unpack: Callable) -> tuple[Callable, Callable]:
    @inlined
    def narrow(v: Array) -> Chunk:
        return pack(v[0], v[1]), pack(v[2], v[3]), pack(v[4], v[5]), pack(v[6], v[7])

    @inlined
    def widen(chunk: Chunk, values: Array) -> None:
        for i in range(4):
            values[2 * i], values[2 * i + 1] = unpack(chunk[i])
            unroll()

    return narrow, widen


@inlined
def _multiply_bfloat16(sums: Array, a: Array, i: int, b: Array, j: int) -> None:
    factors = a[4 * i], a[4 * i + 1], a[4 * i + 2], a[4 * i + 3], b[2 * j], b[2 * j + 1]
    before = sums[i, j, 0], sums[i, j, 1], sums[i, j, 2], sums[i, j, 3]
    sums[i, j, 0], sums[i, j, 1], sums[i, j, 2], sums[i, j, 3] = ptx.multiply_bfloat16(*(factors + before))


@inlined
def _multiply_float16(sums: Array, a: Array, i: int, b: Array, j: int) -> None:
    factors = a[2 * i], a[2 * i + 1], b[j]
    before = sums[i, j, 0], sums[i, j, 1], sums[i, j, 2], sums[i, j, 3]
    sums[i, j, 0], sums[i, j, 1], sums[i, j, 2], sums[i, j, 3] = ptx.multiply_float16(*(factors + before))


@inlined
def _copy_directly(held: Array, i: int, target: int, source: int, inside: bool) -> None:
    ptx.start_copy(target, source, int32(16) if inside else int32(0))


@inlined
def _copy_to_registers(held: Array, i: int, target: int, source: int, inside: bool) -> None:
    held[i, 0], held[i, 1], held[i, 2], held[i, 3] = ptx.load_global_if(source, inside)


@inlined
def _put_down(held: Array, i: int, target: int) -> None:
    ptx.store_shared(target, held[i, 0], held[i, 1], held[i, 2], held[i, 3])


@inlined
def _nothing(*arguments: Any) -> None:
    pass


class Copier(NamedTuple):
    """How chunks get from global to shared memory. Each way needs only some of these steps."""

    stages: int  # Of shared memory, which the steps of a product take in turn.
    start: Callable[..., None]
    commit: Callable[[], None] = _nothing
    put_down: Callable[..., None] = _nothing
    wait_for_all_but: tuple[Callable[[], None], ...] = (_nothing, _nothing)


class Format(NamedTuple):
    """A 16-bit type, with the instructions that its GPUs have."""

    dtype: DType
    name: str
    narrow: Callable[[Array], Chunk]
    widen: Callable[[Chunk, Array], None]
    multiply: Callable[..., None]  # Adds the product of a's rows 16 * i on and b's columns 8 * j on.
    terms: int  # In one such product.
    copier: Copier
    processors: int  # These two are of the GPU that products are shared out for: an H100, or a T4.
    shared_bytes: int  # In one processor.


FORMATS = (
    Format(
        "bfloat16",
        "bf16",
        *_conversions(ptx.pack_bfloat16, _unpack_bfloat16),
        _multiply_bfloat16,
        terms=16,
        copier=Copier(3, _copy_directly, ptx.commit_copies, wait_for_all_but=tuple(ptx.wait_for_all_but)),
        processors=132,
        shared_bytes=228 * 1024,
    ),
    Format(
        "float16",
        "fp16",
        *_conversions(ptx.pack_float16, ptx.unpack_float16),
        _multiply_float16,
        terms=8,
        copier=Copier(2, _copy_to_registers, put_down=_put_down),
        processors=40,
        shared_bytes=64 * 1024,
    ),
)


def format_of(tensor: Tensor) -> Format:
    return next(each for each in FORMATS if each.dtype == tensor.buffer.dtype)


def for_each_format(make: Callable[[Format], Callable[..., None]]) -> Callable[[Tensor], Kernel]:
    """Turns a maker of kernels into a function that gives the one for a tensor's type."""
    kernels = {
        each.dtype: Kernel(make(each), THREADS, f"{make.__name__}_{each.name}", RESIDENT, each.dtype)
        for each in FORMATS
    }
    return lambda tensor: kernels[tensor.buffer.dtype]
