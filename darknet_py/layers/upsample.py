"""The upsampling layer."""

from darknet_py import ops
from darknet_py.formats.limits import LARGEST_WINDOW
from darknet_py.formats.options import OptionError, option
from darknet_py.layers.base import Layer, LayerContext, SizeError, describe
from darknet_py.ops.tensor import Shape


class Upsample(Layer):
    """``[upsample]``: repeats each pixel or, with a negative stride, sums blocks of them."""

    section = "upsample"

    stride: int = option(2, minimum=-LARGEST_WINDOW, maximum=LARGEST_WINDOW)
    scale: float = 1.0

    def output_shape(self, inputs: list[Shape]) -> Shape:
        x, side = inputs[0], abs(self.stride)
        if side == 0:
            raise OptionError("stride", "must not be zero.")
        if self.stride > 0:
            return x._replace(height=x.height * side, width=x.width * side)
        if x.height % side or x.width % side:
            raise SizeError("stride", f"does not divide the input of {describe(x)}.")
        return x._replace(height=x.height // side, width=x.width // side)

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        resample = ops.Upsample if self.stride > 0 else ops.Downsample
        return [resample(ctx.x, ctx.y, abs(self.stride), self.scale)]

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        resample = ops.Downsample if self.stride > 0 else ops.Upsample
        return [resample(ctx.grad(ctx.y), ctx.grad(ctx.x), abs(self.stride), self.scale, accumulate=True)]

    def detail(self) -> str:
        return f"{self.stride}x"
