"""The shortcut layer, which adds."""

from dataclasses import dataclass
from typing import Literal

from darknet_py import ops
from darknet_py.formats.options import option
from darknet_py.layers.base import Layer, Parameter, Site, SizeError, describe
from darknet_py.layers.epilogue import Finish, activation_option
from darknet_py.ops.elementwise import ShareRule
from darknet_py.ops.tensor import Shape, Tensor, vector


@dataclass(frozen=True)
class Shortcut(Layer):
    """``[shortcut]``: the previous layer plus the listed ones, over the channels that each pair has."""

    section = "shortcut"
    source_key = "from"

    from_: tuple[int, ...] = option()
    activation: str = activation_option("linear")
    weights_type: Literal["none", "per_feature", "per_layer", "per_channel"] = "none"
    weights_normalization: Literal["none", "relu", "avg_relu", "softmax"] = "none"

    refused = (*Layer.refused, *((key, 1, "it belongs to pjreddie's Darknet") for key in ("alpha", "beta")))

    @property
    def weighted(self) -> bool:
        return self.weights_type != "none"

    @property
    def rule(self) -> ShareRule:
        return "relu" if self.weights_normalization == "avg_relu" else self.weights_normalization

    def sources(self) -> tuple[int, ...]:
        return (-1, *self.from_)

    def output_shape(self, inputs: list[Shape]) -> Shape:
        y = inputs[0]
        for x in inputs[1:]:
            in_step = (
                x.width // y.width == x.height // y.height and y.width // x.width == y.height // x.height
            )
            if x[:3] != y[:3] and (
                self.weighted or not in_step or max(x.width // y.width, y.width // x.width) < 2
            ):
                raise SizeError("from", f"adds maps of different sizes: {describe(y)} and {describe(x)}.")
        return y

    def parameters(self, inputs: list[Shape]) -> list[Parameter]:
        columns = inputs[0].channels if self.weights_type == "per_channel" else 1
        return [Parameter("shares", Shape(1, 1, len(inputs), columns))] if self.weighted else []

    def forward(self, site: Site) -> list[ops.Op]:
        finish, steps = Finish(site, site.y, self.activation), list[ops.Op]()
        if self.weighted:
            steps.append(
                ops.ShortcutWeights(site.parameters["shares"], self._table(site, "shares"), self.rule)
            )
        elif len(site.inputs) == 2 and site.inputs[1].shape == site.x.shape:
            return [ops.Add(site.x, site.inputs[1], finish.z), *finish.forward()]
        for position, x in enumerate(site.inputs):
            steps.append(self._transfer(site, position, x, finish.z, accumulate=position > 0))
        return [*steps, *finish.forward()]

    def backward(self, site: Site) -> list[ops.Op]:
        finish = Finish(site, site.y, self.activation)
        steps = finish.backward()
        for position, x in enumerate(site.inputs):
            steps.append(self._transfer(site, position, finish.dz, site.grad(x), accumulate=True))
        if self.weighted:
            dshares = self._table(site, "dshares")
            steps.append(ops.Fill(dshares))
            for position, x in enumerate(site.inputs):
                x, dz = _common_channels(x, finish.dz)
                steps.append(ops.SumProducts(x, dz, _row(dshares, position, x.shape.channels)))
            dweights = site.grad(site.parameters["shares"])
            steps.append(ops.ShortcutWeightsGrad(dshares, self._table(site, "shares"), dweights, self.rule))
        return steps

    def _table(self, site: Site, name: str) -> Tensor:
        return site.temporary(name, Shape(1, 1, len(site.inputs), site.y.shape.channels))

    def _transfer(self, site: Site, position: int, x: Tensor, y: Tensor, accumulate: bool) -> ops.Op:
        """Carries one input into the sum, or the sum's gradient back to that input."""
        x, y = _common_channels(x, y)
        if self.weighted:
            return ops.Multiply(
                x, _row(self._table(site, "shares"), position, x.shape.channels), y, accumulate
            )
        if x.shape == y.shape:
            return ops.Copy(x, y, accumulate=accumulate)
        # As in pjreddie's Darknet, the larger map takes part only at every n-th pixel.
        smaller = min(x.shape, y.shape)
        return ops.Permute(x, y, smaller, _sampled(x, smaller), _sampled(y, smaller), accumulate)

    def flops(self, inputs: list[Shape]) -> int:
        return inputs[0].size * len(self.from_) * (2 if self.weighted else 1)

    def detail(self) -> str:
        return f"{self.weights_type} {self.activation}" if self.weighted else self.activation


def _common_channels(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    channels = min(a.shape.channels, b.shape.channels)
    return a.channels(0, channels), b.channels(0, channels)


def _row(table: Tensor, row: int, channels: int) -> Tensor:
    return table.window(row * table.shape.channels, vector(channels))


def _sampled(tensor: Tensor, shape: Shape) -> tuple[int, ...]:
    every, line = tensor.shape.width // shape.width, tensor.shape.width * tensor.pitch
    return tensor.shape.height * line, every * line, every * tensor.pitch, 1
