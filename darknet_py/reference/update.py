"""The optimiser's step."""

import numpy as np

from darknet_py import ops
from darknet_py.ops.base import Counter, Value
from darknet_py.reference.memory import Memory, kernel


@kernel
def update(op: ops.Update, memory: Memory) -> None:
    iteration, values = memory.vector(op.clock.counters)[Counter.ITERATION], memory.vector(op.clock.values)
    for segment in op.segments:
        if iteration < segment.wait:
            continue
        run = slice(segment.start, segment.start + segment.length)
        weights, gradient, velocity = (
            memory.vector(t)[run] for t in (op.parameters, op.gradients, op.velocity)
        )
        rate = values[Value.RATE] * segment.rate
        downhill = gradient - segment.decay * op.batch * weights
        if segment.adam:
            assert op.squares is not None
            squares = memory.vector(op.squares)[run]
            velocity[:] = op.beta1 * velocity + (1 - op.beta1) * downhill
            squares[:] = op.beta2 * squares + (1 - op.beta2) * downhill**2
            spread = np.sqrt(squares * values[Value.ADAM_SECOND]) + op.epsilon
            weights += rate * velocity * values[Value.ADAM_FIRST] / spread
        else:
            step = np.clip(velocity + downhill, -segment.step_limit, segment.step_limit)
            velocity[:] = op.momentum * step
            weights += rate / op.batch * (downhill + op.momentum * step if op.nesterov else step)
        weights[:] = np.clip(weights, -segment.weight_limit, segment.weight_limit)
        gradient[:] = 0
