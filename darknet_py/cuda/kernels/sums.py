"""Sums down columns, in a fixed order and with no atomics.

Each thread adds up one part of one column: rows ``part``, ``part + parts`` and so on. Neighbouring threads
then read neighbouring addresses however few the columns are. A later kernel adds the parts. How many there
are depends on the shape alone, so every GPU adds in the same order.
"""

from collections.abc import Generator
from typing import NamedTuple

from numba import int32

from darknet_py.cuda.kernel import AnyIn, AnyOut, Floats, FloatsOut, Kernel, Launch
from darknet_py.cuda.kernels.indexing import read, split, store, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch
from darknet_py.cuda.toolchain import present
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.scalar.common import ZERO, Memory, Real, inlined

FULL_GPU = 2**18  # Threads that keep the largest GPU's memory busy.
_FEWEST_ROWS = 8  # For one thread.
_MOST_PARTS = 128  # For the kernel that finishes a sum.


class Steps(NamedTuple):
    """The strides of a table to be summed.

    The term in ``row`` of column (group, channel) is at ``group * group + row * row + channel``.
    """

    group: int
    row: int


def count_parts(rows: int, columns: int) -> int:
    return max(1, min(FULL_GPU // columns, rows // _FEWEST_ROWS))


def take_parts(scratch: Scratch, parts: int, columns: int) -> Tensor:
    return scratch.take(Shape(parts, 1, 1, columns))


@inlined
def total(partial: Memory, parts: int, columns: int, column: int) -> Real:
    result = ZERO
    for part in range(parts):
        result += partial[int32(part * columns + column)]
    return result


@Kernel
def sum_products(
    count: int,
    a: AnyIn,
    a_steps: Steps,
    b: AnyIn,
    b_steps: Steps,
    partial: FloatsOut,
    parts: int,
    rows: int,
    columns: int,
    channels: int,
) -> None:
    if thread() < count:
        row, column = split(thread(), columns)
        group, channel = split(column, channels)
        result = ZERO
        while row < rows:
            term = read(a, int32(group * a_steps.group + row * a_steps.row + channel))
            if present(b.data):
                term *= read(b, int32(group * b_steps.group + row * b_steps.row + channel))
            result += term
            row = int32(row + parts)
        partial[thread()] = result


@Kernel
def add_parts(
    count: int, partial: Floats, parts: int, y: AnyOut, channels: int, scale: float, accumulate: bool
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        store(y, pixel, channel, scale * total(partial, parts, count, thread()), accumulate)


def condensed(partial: Tensor, scratch: Scratch) -> Generator[Launch, None, Tensor]:
    """Add parts together until few are left, and return those."""
    while (rows := partial.shape.batch) > _MOST_PARTS:
        parts, columns = -(-rows // _MOST_PARTS), partial.shape.channels
        fewer, steps = take_parts(scratch, parts, columns), Steps(0, columns)
        yield sum_products.over(
            parts * columns, partial, steps, None, steps, fewer, parts, rows, columns, columns
        )
        partial = fewer
    return partial


def epilogue(partial: Tensor, y: Tensor, scratch: Scratch, accumulate: bool, scale: float = 1.0) -> Launches:
    partial = yield from condensed(partial, scratch)
    yield add_parts.over(y.shape.size, partial, partial.shape.batch, y, y.shape.channels, scale, accumulate)


def sum_down(
    a: Tensor, b: Tensor | None, y: Tensor, scratch: Scratch, accumulate: bool, scale: float = 1.0
) -> Launches:
    """Sum ``a``, or ``a * b``, down to ``y``, which is shaped as in ``ops.SumProducts``."""
    columns = y.shape.size
    rows = a.shape.size // columns

    def steps(x: Tensor) -> Steps:
        across_channels = y.shape.channels != x.shape.channels
        return Steps(x.pitch, 1) if across_channels else Steps(rows * x.pitch, x.pitch)

    parts = count_parts(rows, columns)
    partial = take_parts(scratch, parts, columns)
    sizes = parts, rows, columns, y.shape.channels
    yield sum_products.over(parts * columns, a, steps(a), b, steps(b or a), partial, *sizes)
    yield from epilogue(partial, y, scratch, accumulate, scale)
