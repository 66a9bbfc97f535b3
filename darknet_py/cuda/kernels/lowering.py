"""Turns an op into launches. This touches no device, so a network of any size can be checked anywhere."""

from collections.abc import Iterator
from functools import singledispatch

from darknet_py.cuda.kernel import Launch
from darknet_py.ops import Op
from darknet_py.ops.tensor import Buffer, DType, Shape, Tensor

Launches = Iterator[Launch]

# Two names for the same memory, which the back end makes as large as the launches need.
_FLOATS, _WORDS = SCRATCH = Buffer("scratch", 2**62), Buffer("scratch", 2**62, "uint32")
_ALIGNMENT = 64


class Scratch:
    """Memory that lasts for one op, and starts unwritten."""

    def __init__(self) -> None:
        self._used = 0

    def take(self, shape: Shape, dtype: DType = "float32") -> Tensor:
        tensor = Tensor(_FLOATS if dtype == "float32" else _WORDS, self._used, shape, shape.channels)
        self._used += shape.size + -shape.size % _ALIGNMENT
        return tensor


@singledispatch
def lower(op: Op, scratch: Scratch) -> Launches:
    raise NotImplementedError(f"{type(op).__name__} has no CUDA kernel")


@singledispatch
def lower_chunked(op: Op, scratch: Scratch) -> Launches:
    """Faster launches for an op whose 16-bit tensors are in chunks, or none if it has no such form."""
    return iter(())


def launches_of(op: Op) -> list[Launch]:
    launches = list(lower_chunked(op, Scratch())) or lower(op, Scratch())
    return [launch for launch in launches if all(launch.grid)]
