"""The ``[batchnorm]`` layer."""

from dataclasses import dataclass

from darknet_py import ops
from darknet_py.layers.base import Layer, Parameter, Site
from darknet_py.layers.epilogue import Finish, norm_parameters
from darknet_py.ops.tensor import Shape, vector


@dataclass(frozen=True)
class Batchnorm(Layer):
    """``[batchnorm]``: batch norm on its own."""

    section = "batchnorm"
    unread = frozenset({"dontloadscales"})

    def parameters(self, inputs: list[Shape]) -> list[Parameter]:
        return [Parameter("bias", vector(inputs[0].channels)), *norm_parameters(inputs[0].channels)]

    def forward(self, site: Site) -> list[ops.Op]:
        finish = Finish(site, site.y, "linear")
        return [ops.Copy(site.x, finish.z), *finish.forward()]

    def backward(self, site: Site) -> list[ops.Op]:
        finish = Finish(site, site.y, "linear")
        return [*finish.backward(), ops.Copy(finish.dz, site.grad(site.x), accumulate=True)]
