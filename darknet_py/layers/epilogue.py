"""The epilogue that many layers share: batch norm and bias, if any, and then the activation."""

from dataclasses import dataclass
from typing import Any

from darknet_py import ops
from darknet_py.formats.options import option
from darknet_py.layers.base import LayerContext, Parameter
from darknet_py.ops.normalization import ACTIVATIONS, ChannelRule
from darknet_py.ops.tensor import Tensor, vector

_ACROSS_CHANNELS: dict[str, ChannelRule] = {
    "normalize_channels": "relu",
    "normalize_channels_softmax": "exp",
    "normalize_channels_softmax_maxval": "exp_below_max",
}
# revleaky differs only by a mistake in Darknet's gradient. The others are PyTorch's names.
_ALIASES = {"revleaky": "leaky", "silu": "swish", "sigmoid": "logistic", "identity": "linear"}
PORT = "it belongs to a PyTorch port of Darknet, and Darknet has nothing like it. Run the model in that port"
_OF_PORTS = (
    "hardswish hard_swish h_swish hswish hardsigmoid hard_sigmoid h_sigmoid prelu frelu rrelu celu emb"
)


def activation_option(default: str) -> Any:
    refused = dict.fromkeys(_OF_PORTS.split(), PORT)
    return option(default, choices=(*ACTIVATIONS, *_ALIASES, *_ACROSS_CHANNELS), refused=refused)


def norm_parameters(channels: int) -> list[Parameter]:
    shape = vector(channels)
    return [Parameter("scale", shape), Parameter("mean", shape), Parameter("variance", shape)]


@dataclass(frozen=True)
class Epilogue:
    """One layer's epilogue. The layer writes ``z``, and after ``backward`` finds its gradient in ``dz``."""

    ctx: LayerContext
    y: Tensor
    activation: str

    @property
    def z(self) -> Tensor:
        return self.y if self._does_nothing else self.ctx.temporary("z", self.y.shape)

    @property
    def dz(self) -> Tensor:
        # Nothing needs z once its gradient is known, so that takes its place.
        return self.ctx.grad(self.y) if self._does_nothing else self.z

    def forward(self) -> list[ops.Op]:
        if self._does_nothing:
            return []
        ctx, norm, steps = self.ctx, self._norm, list[ops.Op]()
        if norm and ctx.batch_statistics:
            rolling = (ctx.parameters["mean"], ctx.parameters["variance"]) if ctx.truth else ()
            steps.append(ops.BatchStats(self.z, norm.mean, norm.variance, *rolling))
        steps.append(ops.NormAct(self.z, self._activated, self._elementwise, self._bias, norm))
        if rule := _ACROSS_CHANNELS.get(self.activation):
            steps.append(ops.NormalizeChannels(self._activated, self.y, rule))
        return steps

    def backward(self) -> list[ops.Op]:
        if self._does_nothing:
            return []
        ctx, bias, norm, steps = self.ctx, self._bias, self._norm, list[ops.Op]()
        dy = ctx.grad(self.y)
        if rule := _ACROSS_CHANNELS.get(self.activation):
            inner = ctx.temporary("dactivated", self.y.shape)
            steps.append(ops.NormalizeChannelsGrad(dy, self._activated, inner, rule))
            dy = inner
        dbias, dscale = ctx.grad(bias) if bias else None, ctx.grad(norm.scale) if norm else None
        return [*steps, ops.NormActGrad(dy, self.z, self.dz, self._elementwise, bias, norm, dbias, dscale)]

    @property
    def _does_nothing(self) -> bool:
        return self.activation == "linear" and self._bias is None

    @property
    def _elementwise(self) -> str:
        name = _ALIASES.get(self.activation, self.activation)
        return "linear" if name in _ACROSS_CHANNELS else name

    @property
    def _activated(self) -> Tensor:
        return (
            self.ctx.temporary("activated", self.y.shape) if self.activation in _ACROSS_CHANNELS else self.y
        )

    @property
    def _bias(self) -> Tensor | None:
        return self.ctx.parameters.get("bias")

    @property
    def _norm(self) -> ops.Norm | None:
        ctx, parameters = self.ctx, self.ctx.parameters
        if "scale" not in parameters:
            return None
        if not ctx.batch_statistics:
            return ops.Norm(parameters["scale"], parameters["mean"], parameters["variance"])
        shape = parameters["scale"].shape
        return ops.Norm(parameters["scale"], ctx.temporary("mean", shape), ctx.temporary("variance", shape))
