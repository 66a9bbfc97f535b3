"""The optimiser's step, over the whole flat buffer of parameters."""

from typing import NamedTuple

from darknet_py.ops.base import Clock, Op
from darknet_py.ops.tensor import Tensor


class Segment(NamedTuple):
    """How one run of the flat buffer is updated. What no segment covers is frozen."""

    start: int
    length: int
    rate: float = 1.0  # Multiplies the clock's rate.
    decay: float = 0.0
    adam: int = 0
    wait: int = 0  # Left alone, with its gradient piling up, while ``Counter.ITERATION`` is below this.
    step_limit: float = float("inf")
    weight_limit: float = float("inf")


class Update(Op):
    """The optimiser's step.

    With ``d = gradient - decay * batch * w``, and ``rate`` the clock's times the segment's::

        SGD:   u = velocity + d, held within step_limit;  velocity = momentum * u
               w += rate / batch * (d + momentum * u if nesterov else u)
        Adam:  velocity = beta1 * velocity + (1 - beta1) * d;  squares = beta2 * squares + (1 - beta2) * d * d
               w += rate * velocity * ADAM_FIRST / (sqrt(squares * ADAM_SECOND) + epsilon)

    Then ``w`` is held within ``weight_limit``, and the gradient is set to zero. A NaN stays a NaN.
    """

    outputs = ("parameters", "gradients", "velocity", "squares")
    parameters: Tensor
    gradients: Tensor
    velocity: Tensor
    segments: tuple[Segment, ...]
    clock: Clock
    batch: int
    momentum: float
    nesterov: bool = False
    squares: Tensor | None = None  # Needed when a segment uses Adam.
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-6
