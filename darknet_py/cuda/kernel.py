"""A kernel and its launches, as data. Its annotations are its one signature, on the GPU and the emulator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from math import prod
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
from numba import types

from darknet_py.errors import DeviceError
from darknet_py.ops.tensor import HALVES, DType, Tensor

THREADS = 256
INDEX_LIMIT = 2**31 - 2**20  # Indices are int32, and a thread may step a little past the end before it stops.
GRID_LIMITS = (2**31 - 1, 65535, 65535)
KERNELS: dict[str, Kernel] = {}


FLOATS: tuple[DType, ...] = ("float32", *HALVES)


class Role(NamedTuple):
    """What a kernel may do with a tensor argument."""

    element: str  # What the kernel's pointer points to.
    writable: bool = False
    dtypes: tuple[DType, ...] = ()  # Those that a tensor may have, if not the same.


class View(NamedTuple):
    """A tensor, as a kernel sees it."""

    data: Any
    pitch: int


class AnyView(NamedTuple):
    """A tensor whose type is a run-time argument, so that one kernel serves every precision."""

    data: Any
    pitch: int
    kind: int  # Its type's place in ``FLOATS``.


# A launch is given a Tensor, or None, for each of these. The kernel gets a view or a bare pointer.
In = Annotated[View, Role("float32")]
Out = Annotated[View, Role("float32", writable=True)]
AnyIn = Annotated[AnyView, Role("float32", dtypes=FLOATS)]
AnyOut = Annotated[AnyView, Role("float32", writable=True, dtypes=FLOATS)]
HalfIn = Annotated[View, Role("uint16", dtypes=HALVES)]
HalfOut = Annotated[View, Role("uint16", writable=True, dtypes=HALVES)]
Floats = Annotated[Any, Role("float32")]
FloatsOut = Annotated[Any, Role("float32", writable=True)]
Words = Annotated[Any, Role("uint32")]
WordsOut = Annotated[Any, Role("uint32", writable=True)]
Bytes = Annotated[Any, Role("uint8")]
BytesOut = Annotated[Any, Role("uint8", writable=True)]
_SCALARS = {int: types.int32, bool: types.int32, np.uint32: types.uint32, float: types.float32}


class Operand(NamedTuple):
    """A tensor that a launch is given."""

    tensor: Tensor
    writable: bool


@dataclass(frozen=True)
class Launch:
    """A kernel with its grid and its arguments."""

    kernel: Kernel
    grid: tuple[int, int, int]
    arguments: tuple[Operand | int | float, ...]  # One for each parameter of the PTX. A null pointer is 0.


class Kernel:
    """A CUDA kernel's function, with the signature that its annotations give."""

    def __init__(
        self,
        function: Callable[..., None],
        threads: int = THREADS,
        name: str = "",
        resident: int = 0,
        half: DType | None = None,
    ) -> None:
        """``resident`` blocks must fit on one multiprocessor, which limits a thread's registers."""
        self.function, self.threads, self.name = function, threads, name or function.__name__
        self.half = half  # If it is only for the GPUs that work in this 16-bit type.
        function.__qualname__ = function.__name__ = self.name
        bounds = (threads, resident) if resident else threads
        self.options = {"fastmath": False, "debug": False, "opt": True, "launch_bounds": bounds}
        hints = get_type_hints(function, include_extras=True)
        self._parameters = [hint for parameter, hint in hints.items() if parameter != "return"]
        assert self.name not in KERNELS
        KERNELS[self.name] = self

    def __reduce__(self) -> tuple:
        return _named, (self.name,)

    @cached_property
    def signature(self) -> tuple:
        return tuple(map(_numba_type, self._parameters))

    def on(self, grid: tuple[int, int, int], *arguments: Any) -> Launch:
        if prod(grid) * self.threads > INDEX_LIMIT or any(np.greater(grid, GRID_LIMITS)):
            raise _too_large()
        return Launch(self, grid, tuple(_flatten(self._parameters, arguments)))

    def over(self, count: int, *arguments: Any) -> Launch:
        """A launch with a thread for each of ``count`` items. ``count`` is the kernel's first argument."""
        return self.on((-(-count // self.threads), 1, 1), count, *arguments)

    def nest(self, flat: Iterable[int | float]) -> tuple:
        """Group flat arguments into the tuples of the kernel's signature."""
        values = iter(flat)

        def take(kind: Any) -> Any:
            return tuple(map(take, kind)) if isinstance(kind, types.BaseTuple) else next(values)

        return tuple(map(take, self.signature))


def _named(name: str) -> Kernel:
    import_module("darknet_py.cuda.kernels")
    return KERNELS[name]


def _too_large() -> DeviceError:
    return DeviceError(
        "A layer has more values than the GPU kernels can index (about 2.1 billion). "
        "Use more subdivisions, fewer images at once or a smaller input size."
    )


@cache
def _members(hint: Any) -> list[Any]:
    return list(get_args(hint) or get_type_hints(hint, include_extras=True).values())


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        kind, role = get_args(hint)
        pointer = types.CPointer(getattr(types, role.element))
        numbers = [types.int32] * (len(kind._fields) - 1) if kind in (View, AnyView) else []
        return types.NamedTuple((pointer, *numbers), kind) if numbers else pointer
    if hint in _SCALARS:
        return _SCALARS[hint]
    named = None if get_origin(hint) is tuple else hint
    return types.BaseTuple.from_types([_numba_type(member) for member in _members(hint)], named)


def _flatten(hints: list[Any], values: Iterable[Any]) -> Iterator[Operand | int | float]:
    for hint, value in zip(hints, values, strict=True):
        if hint is float:
            yield float(value)
        elif hint in _SCALARS:
            if hint is int and abs(value) > INDEX_LIMIT:
                raise _too_large()
            yield int(value)
        elif get_origin(hint) is Annotated:
            kind, role = get_args(hint)
            assert value is None or value.buffer.dtype in (role.dtypes or (role.element,))
            if value and value.span > INDEX_LIMIT:
                raise _too_large()
            yield Operand(value, role.writable) if value else 0
            if kind in (View, AnyView):
                yield value.pitch if value else 0
            if kind is AnyView:
                yield FLOATS.index(value.buffer.dtype) if value else 0
        else:
            yield from _flatten(_members(hint), value)
