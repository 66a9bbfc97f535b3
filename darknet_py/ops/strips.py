"""Merged ops for a CPU, which takes a strip of rows through several layers while that lies in its cache.

The CPU and the reference do them. A GPU's plan has none.
"""

from darknet_py.ops.base import Op, Operands, Window
from darknet_py.ops.convolution import Conv, ConvGradInput, ConvGradWeights
from darknet_py.ops.normalization import BatchStats, Norm, NormActGrad
from darknet_py.ops.tensor import Shape, Tensor

POINTWISE = Window(1, 1)
_MOST_WEIGHTS = 32 * 1024  # That stay in the cache beside a strip.
_MOST_WEIGHTS_IN_HALF = 2048  # With more, multiplying in 16 bits gains more than merging does.
_MOST_TAPS, MOST_REACH, _FEW_CHANNELS = 49, 16, 4


def weights_of(op: Conv | ConvGradInput | ConvGradWeights) -> Tensor:
    return op.dweights if isinstance(op, ConvGradWeights) else op.weights


def is_depthwise(op: Conv | ConvGradInput | ConvGradWeights) -> bool:
    return op.groups > 1 and weights_of(op).shape[2:] == (1, op.groups)


def suits_strips(op: Conv | ConvGradInput | ConvGradWeights, half: bool = False) -> bool:
    """Whether this is a depthwise, first or small pointwise layer. The image's size never matters."""
    window, (height, width, channels, _) = op.window, weights_of(op).shape
    modest = height * width <= _MOST_TAPS and max(window[2:]) <= MOST_REACH
    if op.groups > 1 or weights_of(op).shape.size > _MOST_WEIGHTS:
        return modest and is_depthwise(op)
    if window[:6] == POINTWISE[:6]:
        return not half or weights_of(op).shape.size <= _MOST_WEIGHTS_IN_HALF
    return modest and channels <= _FEW_CHANNELS and window.dilation == 1 and not isinstance(op, ConvGradInput)


class Activate(Operands):
    """``activation(norm(z) + bias)``, as ``NormAct`` does it."""

    bias: Tensor | None
    norm: Norm | None
    activation: str


class Stage(Operands):
    """A convolution inside a ``Bottleneck``."""

    weights: Tensor
    epilogue: Activate


class Bottleneck(Op):
    """A depthwise convolution between two pointwise ones, of which one may be absent, plus a residual."""

    outputs = ("y",)
    half_fields = ("x", "y", "residual")

    x: Tensor
    y: Tensor
    expand: Stage | None
    depthwise: Stage
    project: Stage | None
    window: Window
    residual: Tensor | None = None

    def convolutions(self) -> list[Conv]:
        """The ops that this one merges, with new tensors between them."""
        channels, steps = self.depthwise.weights.shape.channels, list[Conv]()
        for layer in self.expand, self.depthwise, self.project:
            if layer:
                x, inner = steps[-1].y if steps else self.x, layer is self.depthwise
                last = layer is (self.project or self.depthwise)
                shape = Shape(*(self.y if inner else x).shape[:3], channels)
                y, residual = (self.y, self.residual) if last else (Tensor.new("between", shape), None)
                window, groups = (self.window, channels) if inner else (POINTWISE, 1)
                steps.append(
                    Conv(x, layer.weights, y, window, groups, **vars(layer.epilogue), residual=residual)
                )
        return steps


class StripConv(Conv, kw_only=True):
    """A convolution that suits strips, merged with the passes of batch norm before and after it."""

    outputs = ("y", "statistics")  # type: ignore[assignment]

    prologue: Activate | None = None  # What it convolves is this of x.
    statistics: BatchStats | None = None  # Of y, as it is stored.


class StripConvGradWeights(ConvGradWeights, kw_only=True):
    """The gradient of the weights of a ``StripConv`` that has a prologue."""

    prologue: Activate | None


class StripConvGrads(Op):
    """A small layer's whole backward pass. The gradient before its batch norm is never stored."""

    outputs = ("dx", "dweights", "dbias", "dscale")
    half_fields = ("x", "z", "dy", "dx")

    x: Tensor
    z: Tensor
    dy: Tensor
    weights: Tensor
    epilogue: Activate
    dx: Tensor
    dweights: Tensor
    dbias: Tensor | None
    dscale: Tensor | None
    window: Window
    groups: int
    prologue: Activate | None
    accumulate: bool

    @classmethod
    def of(cls, first: NormActGrad, second: ConvGradWeights, third: ConvGradInput) -> "StripConvGrads":
        inputs = (
            second.x,
            first.z,
            first.dy,
            third.weights,
            Activate(first.bias, first.norm, first.activation),
        )
        outputs = third.dx, second.dweights, first.dbias, first.dscale
        prologue = getattr(second, "prologue", None)
        return cls(
            *inputs, *outputs, third.window, third.groups, prologue, third.accumulate, layer=third.layer
        )

    def parts(self) -> tuple[NormActGrad, StripConvGradWeights, ConvGradInput]:
        """The ops that this one merges, with a new tensor between them."""
        dz, geometry = Tensor.new("between", self.z.shape), (self.window, self.groups)
        return (
            NormActGrad(self.dy, self.z, dz, **vars(self.epilogue), dbias=self.dbias, dscale=self.dscale),
            StripConvGradWeights(self.x, dz, self.dweights, *geometry, prologue=self.prologue),
            ConvGradInput(dz, self.weights, self.dx, *geometry, self.accumulate),
        )
