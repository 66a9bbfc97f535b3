"""The route layer, which concatenates and splits."""

from collections.abc import Iterator

from darknet_py import ops
from darknet_py.formats.options import OptionError, option
from darknet_py.layers.base import Layer, LayerContext, Part, SizeError, describe
from darknet_py.ops.tensor import Shape, Tensor


class Route(Layer):
    """``[route]``: one group of channels from each listed layer, side by side."""

    section = "route"
    source_key = "layers"

    layers: tuple[int, ...] = option()
    groups: int = option(1, minimum=1)
    group_id: int = option(0, minimum=0)

    ignored = frozenset({"stream", "wait_stream"})

    def sources(self) -> tuple[int, ...]:
        return self.layers

    def output_shape(self, inputs: list[Shape]) -> Shape:
        if self.group_id >= self.groups:
            raise OptionError("group_id", f"must be below groups={self.groups}; the first group is 0.")
        if uneven := [x.channels for x in inputs if x.channels % self.groups]:
            raise OptionError("groups", f"does not divide the {uneven[0]} channels of its input.")
        if len({(x.height, x.width) for x in inputs}) > 1:
            raise SizeError("layers", f"joins maps of different sizes: {', '.join(map(describe, inputs))}.")
        return inputs[0]._replace(channels=sum(x.channels for x in inputs) // self.groups)

    def parts(self, inputs: list[Shape], training: bool) -> list[Part]:
        widths = (x.channels // self.groups for x in inputs)
        return [Part(position, self.group_id * width, width) for position, width in enumerate(widths)]

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        return [ops.Copy(x, y) for x, y in self._pairs(ctx)]

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        return [ops.Copy(ctx.grad(y), ctx.grad(x), accumulate=True) for x, y in self._pairs(ctx)]

    def _pairs(self, ctx: LayerContext) -> Iterator[tuple[Tensor, Tensor]]:
        """The parts that the plan has not already put in place."""
        filled = 0
        for position, first, channels in self.parts([x.shape for x in ctx.inputs], ctx.training):
            x, y = ctx.inputs[position].channels(first, channels), ctx.y.channels(filled, channels)
            if x != y:
                yield x, y
            filled += channels

    def detail(self) -> str:
        return f"group {self.group_id} of {self.groups}" if self.groups > 1 else ""
