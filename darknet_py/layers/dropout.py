"""The dropout layer, which also does DropBlock."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from darknet_py import ops
from darknet_py.formats.limits import LARGEST_WINDOW
from darknet_py.formats.options import OptionError, trained
from darknet_py.layers.base import Layer, LayerContext, Part
from darknet_py.ops.tensor import Shape, Tensor

_DEFAULT_BLOCK = 7


class Dropout(Layer):
    """``[dropout]``: in training, zeroes random values or blocks of them, and scales up the rest."""

    section = "dropout"

    probability: float = trained(0.2, minimum=0, maximum=1)
    dropblock: bool = trained(False)
    dropblock_size_abs: float = trained(0.0, minimum=0)
    dropblock_size_rel: float = trained(0.0, minimum=0, maximum=LARGEST_WINDOW)
    mask_stride: tuple[int, ...] = trained((1, 1, 1), minimum=0, maximum=1)  # Ours: X, Y, C.

    def check_training(self) -> None:
        if self.probability == 1 and not self.dropblock:
            raise OptionError("probability", "would drop every value. It must be below 1.")
        if len(self.mask_stride) != 3:
            raise OptionError("mask_stride", "needs three values, X,Y,C, each 0 or 1.")
        if self.dropblock and self.mask_stride[:2] != (1, 1):
            raise OptionError("mask_stride", "can share blocks among channels only. Use 1,1,0 or 1,1,1.")

    def settled(self, inputs: list[Shape], cfg: Path) -> Self:
        """Cut a block size that the cfg gives to the map's size. The default size is not cut."""
        size = min(int(self.dropblock_size_abs), inputs[0].height, inputs[0].width)
        return replace(self, dropblock_size_abs=size)

    def parts(self, inputs: list[Shape], training: bool) -> list[Part]:
        return [] if training and self.probability else [Part(0, 0, inputs[0].channels)]

    def forward(self, ctx: LayerContext) -> list[ops.Op]:
        steps = self._mask(ctx, ctx.x, ctx.y, accumulate=False)
        if not (ctx.training and self.probability and self.dropblock):
            return steps
        _, height, width, _ = ctx.x.shape
        size, across_channels = self._block_size(min(height, width)), self.mask_stride[2]
        draw = ops.DrawBlocks(
            self._blocks(ctx), height, width, self.probability, size, ctx.clock, ctx.index, across_channels
        )
        return [draw, *steps]

    def backward(self, ctx: LayerContext) -> list[ops.Op]:
        return self._mask(ctx, ctx.grad(ctx.y), ctx.grad(ctx.x), accumulate=True)

    def _mask(self, ctx: LayerContext, x: Tensor, y: Tensor, accumulate: bool) -> list[ops.Op]:
        if not (ctx.training and self.probability):
            return [] if x == y else [ops.Copy(x, y, accumulate=accumulate)]
        if self.dropblock:
            return [ops.DropBlock(x, self._blocks(ctx), y, accumulate)]
        # The same stream in the same iteration draws the same mask again, so none is stored.
        across, down, deep = self.mask_stride
        return [ops.Dropout(x, y, self.probability, ctx.clock, ctx.index, (across, down, deep), accumulate)]

    def _blocks(self, ctx: LayerContext) -> Tensor:
        return ctx.temporary("blocks", Shape(ctx.x.shape.batch, 1, 4, ctx.x.shape.channels))

    def _block_size(self, shorter_side: int) -> float:
        """Return the side of a block once DropBlock is at full strength."""
        return self.dropblock_size_abs or self.dropblock_size_rel * shorter_side or _DEFAULT_BLOCK

    def detail(self) -> str:
        return f"{'dropblock ' if self.dropblock else ''}p={self.probability:g}"
