"""The ``[batchnorm]`` layer."""

from darknet_py import ops
from darknet_py.layers.base import Layer, LayerContext, Parameter
from darknet_py.layers.epilogue import Epilogue, norm_parameters
from darknet_py.ops.tensor import Shape, vector


class Batchnorm(Layer):
    """``[batchnorm]``: batch norm on its own."""

    section = "batchnorm"
    unread = frozenset({"dontloadscales"})

    def parameters(self, inputs: list[Shape]) -> list[Parameter]:
        return [Parameter("bias", vector(inputs[0].channels)), *norm_parameters(inputs[0].channels)]

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        epilogue = Epilogue(ctx, ctx.y, "linear")
        return [ops.Copy(ctx.x, epilogue.z), *epilogue.forward()]

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        epilogue = Epilogue(ctx, ctx.y, "linear")
        return [*epilogue.backward(), ops.Copy(epilogue.dz, ctx.grad(ctx.x), accumulate=True)]
