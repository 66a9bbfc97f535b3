"""The fully connected layer."""

from dataclasses import dataclass

from darknet_py import ops
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.options import option
from darknet_py.layers.base import Layer, Parameter, Site
from darknet_py.layers.convolutional import FILTERS_FIRST
from darknet_py.layers.epilogue import Finish, activation_option, norm_parameters
from darknet_py.ops.tensor import Shape, Tensor, vector

_POINT = ops.Window(1, 1)


@dataclass(frozen=True)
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

    def forward(self, site: Site) -> list[ops.Op]:
        finish, (packed, flat, weights) = Finish(site, site.y, self.activation), self._operands(site)
        return [ops.Copy(site.x, packed), ops.Conv(flat, weights, finish.z, _POINT), *finish.forward()]

    def backward(self, site: Site) -> list[ops.Op]:
        finish, (packed, flat, weights) = Finish(site, site.y, self.activation), self._operands(site)
        return [
            ops.Clamp(site.grad(site.y), site.grad(site.y), 1.0),  # As Darknet does on a GPU.
            *finish.backward(),
            ops.ConvGradWeights(flat, finish.dz, site.grad(weights), _POINT),
            ops.ConvGradInput(finish.dz, weights, site.grad(flat), _POINT, accumulate=True),
            ops.Copy(site.grad(packed), site.grad(site.x), accumulate=True),
        ]

    def _operands(self, site: Site) -> tuple[Tensor, Tensor, Tensor]:
        packed = site.temporary("packed", site.x.shape)
        batch, values = packed.shape.batch, packed.shape.size // packed.shape.batch
        weights = site.parameters["weights"].reshaped(Shape(1, 1, values, self.output))
        return packed, packed.reshaped(Shape(batch, 1, 1, values)), weights

    def detail(self) -> str:
        return self.activation
