"""Ops that move, add and multiply values."""

from typing import Literal

from darknet_py.ops.base import Op, Unary
from darknet_py.ops.tensor import Tensor


class Fill(Op):
    outputs = ("y",)
    half_fields = ("y",)
    y: Tensor
    value: float = 0.0


class LoadImage(Unary):
    """``y = x / 255`` for a uint8 ``x``. Both are contiguous."""


class Copy(Unary):
    """``y = scale * x``. ``y`` may be ``x`` itself."""

    scale: float = 1.0
    accumulate: bool = False


class _Binary(Op):
    outputs = ("y",)
    half_fields = ("a", "b", "y")
    a: Tensor
    b: Tensor
    y: Tensor


class Add(_Binary):
    """``y = a + b``."""


class Clamp(Unary):
    """``y = x`` held within ``-limit`` and ``limit``, or 0 where x is not finite. ``y`` may be ``x``."""

    limit: float


class Multiply(_Binary):
    """``y = a * b``, where ``b`` is shaped like ``a``, or is (N, 1, 1, C), (1, 1, 1, C) or (N, H, W, 1)."""

    accumulate: bool = False


class SumProducts(_Binary):
    """Sums ``a * b`` down to the shape of ``y``: (N, 1, 1, C), (1, 1, 1, C) or (N, H, W, 1)."""

    accumulate: bool = False


class Permute(Unary):
    """A strided copy, over at most six axes.

    For every index within ``sizes``, the element ``index . x_steps`` past the first of ``x`` goes to
    ``index . y_steps`` past the first of ``y``. The steps stand in for the tensors' shapes and pitches.
    No element of ``y`` is reached twice, and one that is not reached is left as it is.
    """

    sizes: tuple[int, ...]
    x_steps: tuple[int, ...]
    y_steps: tuple[int, ...]
    accumulate: bool = False


# Each input's share is e / (1e-4 + e summed over the inputs), except under "none".
ShareRule = Literal[
    "none",  # the weight itself
    "relu",  # e = max(w, 0.001)
    "softmax",  # e = exp(w - the largest w of the inputs)
]


class ShortcutWeights(Op):
    """Turns ``weights`` (1, 1, inputs, C or 1) into ``shares`` (1, 1, inputs, C). Both are contiguous."""

    outputs = ("shares",)
    weights: Tensor
    shares: Tensor
    rule: ShareRule


class ShortcutWeightsGrad(Op):
    """Darknet's approximate gradient. All three tensors are contiguous.

    Adds ``dshares`` times 1 (none), the share (relu) or share * (1 - share) (softmax) to ``dweights``,
    summed over the channels where there is one weight per input.
    """

    outputs = ("dweights",)
    dshares: Tensor
    shares: Tensor
    dweights: Tensor
    rule: ShareRule
