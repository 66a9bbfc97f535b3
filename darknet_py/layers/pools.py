"""The pooling layers."""

import math

from darknet_py import ops
from darknet_py.formats.limits import LARGEST_WINDOW
from darknet_py.formats.options import OptionError, option
from darknet_py.layers.base import Layer, LayerContext
from darknet_py.layers.net_options import EXPERIMENT
from darknet_py.layers.sliding import Sliding, slide
from darknet_py.ops.tensor import Shape, Tensor


class _Pool(Sliding):
    size: int | None = option(None, minimum=1, maximum=LARGEST_WINDOW)
    padding: int | None = option(None, minimum=0)  # Of both sides together.

    @property
    def side(self) -> int:
        return self.size or self.stride

    @property
    def window(self) -> ops.Window:
        return ops.Window(self.side, self.side, *self.strides, self._padding // 2, self._padding // 2)

    @property
    def _padding(self) -> int:
        return self.side - 1 if self.padding is None else self.padding

    def sharp_shape(self, x: Shape) -> Shape:
        if self._padding > 2 * (self.side - 1):
            raise OptionError("padding", f"leaves windows with no input. Use at most {2 * (self.side - 1)}.")
        return slide(x, self.side, self.strides, self._padding)

    def flops(self, inputs: list[Shape]) -> int:
        return self.side**2 * self.sharp_shape(inputs[0]).pixels * inputs[0].channels

    def detail(self) -> str:
        return self.describe_window(self.side)


class Maxpool(_Pool):
    """``[maxpool]``: the largest value in each window or, with ``maxpool_depth``, across channels."""

    section = "maxpool"

    maxpool_depth: bool = False
    out_channels: int = option(1, minimum=1)

    ignored = frozenset({"pad"})
    refused = (*Layer.refused, ("maxpool_zero_nonmax", 0, EXPERIMENT))

    def sharp_shape(self, x: Shape) -> Shape:
        if not self.maxpool_depth:
            return super().sharp_shape(x)
        if self.out_channels > x.channels:
            raise OptionError("out_channels", f"is more than the input's {x.channels} channels.")
        return x._replace(channels=self.out_channels)

    def forward_sharp(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        if not self.maxpool_depth:
            return [ops.MaxPool(ctx.x, y, self.window, self._winners(ctx, y))]
        padded, columns, pooled, window = self._as_columns(ctx, y)
        return [
            ops.Fill(padded, -math.inf),
            ops.Copy(ctx.x, padded.channels(0, ctx.x.shape.channels)),
            ops.MaxPool(columns, pooled, window, self._winners(ctx, pooled)),
        ]

    def backward_sharp(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        winners, dx = ctx.temporaries["winners"], ctx.grad(ctx.x)
        if not self.maxpool_depth:
            return [ops.MaxPoolGrad(ctx.grad(y), winners, dx, self.window, accumulate=True)]
        padded, columns, pooled, window = self._as_columns(ctx, y)
        return [
            ops.MaxPoolGrad(ctx.grad(pooled), winners, ctx.grad(columns), window, accumulate=True),
            ops.Copy(ctx.grad(padded).channels(0, dx.shape.channels), dx, accumulate=True),
        ]

    def _winners(self, ctx: LayerContext, y: Tensor) -> Tensor | None:
        return ctx.temporary("winners", y.shape) if ctx.truth else None

    def _as_columns(self, ctx: LayerContext, y: Tensor) -> tuple[Tensor, Tensor, Tensor, ops.Window]:
        """View each pixel as an image one column wide, so pooling across channels is an ordinary pool."""
        rows, pixels = math.ceil(ctx.x.shape.channels / self.out_channels), y.shape.pixels
        padded = ctx.temporary("padded", y.shape._replace(channels=rows * self.out_channels))
        pooled = Tensor(y.buffer, y.offset, Shape(pixels, 1, 1, self.out_channels), y.pitch)
        return padded, padded.reshaped(Shape(pixels, rows, 1, self.out_channels)), pooled, ops.Window(rows, 1)


class LocalAvgpool(_Pool):
    """``[local_avgpool]``: the mean of each window's values inside the image."""

    section = "local_avgpool"
    unread = frozenset({"antialiasing"})

    def forward_sharp(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        return [ops.AvgPool(ctx.x, y, self.window)]

    def backward_sharp(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        return [ops.AvgPoolGrad(ctx.grad(y), ctx.grad(ctx.x), self.window, accumulate=True)]


class Avgpool(Layer):
    """``[avgpool]``: each channel's mean over the whole image."""

    section = "avgpool"

    def output_shape(self, inputs: list[Shape]) -> Shape:
        return inputs[0]._replace(height=1, width=1)

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        return [ops.AvgPool(ctx.x, ctx.y, self._whole(ctx))]

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        return [ops.AvgPoolGrad(ctx.grad(ctx.y), ctx.grad(ctx.x), self._whole(ctx), accumulate=True)]

    def _whole(self, ctx: LayerContext) -> ops.Window:
        return ops.Window(ctx.x.shape.height, ctx.x.shape.width)
