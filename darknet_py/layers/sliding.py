"""What convolutions and pools share: strides, and the blur that ``antialiasing`` moves the stride into."""

import numpy as np

from darknet_py import ops
from darknet_py.formats.limits import LARGEST_WINDOW
from darknet_py.formats.options import option
from darknet_py.layers.base import Layer, LayerContext, SizeError, describe
from darknet_py.ops.tensor import Shape, Tensor


def slide(x: Shape, size: int, strides: tuple[int, int], padding: int) -> Shape:
    """The shape after a square window; ``padding`` is that of both sides together."""
    if min(x.height, x.width) + padding < size:
        raise SizeError(None, f"has a window of {size}, larger than its input of {describe(x)}.")
    down, across = strides
    return x._replace(
        height=(x.height + padding - size) // down + 1, width=(x.width + padding - size) // across + 1
    )


class Sliding(Layer):
    stride: int = option(1, minimum=1, maximum=LARGEST_WINDOW)
    stride_x: int = option(0, maximum=LARGEST_WINDOW)
    stride_y: int = option(0, maximum=LARGEST_WINDOW)
    antialiasing: int = 0

    def sharp_shape(self, x: Shape) -> Shape:
        """The layer's own output, before any blur."""
        raise NotImplementedError

    def forward_sharp(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        raise NotImplementedError

    def backward_sharp(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        raise NotImplementedError

    @property
    def strides(self) -> tuple[int, int]:
        """The vertical and horizontal strides of the layer's own window, before any blur."""
        return (1, 1) if self.antialiasing else self._given_strides

    def describe_window(self, size: int) -> str:
        down, across = self._given_strides
        return f"{size}x{size}/{across if down == across else f'{across}x{down}'}"

    def output_shape(self, inputs: list[Shape]) -> Shape:
        sharp = self.sharp_shape(inputs[0])
        if not self.antialiasing:
            return sharp
        return slide(sharp, self._blur.height, self._given_strides, 2 * self._blur.top)

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        if not self.antialiasing:
            return self.forward_sharp(ctx, ctx.y)
        sharp = ctx.temporary("sharp", self.sharp_shape(ctx.x.shape))
        blur = ops.Conv(sharp, self._blur_weights(sharp), ctx.y, self._blur, sharp.shape.channels)
        return [*self.forward_sharp(ctx, sharp), blur]

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        if not self.antialiasing:
            return self.backward_sharp(ctx, ctx.y)
        sharp = ctx.temporaries["sharp"]
        dy, weights, groups = ctx.grad(ctx.y), self._blur_weights(sharp), sharp.shape.channels
        blur = ops.ConvGradInput(dy, weights, ctx.grad(sharp), self._blur, groups, accumulate=True)
        return [blur, *self.backward_sharp(ctx, sharp)]

    @property
    def _given_strides(self) -> tuple[int, int]:
        down, across = self.stride_y, self.stride_x
        return down if down > 0 else self.stride, across if across > 0 else self.stride

    @property
    def _blur(self) -> ops.Window:
        size, padding = (2, 0) if self.antialiasing == 2 else (3, 1)
        return ops.Window(size, size, *self._given_strides, padding, padding)

    def _blur_weights(self, sharp: Tensor) -> Tensor:
        taps = [0.5, 0.5] if self.antialiasing == 2 else [0.25, 0.5, 0.25]
        return Tensor.constant("blur", np.outer(taps, taps)[:, :, None, None] * np.ones(sharp.shape.channels))
