"""The fully connected layer."""

from darknet_py import ops
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.options import option
from darknet_py.layers.base import Layer, LayerContext, Parameter
from darknet_py.layers.convolutional import FILTERS_FIRST
from darknet_py.layers.epilogue import Epilogue, activation_option, norm_parameters
from darknet_py.ops.tensor import Shape, Tensor, vector

_POINT = ops.Window(1, 1)


class Connected(Layer):
    """``[connected]``: a 1x1 convolution over the whole image, laid out as one pixel."""

    section = "connected"

    output: int = option(1, minimum=1, maximum=MOST_CHANNELS)
    activation: str = activation_option("logistic")
    batch_normalize: bool = False

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return Shape(inputs[0].batch, 1, 1, self.output)

    def parameters(self, inputs: list[Shape]) -> list[Parameter]:
        _, height, width, channels = inputs[0]
        return [
            Parameter("bias", vector(self.output)),
            Parameter("weights", Shape(height, width, channels, self.output), FILTERS_FIRST),
            *(norm_parameters(self.output) if self.batch_normalize else []),
        ]

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        epilogue, (packed, flat, weights) = Epilogue(ctx, ctx.y, self.activation), self._operands(ctx)
        return [ops.Copy(ctx.x, packed), ops.Conv(flat, weights, epilogue.z, _POINT), *epilogue.forward()]

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        epilogue, (packed, flat, weights) = Epilogue(ctx, ctx.y, self.activation), self._operands(ctx)
        return [
            ops.Clamp(ctx.grad(ctx.y), ctx.grad(ctx.y), 1.0),  # As Darknet does on a GPU.
            *epilogue.backward(),
            ops.ConvGradWeights(flat, epilogue.dz, ctx.grad(weights), _POINT),
            ops.ConvGradInput(epilogue.dz, weights, ctx.grad(flat), _POINT, accumulate=True),
            ops.Copy(ctx.grad(packed), ctx.grad(ctx.x), accumulate=True),
        ]

    def _operands(self, ctx: LayerContext) -> tuple[Tensor, Tensor, Tensor]:
        packed = ctx.temporary("packed", ctx.x.shape)
        batch, values = packed.shape.batch, packed.shape.size // packed.shape.batch
        weights = ctx.parameters["weights"].reshaped(Shape(1, 1, values, self.output))
        return packed, packed.reshaped(Shape(batch, 1, 1, values)), weights

    def detail(self) -> str:
        return self.activation
