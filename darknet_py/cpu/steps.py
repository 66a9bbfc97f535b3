"""What an op is lowered to: steps, each a kernel with its arguments, split into tasks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.target import LINE
from darknet_py.ops import Op
from darknet_py.ops.tensor import Buffer, Shape, Tensor, vector

SMALL_TASK = 8192  # Values. Less than this is not worth handing to another thread.


class Step(NamedTuple):
    """One kernel with its arguments, and the number of tasks that threads share."""

    kernel: Kernel
    tasks: int
    arguments: tuple[Any, ...]
    scratch: int = 0  # Floats that each thread needs.
    derives: bool = False  # It depends on parameters alone, and writes what ``Context.derived`` gave.
    stages: tuple["Step", ...] = ()  # Steps that its kernel calls. It gets their table as its first argument.

    def typed(self) -> "Step":
        stages = tuple(stage.typed() for stage in self.stages)
        return self._replace(kernel=self.kernel.for_arguments(self.arguments), stages=stages)


@dataclass
class Context:
    """What lowering may ask for. The workspace is shared by all ops, so it holds nothing between them."""

    threads: int
    constant_weights: bool
    half: bool = False
    workspace: Buffer = field(default_factory=lambda: Buffer("workspace", 0))
    zeros: Buffer = field(default_factory=lambda: Buffer("zeros", 0))
    sizes: dict[Buffer, int] = field(default_factory=dict)  # Of those two, so far.
    used: int = 0

    def temporary(self, size: int) -> Tensor:
        start, self.used = self.used, self.used + round_up(size, LINE)
        return self._part(self.workspace, start, size)

    def derived(self, size: int) -> Tensor:
        """Reserve room for values made from the weights.

        It lasts between runs if the weights are constant.
        """
        return Tensor.new("derived", vector(size)) if self.constant_weights else self.temporary(size)

    def zero_row(self, size: int) -> Tensor:
        return self._part(self.zeros, 0, size)

    def _part(self, buffer: Buffer, start: int, size: int) -> Tensor:
        self.sizes[buffer] = max(self.sizes.get(buffer, 0), start + size)
        return Tensor(buffer, start, Shape(1, 1, 1, size), size)


Lowering = TypeVar("Lowering", bound=Callable[[Any, Context], Iterable[Step]])
LOWERINGS: dict[type[Op], Callable[[Any, Context], Iterable[Step]]] = {}


def lowers(*kinds: type[Op]) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(kinds, function))
        return function

    return register


def parts(total: int, size: int) -> int:
    """How many parts of ``size`` it takes to hold ``total``."""
    return -(-total // size)


def round_up(total: int, size: int) -> int:
    return parts(total, size) * size


def even_size(total: int, most: int) -> int:
    """The size of the fewest parts, of at most ``most``, that share ``total`` evenly."""
    return parts(total, parts(total, max(most, 1)))
