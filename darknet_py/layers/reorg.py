"""Layers that trade pixels for channels. Darknet defines both on its planar layout, so they go through it."""

from typing import ClassVar

from darknet_py import ops
from darknet_py.formats.limits import LARGEST_WINDOW
from darknet_py.formats.options import OptionError, option
from darknet_py.layers.base import Layer, LayerContext, SizeError, describe
from darknet_py.ops.tensor import Shape, Tensor


class _Reorg(Layer):
    stride: int = option(1, minimum=1, maximum=LARGEST_WINDOW)
    reverse: bool = False

    space_to_depth: ClassVar[bool]  # Whether it does that without ``reverse``.

    @property
    def true_blocks(self) -> bool:
        """Whether it moves real blocks of pixels, and not those of the same memory seen in another shape."""
        return self.space_to_depth != self.reverse

    def output_shape(self, inputs: list[Shape]) -> Shape:
        (batch, height, width, channels), side = inputs[0], self.stride
        # Without true blocks, the channels of the larger map are themselves split by the block's area.
        if channels % (unit := (side**2) ** (self.reverse + (not self.true_blocks))):
            raise OptionError("stride", f"needs a multiple of {unit} channels, not {channels}.")
        if self.reverse:
            return Shape(batch, height * side, width * side, channels // side**2)
        if height % side or width % side:
            raise SizeError("stride", f"does not divide the input of {describe(inputs[0])}.")
        return Shape(batch, height // side, width // side, channels * side**2)

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        return self._move(ctx, ctx.x, ctx.y, to_depth=not self.reverse, accumulate=False)

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        return self._move(ctx, ctx.grad(ctx.y), ctx.grad(ctx.x), to_depth=self.reverse, accumulate=True)

    def _move(
        self, ctx: LayerContext, x: Tensor, y: Tensor, to_depth: bool, accumulate: bool
    ) -> list[ops.Op]:
        (batch, height, width, channels), side = (x if to_depth else y).shape, self.stride
        if self.true_blocks:
            height, width = height // side, width // side
        else:
            channels //= side**2
        plane, image = height * width, x.shape.size // batch
        sizes = (batch, channels, height, side, width, side)
        space = (image, plane * side**2, width * side**2, width * side, side, 1)
        depth = (image, plane, width, side * channels * plane, 1, channels * plane)
        before, after = ctx.temporary(f"from {to_depth}", x.shape), ctx.temporary(f"to {to_depth}", y.shape)
        shuffle = ops.Permute(before, after, sizes, *((space, depth) if to_depth else (depth, space)))
        return [to_planar(x, before), shuffle, from_planar(after, y, accumulate)]

    def detail(self) -> str:
        return f"{'x' if self.reverse else '/'}{self.stride}"


class Reorg3d(_Reorg):
    """``[reorg3d]``: space to depth."""

    section = "reorg3d"
    space_to_depth = True


class Reorg(_Reorg):
    """``[reorg]``: YOLOv2's shuffle, which is not space to depth. Its weights depend on that."""

    section = "reorg"
    space_to_depth = False


def to_planar(x: Tensor, planar: Tensor) -> ops.Permute:
    """Convert NHWC to Darknet's planar NCHW. A planar tensor is contiguous, and shaped alike."""
    sizes, steps, planar_steps = _layout(x)
    return ops.Permute(x, planar, sizes, steps, planar_steps)


def from_planar(planar: Tensor, y: Tensor, accumulate: bool = False) -> ops.Permute:
    sizes, steps, planar_steps = _layout(y)
    return ops.Permute(planar, y, sizes, planar_steps, steps, accumulate)


def _layout(x: Tensor) -> tuple[tuple[int, ...], ...]:
    batch, height, width, channels = x.shape
    plane = height * width
    steps = (plane * x.pitch, width * x.pitch, 1, x.pitch)
    return (batch, height, channels, width), steps, (channels * plane, width, plane, 1)
