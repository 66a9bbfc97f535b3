"""The shortcut layer, which adds."""

from typing import Literal

from darknet_py import ops
from darknet_py.formats.options import option
from darknet_py.layers.base import Layer, LayerContext, Parameter, SizeError, describe
from darknet_py.layers.epilogue import Epilogue, activation_option
from darknet_py.ops.elementwise import ShareRule
from darknet_py.ops.tensor import Shape, Tensor, vector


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
            down, up = x.width // y.width, y.width // x.width
            in_step = (down, up) == (x.height // y.height, y.height // x.height)
            if x[:3] != y[:3] and (self.weighted or not in_step or max(down, up) < 2):
                raise SizeError("from", f"adds maps of different sizes: {describe(y)} and {describe(x)}.")
        return y

    def parameters(self, inputs: list[Shape]) -> list[Parameter]:
        columns = inputs[0].channels if self.weights_type == "per_channel" else 1
        return [Parameter("shares", Shape(1, 1, len(inputs), columns))] if self.weighted else []

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        epilogue, steps = Epilogue(ctx, ctx.y, self.activation), list[ops.Op]()
        if self.weighted:
            steps.append(ops.ShortcutWeights(ctx.parameters["shares"], self._table(ctx, "shares"), self.rule))
        elif len(ctx.inputs) == 2 and ctx.inputs[1].shape == ctx.x.shape:
            return [ops.Add(ctx.x, ctx.inputs[1], epilogue.z), *epilogue.forward()]
        for position, x in enumerate(ctx.inputs):
            steps.append(self._transfer(ctx, position, x, epilogue.z, accumulate=position > 0))
        return [*steps, *epilogue.forward()]

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        epilogue = Epilogue(ctx, ctx.y, self.activation)
        steps = epilogue.backward()
        for position, x in enumerate(ctx.inputs):
            steps.append(self._transfer(ctx, position, epilogue.dz, ctx.grad(x), accumulate=True))
        if self.weighted:
            dshares = self._table(ctx, "dshares")
            steps.append(ops.Fill(dshares))
            for position, x in enumerate(ctx.inputs):
                x, dz = _common_channels(x, epilogue.dz)
                steps.append(ops.SumProducts(x, dz, _row(dshares, position, x.shape.channels)))
            dweights = ctx.grad(ctx.parameters["shares"])
            steps.append(ops.ShortcutWeightsGrad(dshares, self._table(ctx, "shares"), dweights, self.rule))
        return steps

    def _table(self, ctx: LayerContext, name: str) -> Tensor:
        return ctx.temporary(name, Shape(1, 1, len(ctx.inputs), ctx.y.shape.channels))

    def _transfer(self, ctx: LayerContext, position: int, x: Tensor, y: Tensor, accumulate: bool) -> ops.Op:
        """Carries one input into the sum, or the sum's gradient back to that input."""
        x, y = _common_channels(x, y)
        if self.weighted:
            return ops.Multiply(
                x, _row(self._table(ctx, "shares"), position, x.shape.channels), y, accumulate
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
