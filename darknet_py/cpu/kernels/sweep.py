"""How kernels that treat each value on its own go over their tensors."""

from typing import Any, NamedTuple

from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.pointers import Floats
from darknet_py.cpu.simd import full, load, store_first
from darknet_py.cpu.steps import SMALL_TASK, Step, parts
from darknet_py.cpu.target import LINE
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import Real, inlined

_WIDE_ROW = 256
_MOST_TASKS = 128


class Rows(NamedTuple):
    """A tensor seen as rows of values."""

    data: Floats
    pitch: int


class Sweep(NamedTuple):
    """How a kernel's tensors are cut into rows and tasks.

    Several narrow pixels make one row where the tensors allow it, so that no lanes are wasted.
    """

    rows: int
    width: int
    rows_per_task: int
    pixels_per_row: int

    @classmethod
    def over(cls, *tensors: Tensor, merge: bool = True) -> "Sweep":
        pixels, channels, merged = tensors[0].shape.pixels, tensors[0].shape.channels, 1
        if merge and all(tensor.contiguous for tensor in tensors):
            counts = (count for count in range(1, max(_WIDE_ROW // channels, 1) + 1) if pixels % count == 0)
            merged = max(counts, key=lambda count: (count * channels % LINE == 0, count))
        rows, width = pixels // merged, merged * channels
        return cls(rows, width, max(parts(SMALL_TASK, width), parts(rows, _MOST_TASKS)), merged)

    @property
    def tasks(self) -> int:
        return parts(self.rows, self.rows_per_task)

    def of(self, tensor: Tensor) -> Rows:
        return Rows(tensor, tensor.pitch * self.pixels_per_row)


@inlined
def rows_of(sweep: Sweep, task: int) -> Any:
    return range(task * sweep.rows_per_task, min((task + 1) * sweep.rows_per_task, sweep.rows))


@inlined
def get(rows: Rows, row: int, column: int) -> Real:
    return load(rows.data + row * rows.pitch + column, LINE)


@inlined
def put(target: Floats, value: Real, count: int, accumulate: int) -> None:
    store_first(target, value + load(target, LINE) if accumulate else value, count)


@Kernel
def _sum_partials(
    task: int, scratch: Floats, partials: Rows, count: int, y: Floats, size: int, accumulate: int
) -> None:
    for at in range(task * SMALL_TASK, min((task + 1) * SMALL_TASK, size), LINE):
        total = full(LINE, 0)
        for row in range(count):
            total += get(partials, row, at)
        put(y + at, total, size - at, accumulate)


def sum_partials(partials: Tensor, count: int, y: Tensor, accumulate: bool = False) -> Step:
    """Sums ``count`` arrays as large as ``y``, in an order that does not depend on the threads."""
    size = y.shape.size
    return Step(_sum_partials, parts(size, SMALL_TASK), (Rows(partials, size), count, y, size, accumulate))
