"""What all ops share: how the plan finds the tensors that they read and write."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import ClassVar, NamedTuple, Self, dataclass_transform

from darknet_py.ops.tensor import Tensor, vector


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class Operands:
    """Each subclass is a frozen dataclass, whose fields hold tensors directly or in another such class."""

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        dataclass(cls, frozen=True, kw_only=kw_only)

    def tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Each tensor, with the name of the top-level field that holds it."""
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                yield name, value
            elif isinstance(value, Operands):
                yield from ((name, tensor) for _, tensor in value.tensors())

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> Self:
        changed: dict = {}
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                changed[name] = change(value)
            elif isinstance(value, Operands):
                changed[name] = value.map_tensors(change)
        return replace(self, **changed)


class Op(Operands):
    """One operation on tensors, as plain data."""

    outputs: ClassVar[tuple[str, ...]]  # The fields that it writes; ``accumulate`` concerns the first.
    half_fields: ClassVar[tuple[str, ...]] = ()  # Those that its kernels can take in 16 bits.

    layer: int = field(default=-1, kw_only=True)  # Which layer asked for it, for profiles and messages.

    def takes_half(self, name: str) -> bool:
        """Whether this field may have 16 bits."""
        return name in self.half_fields

    def writes(self) -> list[Tensor]:
        return [tensor for name, tensor in self.tensors() if name in self.outputs]

    def reads(self) -> list[Tensor]:
        """The op's inputs, not counting an output that it adds to."""
        return [tensor for name, tensor in self.tensors() if name not in self.outputs]


class Unary(Op):
    """An op that makes ``y`` from ``x``, either of which may have 16 bits."""

    outputs = ("y",)
    half_fields = ("x", "y")
    x: Tensor
    y: Tensor


class Window(NamedTuple):
    """A sliding window.

    Tap (u, v) of output (i, j) is input row ``i * stride_y - top + u * dilation``, and likewise across.
    """

    height: int
    width: int
    stride_y: int = 1
    stride_x: int = 1
    top: int = 0
    left: int = 0
    dilation: int = 1


class Counter(IntEnum):
    """The whole numbers in the clock."""

    SEED = 0
    ITERATION = 1  # Iterations completed before this one.
    FIRST_IMAGE = 2  # The place in the whole batch of this mini-batch's first image.
    SEEN = 3  # Images so far, this mini-batch included; stops at 2**32 - 1.


class Value(IntEnum):
    """The real numbers in the clock."""

    RATE = 0
    RAMP = 1  # DropBlock's strength, from 0 to 1.
    ADAM_FIRST = 2  # 1 / (1 - B1**t)
    ADAM_SECOND = 3  # 1 / (1 - B2**t)


class Clock(Operands):
    """What changes from one run to the next. It lives on the device, so a program never has to change."""

    counters: Tensor  # uint32, indexed by ``Counter``
    values: Tensor  # float32, indexed by ``Value``

    @classmethod
    def new(cls) -> Clock:
        counters = Tensor.new("counters", vector(len(Counter)), "uint32")
        return cls(counters, Tensor.new("values", vector(len(Value))))
