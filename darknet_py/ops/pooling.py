"""Ops that change the height and width. A pool ignores the taps that fall outside the image."""

from darknet_py.ops.base import Op, Unary, Window
from darknet_py.ops.tensor import Tensor


def _is_exact(name: str, window: Window) -> bool:
    """Whether this field is exact in bfloat16, which holds whole numbers only up to 256."""
    return name != "winners" or window.height * window.width <= 256


class MaxPool(Op):
    """The largest tap of each window. Every window has a tap inside the image.

    ``winners``, shaped like ``y``, receives ``u * window.width + v`` of the first largest tap (u, v).
    """

    outputs = ("y", "winners")
    half_fields = ("x", "y", "winners")
    x: Tensor
    y: Tensor
    window: Window
    winners: Tensor | None = None

    def takes_half(self, name: str) -> bool:
        return super().takes_half(name) and _is_exact(name, self.window)


class MaxPoolGrad(Op):
    outputs = ("dx",)
    half_fields = ("dy", "winners", "dx")
    dy: Tensor
    winners: Tensor
    dx: Tensor
    window: Window
    accumulate: bool = False

    def takes_half(self, name: str) -> bool:
        return super().takes_half(name) and _is_exact(name, self.window)


class AvgPool(Unary):
    """The mean of the taps inside the image."""

    window: Window


class AvgPoolGrad(Op):
    outputs = ("dx",)
    half_fields = ("dy", "dx")
    dy: Tensor
    dx: Tensor
    window: Window
    accumulate: bool = False


class Upsample(Unary):
    """``y[i, j] = scale * x[i // stride, j // stride]``; y is exactly ``stride`` times as large."""

    stride: int
    scale: float = 1.0
    accumulate: bool = False


class Downsample(Unary):
    """``scale`` times the sum of each square block. It and ``Upsample`` are each other's gradient."""

    stride: int
    scale: float = 1.0
    accumulate: bool = False
