"""Merged ops for a CPU, which takes a strip of rows through several layers while that lies in its cache.

The CPU and the reference do them. A GPU's plan has none.
"""

from darknet_py.ops.base import Op, Operands, Window
from darknet_py.ops.convolution import Conv, ConvGradInput, ConvGradWeights
from darknet_py.ops.normalization import BatchStats, Norm, NormAct, NormActGrad
from darknet_py.ops.tensor import Shape, Tensor

POINTWISE = Window(1, 1)
_MOST_WEIGHTS = 32 * 1024  # That stay in the cache beside a strip.
_MOST_WEIGHTS_IN_HALF = 2048  # With more, multiplying in 16 bits gains more than merging does.
_MOST_TAPS, MOST_REACH, _FEW_CHANNELS = 49, 16, 4


def weights_of(op: "Conv | ConvGradInput | ConvGradWeights | StripConvGrads") -> Tensor:
    return vars(op).get("weights") or vars(op)["dweights"]


def is_depthwise(op: "Conv | ConvGradInput | ConvGradWeights | StripConvGrads") -> bool:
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

    @classmethod
    def of(cls, op: Conv | NormAct | NormActGrad) -> "Activate":
        return cls(op.bias, op.norm, op.activation)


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
    """A small layer's whole backward pass. The gradient before its batch norm is never stored.

    The layer that holds ``x`` and its gradient in the cache can start the backward pass of its prologue. With
    ``dx_sums``, the finished ``dx`` is multiplied by the prologue's slope, and ``dx_sums`` gets two rows: the
    sums of that, and of that times ``x`` less the norm's mean. The layer before gets them as ``dy_sums``, and
    so needs neither the slope nor a pass of its own to find them.
    """

    outputs = ("dx", "dweights", "dbias", "dscale", "dx_sums")
    half_fields = ("x", "z", "dy", "dx")

    x: Tensor
    z: Tensor
    dy: Tensor
    weights: Tensor | None  # This and dx are None where no gradient goes further back.
    epilogue: Activate
    dx: Tensor | None
    dweights: Tensor
    dbias: Tensor | None
    dscale: Tensor | None
    window: Window
    groups: int
    prologue: Activate | None
    accumulate: bool
    dy_sums: Tensor | None = None
    dx_sums: Tensor | None = None

    @classmethod
    def of(cls, first: NormActGrad, second: ConvGradWeights, third: ConvGradInput | None) -> "StripConvGrads":
        weights, dx, accumulate = (
            (third.weights, third.dx, third.accumulate) if third else (None, None, False)
        )
        inputs = second.x, first.z, first.dy, weights, Activate.of(first)
        outputs, prologue = (
            (dx, second.dweights, first.dbias, first.dscale),
            getattr(second, "prologue", None),
        )
        return cls(*inputs, *outputs, second.window, second.groups, prologue, accumulate, layer=second.layer)

    def parts(self) -> tuple[NormActGrad, StripConvGradWeights, ConvGradInput | None]:
        """The ops that this one merges, with a new tensor between them, and as if it had no sums."""
        dz, geometry = Tensor.new("between", self.z.shape), (self.window, self.groups)
        third = None
        if self.weights and self.dx:
            third = ConvGradInput(dz, self.weights, self.dx, *geometry, self.accumulate)
        return (
            NormActGrad(self.dy, self.z, dz, **vars(self.epilogue), dbias=self.dbias, dscale=self.dscale),
            StripConvGradWeights(self.x, dz, self.dweights, *geometry, prologue=self.prologue),
            third,
        )
