"""The update of one parameter, as ``ops.Update`` defines it. ``d`` is its gradient with the decay in it."""

import math

from darknet_py.scalar.common import ONE, Real, clamp, inlined


@inlined
def sgd(d: Real, velocity: Real, momentum: Real, nesterov: int, limit: Real) -> tuple[Real, Real]:
    """Return the step, not yet multiplied by the learning rate, and the new velocity."""
    total = clamp(velocity + d, -limit, limit)
    return (d + momentum * total if nesterov else total), momentum * total


@inlined
def adam_moments(d: Real, velocity: Real, squares: Real, beta1: Real, beta2: Real) -> tuple[Real, Real]:
    return beta1 * velocity + (ONE - beta1) * d, beta2 * squares + (ONE - beta2) * d * d


@inlined
def adam_step(velocity: Real, squares: Real, first: Real, second: Real, epsilon: Real) -> Real:
    return velocity * first / (math.sqrt(squares * second) + epsilon)
