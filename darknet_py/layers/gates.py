"""Layers that multiply an earlier layer by the previous one, the gate."""

from darknet_py import ops
from darknet_py.formats.options import option
from darknet_py.layers.base import Layer, LayerContext, SizeError, describe
from darknet_py.layers.epilogue import Epilogue, activation_option
from darknet_py.ops.tensor import Shape


class _Gated(Layer):
    source_key = "from"

    from_: int = option()
    activation: str = activation_option("linear")

    def gate_shape(self, x: Shape) -> Shape:
        raise NotImplementedError

    def sources(self) -> tuple[int, ...]:
        return (-1, self.from_)

    def output_shape(self, inputs: list[Shape]) -> Shape:
        gate, x = inputs
        if gate != self.gate_shape(x):
            needed = f"must be {describe(self.gate_shape(x))}, not {describe(gate)}"
            raise SizeError("from", f"is {describe(x)}, so the previous layer {needed}.")
        return x

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        epilogue, (gate, x) = Epilogue(ctx, ctx.y, self.activation), ctx.inputs
        return [ops.Multiply(x, gate, epilogue.z), *epilogue.forward()]

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        epilogue, (gate, x) = Epilogue(ctx, ctx.y, self.activation), ctx.inputs
        to_gate = ops.Multiply if gate.shape == x.shape else ops.SumProducts
        return [
            *epilogue.backward(),
            ops.Multiply(epilogue.dz, gate, ctx.grad(x), accumulate=True),
            to_gate(epilogue.dz, x, ctx.grad(gate), accumulate=True),
        ]


class Sam(_Gated):
    """``[sam]``: a gate for every value."""

    section = "sam"

    def gate_shape(self, x: Shape) -> Shape:
        return x


class ScaleChannels(_Gated):
    """``[scale_channels]``: a gate for each channel or, with ``scale_wh``, for each pixel."""

    section = "scale_channels"

    scale_wh: bool = False

    def gate_shape(self, x: Shape) -> Shape:
        return x._replace(channels=1) if self.scale_wh else x._replace(height=1, width=1)
