"""What every layer is, and what it is given to write its ops with."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

from darknet_py.formats.options import OptionError, Options, Refusals, trained
from darknet_py.layers.net_options import NetOptions
from darknet_py.ops import Clock, Op
from darknet_py.ops.tensor import Shape, Tensor

ParameterName = Literal["bias", "scale", "mean", "variance", "weights", "shares"]


class Parameter(NamedTuple):
    name: ParameterName
    shape: Shape
    file_axes: tuple[int, ...] = (0, 1, 2, 3)  # The order of the axes in a .weights file.

    @property
    def rolling(self) -> bool:
        return self.name in ("mean", "variance")


class Part(NamedTuple):
    """Some channels of one of a layer's inputs."""

    input: int
    first: int
    channels: int


@dataclass
class LayerContext:
    """What a layer writes its ops with: its tensors and parameters in one plan."""

    index: int
    net: NetOptions
    inputs: list[Tensor]
    y: Tensor
    parameters: Mapping[str, Tensor]
    grad: Callable[[Tensor], Tensor]  # Ops add to a gradient; the plan lets the first one overwrite it.
    clock: Clock
    truth: Tensor | None = None  # Given when the heads are to work out their loss.
    training: bool = False  # Dropout is on.
    batch_statistics: bool = False  # Batch norm uses the batch's own, and rolls them if there is a truth.
    has_readers: bool = True
    temporaries: dict[str, Tensor] = field(default_factory=dict)

    @property
    def x(self) -> Tensor:
        return self.inputs[0]

    def temporary(self, name: str, shape: Shape) -> Tensor:
        """Return the same tensor for the same name, so that backward finds what forward left."""
        if name not in self.temporaries:
            self.temporaries[name] = Tensor.new(f"{self.index}.{name}", shape, temporary=True)
        return self.temporaries[name]


class Layer(Options):
    """The base of every layer, with the keys that every section takes."""

    section: ClassVar[str]  # As Darknet spells it.
    source_key: ClassVar[str | None] = None  # The key that names other layers.

    stopbackward: int = trained(0, minimum=0)
    onlyforward: bool = trained(False)
    dont_update: int = trained(0, minimum=0)
    burnin_update: int = trained(0, minimum=0)
    train_only_bn: bool = trained(False)
    learning_rate: float = trained(1.0, minimum=0)
    clip: float = trained(0.0, minimum=0)
    dontload: bool = False
    dontloadscales: bool = False

    refused: ClassVar[Refusals] = (
        ("numload", 0, "it belongs to pjreddie's Darknet"),
        ("dontsave", 0, "it belongs to pjreddie's Darknet"),
    )

    def sources(self) -> tuple[int, ...]:
        """The layers that it reads, as the cfg gives them: a negative number counts back from this one."""
        return (-1,)

    def output_shape(self, inputs: list[Shape]) -> Shape:
        """Return the output's shape, or raise ``OptionError`` if the options do not fit these inputs."""
        return inputs[0]

    def settled(self, inputs: list[Shape], cfg: Path) -> Self:
        """Return the layer with the options that depend on the cfg's own size or folder fixed for good."""
        return self

    def parameters(self, inputs: list[Shape]) -> list[Parameter]:
        """List the layer's arrays in the order of a .weights file."""
        return []

    def parts(self, inputs: list[Shape], training: bool) -> list[Part]:
        """List the parts of inputs that the output consists of, if any. The plan tries not to copy them."""
        return []

    def forward(self, ctx: LayerContext) -> list[Op]:
        raise NotImplementedError

    def backward(self, ctx: LayerContext) -> list[Op]:
        raise NotImplementedError

    def flops(self, inputs: list[Shape]) -> int:
        """Count the operations for one image, as Darknet does for its BFLOPS."""
        return 0

    def detail(self) -> str:
        return ""

    def warnings(self) -> Iterator[OptionError]:
        return iter(())

    def check_runnable(self) -> None:
        """Raise ``OptionError`` for a fault that leaves the shapes known, so that ``summary`` still works."""


class SizeError(OptionError):
    """A fault that another input size may not have."""


def describe(shape: Shape) -> str:
    return f"{shape.width}x{shape.height}x{shape.channels}"
