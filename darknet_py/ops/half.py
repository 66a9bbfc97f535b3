"""The ops that only a GPU's plan in half precision has. The GPU and the reference do them.

In such a plan the ordinary ops get 16-bit tensors too. They compute in float32, and round what they store.
"""

from enum import IntEnum
from typing import NamedTuple

from darknet_py.ops.base import Op
from darknet_py.ops.convolution import Conv, ConvGradInput, ConvGradWeights, Product
from darknet_py.ops.elementwise import Clamp, Copy
from darknet_py.ops.normalization import BatchStats, NormAct
from darknet_py.ops.tensor import HALVES, Shape, Tensor
from darknet_py.ops.update import Update

CHUNK = 8  # The 16-bit values that a GPU's thread moves at once.


def padded(channels: int) -> int:
    return channels + -channels % CHUNK


def in_chunks(x: Tensor) -> bool:
    """Whether ``x`` has 16 bits, and each of its pixels is a whole number of aligned chunks."""
    return x.buffer.dtype in HALVES and not (x.offset | x.pitch | x.shape.channels) % CHUNK


def depthwise_in_chunks(op: Product) -> bool:
    """Whether each filter has a channel of its own, the maps are in chunks and the weights are aligned."""
    maps = [tensor for name, tensor in op.tensors() if name in op.half_fields]
    (weights,) = (tensor for name, tensor in op.tensors() if name in ("weights", "dweights"))
    return not weights.offset % 4 and all(
        in_chunks(x) and x.shape.channels == vars(op)["groups"] for x in maps
    )


class Packing(NamedTuple):
    """One convolution's weights, and their two 16-bit copies, which lie end to end.

    Both have their channels and filters padded to whole chunks. The first, for the convolution, is
    (filters, taps, channels), and the second, for its input's gradient, is (taps, channels, filters).
    """

    start: int  # Among the parameters.
    shape: Shape
    packed_start: int

    @property
    def copy_size(self) -> int:
        height, width, channels, filters = self.shape
        return height * width * padded(channels) * padded(filters)


class PackWeights(Op):
    """Makes the 16-bit copies of the weights. The padding in ``packed`` is zero already."""

    outputs = ("packed",)
    parameters: Tensor
    packed: Tensor
    packings: tuple[Packing, ...]


class Pad(Op):
    """Copies ``x`` to ``y``, padded with zeros to whole chunks of channels.

    A uint8 ``x`` is divided by 255.
    """

    outputs = ("y",)
    x: Tensor
    y: Tensor


class NormActAdd(NormAct, kw_only=True):
    """``y = activation(norm(z) + bias) + residual``."""

    half_fields = (*NormAct.half_fields, "residual")  # type: ignore[assignment]
    residual: Tensor


class MeasuredConv(Conv, kw_only=True):
    """A convolution that can also take its batch norm's sums. It is ``depthwise_in_chunks``, or as below."""

    outputs = ("y", "statistics")  # type: ignore[assignment]
    statistics: BatchStats | None = None  # Of y, as it is stored.


class TensorConv(MeasuredConv, kw_only=True):
    """A convolution on tensor cores.

    This and its gradients have one group, and read ``x`` and ``dy`` as ``Pad`` leaves them.
    """

    packed: Tensor  # The first copy of the weights.


class TensorConvGradInput(ConvGradInput, kw_only=True):
    packed: Tensor  # The second copy.


class TensorConvGradWeights(ConvGradWeights):
    """The gradient of a convolution's weights, on tensor cores."""


class Scaling(IntEnum):
    """The entries of a ``loss_scale``, a float32 tensor."""

    SCALE = 0  # All gradients are this many times their true size. It is a power of two.
    CLEAN_STEPS = 1  # Updates since the scale last changed.


class ScaledCopy(Copy, kw_only=True):
    """A copy that also multiplies by the loss scale."""

    loss_scale: Tensor


class ScaledClamp(Clamp, kw_only=True):
    """A clamp whose limit is multiplied by the loss scale. Values that are not finite pass unchanged."""

    loss_scale: Tensor


class ScaleRule(NamedTuple):
    """When the loss scale grows, and its bounds."""

    patience: float  # The clean steps after which the scale doubles.
    lowest: float
    highest: float


class HalfUpdate(Update, kw_only=True):
    """An update that also packs the weights that it changes. Each packing is one whole segment.

    With a ``loss_scale``, the gradients are divided by it. If one from the first segment's start to the
    last one's end is not finite, they are cleared with no step taken, and the scale is halved. At the
    lowest scale the step is taken anyway, so that a run which has diverged does not go on unseen. A segment
    that waits keeps its finite gradients, brought to the new scale.
    """

    outputs = (*Update.outputs, "packed", "loss_scale")  # type: ignore[assignment]
    packed: Tensor
    packings: tuple[Packing, ...]
    loss_scale: Tensor | None
    rule: ScaleRule
