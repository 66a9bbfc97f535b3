"""Tables of where each tap of each output pixel lies. A tap outside the image gets a row of zeros.

One such table serves any stride, dilation and padding, and the gradients too, with no im2col copy.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from darknet_py.cpu.pointers import FLOATS, I32, I64, Floats, View, emitter
from darknet_py.cpu.steps import parts
from darknet_py.ops import Window
from darknet_py.ops.tensor import Shape
from darknet_py.scalar.common import inlined

_AT_ONCE = 4
SPARE = 8  # Entries past the end of a table's row that may be written.


class Walk(NamedTuple):
    """The taps along one axis: tap u of step i is at ``origin + i * stride + u * spacing``."""

    steps: int
    taps: int = 1
    origin: int = 0
    stride: int = 1
    spacing: int = 1


class Walks(NamedTuple):
    down: Walk
    across: Walk

    @classmethod
    def of(cls, window: Window, y: Shape) -> "Walks":
        down = Walk(y.height, window.height, -window.top, window.stride_y, window.dilation)
        return cls(down, Walk(y.width, window.width, -window.left, window.stride_x, window.dilation))


class Phase(NamedTuple):
    """The inputs of a strided convolution that share a remainder.

    Inputs a stride apart are reached by the same taps, so their gradient is a convolution of stride 1.
    """

    reads: Walk
    writes: Walk
    taps: range


def phases(length: int, size: int, stride: int, border: int, dilation: int) -> Iterator[Phase]:
    apart = stride // math.gcd(stride, dilation)
    for first in range(min(stride, length)):
        tap = next((tap for tap in range(size) if (first + border - tap * dilation) % stride == 0), size)
        taps, steps = range(tap, size, apart), parts(length - first, stride)
        reads = Walk(
            steps, len(taps), (first + border - tap * dilation) // stride, 1, -apart * dilation // stride
        )
        yield Phase(reads, Walk(steps, 1, first, stride), taps)


@intrinsic
def _list_run(
    typer: Any, table: Any, count: Any, line: Any, pitch: Any, first: Any, stride: Any, width: Any, zeros: Any
) -> tuple:
    """Set ``table[i]`` to the pixel in column ``first + i * stride``, or to ``zeros`` if that is outside."""
    words, number = ir.VectorType(I64, _AT_ONCE), types.int64

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> None:
        table, count, line, pitch, first, stride, width, zeros = values

        def each(value: ir.Value) -> ir.Value:
            one = builder.insert_element(words(ir.Undefined), value, I32(0))
            return builder.shuffle_vector(one, one, ir.VectorType(I32, _AT_ONCE)(None))

        def series(start: ir.Value, step: ir.Value) -> tuple[ir.Value, ir.Value]:
            terms = words(ir.Undefined)
            for index in range(_AT_ONCE):
                terms = builder.insert_element(
                    terms, builder.add(start, builder.mul(step, I64(index))), I32(index)
                )
            return cgutils.alloca_once_value(builder, terms), each(builder.mul(step, I64(_AT_ONCE)))

        start = builder.ptrtoint(builder.gep(line, [builder.mul(first, pitch)]), I64)
        columns = series(first, stride)
        addresses = series(start, builder.mul(builder.mul(stride, pitch), I64(4)))
        with cgutils.for_range_slice(builder, I64(0), count, I64(_AT_ONCE)) as (index, _):
            inside = builder.icmp_unsigned("<", builder.load(columns[0]), each(width))
            chosen = builder.select(inside, builder.load(addresses[0]), each(builder.ptrtoint(zeros, I64)))
            builder.store(chosen, builder.bitcast(builder.gep(table, [index]), words.as_pointer()), align=8)
            for terms, step in columns, addresses:
                builder.store(builder.add(builder.load(terms), step), terms)

    return emitter(types.void, (table, number, FLOATS, number, number, number, number, FLOATS), emit)


@inlined
def list_taps(
    table: Floats, pitch: int, view: View, walks: Walks, zeros: Floats, first: int, count: int
) -> None:
    """Fill ``table[tap * pitch + pixel]`` with addresses, for ``count`` pixels from ``first`` on."""
    down, across = walks
    line, j = divmod(first, across.steps)
    image, i = divmod(line, down.steps)
    listed = 0
    while listed < count:
        run, entry = min(across.steps - j, count - listed), table + listed
        for u in range(down.taps):
            row = down.origin + i * down.stride + u * down.spacing
            start = view.data + (image * view.height + row) * view.width * view.pitch
            width = view.width if 0 <= row < view.height else 0
            for v in range(across.taps):
                column = across.origin + j * across.stride + v * across.spacing
                _list_run(entry, run, start, view.pitch, column, across.stride, width, zeros)
                entry = entry + pitch
        listed, j = listed + run, 0
        image, i = (image + 1, 0) if i + 1 == down.steps else (image, i + 1)
