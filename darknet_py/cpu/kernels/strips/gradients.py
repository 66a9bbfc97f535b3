"""What a small layer's backward pass has to do, whichever op asks for it."""

from typing import NamedTuple

from darknet_py import ops
from darknet_py.ops.strips import Activate, StripConvGrads, weights_of
from darknet_py.ops.tensor import Shape, Tensor

Gradient = ops.ConvGradInput | ops.ConvGradWeights | StripConvGrads


class Gradients(NamedTuple):
    """The operands, as ``StripConvGrads`` names them. Work whose result is None is left out."""

    window: ops.Window
    shape: Shape  # Of x.
    weights: Tensor  # Without dx, only its shape matters.
    dy: Tensor
    x: Tensor | None = None
    z: Tensor | None = None
    prologue: Activate | None = None
    dweights: Tensor | None = None
    dx: Tensor | None = None
    accumulate: bool = False
    dy_sums: Tensor | None = None
    dx_sums: Tensor | None = None
    epilogue: ops.NormActGrad | None = None

    @classmethod
    def of(cls, op: Gradient) -> "Gradients":
        shape = (op.dx if isinstance(op, ops.ConvGradInput) else op.x).shape
        epilogue = op.parts()[0] if isinstance(op, StripConvGrads) else None
        shared = {name: value for name, value in vars(op).items() if name in cls._fields}
        shared.update(shape=shape, weights=weights_of(op), epilogue=epilogue)
        return cls(**shared)
