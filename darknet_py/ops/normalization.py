"""Batch norm, bias and activations."""

from typing import Literal

from darknet_py.ops.base import Op, Operands, Unary
from darknet_py.ops.tensor import Tensor

EPSILON = 1e-5
ROLLING_RATE = 0.01

ACTIVATIONS = (
    *("linear", "leaky", "relu", "relu6", "relie", "ramp", "hardtan", "lhtan", "plse", "stair"),
    *("mish", "hard_mish", "swish", "logistic", "loggy", "tanh", "elu", "selu", "gelu"),
)


class Norm(Operands):
    """``scale * (z - mean) / sqrt(variance + EPSILON)``, per channel."""

    scale: Tensor
    mean: Tensor
    variance: Tensor


class BatchStats(Op):
    """Each channel's mean and biased variance over all pixels.

    The rolling statistics, if given, move towards them by ``ROLLING_RATE``: the variance towards the
    unbiased estimate, whose divisor is ``max(pixels - 1, 1)``.
    """

    outputs = ("mean", "variance", "rolling_mean", "rolling_variance")
    half_fields = ("z",)
    z: Tensor
    mean: Tensor
    variance: Tensor
    rolling_mean: Tensor | None = None
    rolling_variance: Tensor | None = None


class NormAct(Op):
    """``y = activation(norm(z) + bias)``."""

    outputs = ("y",)
    half_fields = ("z", "y")
    z: Tensor
    y: Tensor
    activation: str = "linear"
    bias: Tensor | None = None
    norm: Norm | None = None


class NormActGrad(Op):
    """The true gradient of ``NormAct``, through the batch's own statistics where there is a ``norm``.

    The activation is worked out again from ``z``. ``dz`` may be ``z`` itself. ``dbias`` and ``dscale``
    are added to, and are given exactly when ``bias`` and ``norm`` are.
    """

    outputs = ("dz", "dbias", "dscale")
    half_fields = ("dy", "z", "dz")
    dy: Tensor
    z: Tensor
    dz: Tensor
    activation: str = "linear"
    bias: Tensor | None = None
    norm: Norm | None = None
    dbias: Tensor | None = None
    dscale: Tensor | None = None


# y = e / (floor + e summed over the pixel's channels), where e and floor are:
ChannelRule = Literal[
    "relu",  # max(x, 0) and 1e-4
    "exp",  # exp(x) and 1e-4
    "exp_below_max",  # exp(x - the pixel's largest x) and 1e-4
    "softmax",  # exp(x - the pixel's largest x) and 0
]


class NormalizeChannels(Unary):
    """Scales each pixel's channels so that they sum to 1."""

    rule: ChannelRule


class NormalizeChannelsGrad(Op):
    """The true gradient, which includes the path through the largest x (the first, on a tie)."""

    outputs = ("dx",)
    half_fields = ("dy", "x", "dx")
    dy: Tensor
    x: Tensor
    dx: Tensor
    rule: ChannelRule
