"""The kernel of the optimiser's step."""

from collections.abc import Iterator
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.pointers import Counters, Floats
from darknet_py.cpu.simd import full, load, store_first
from darknet_py.cpu.steps import SMALL_TASK, Context, Step, lowers, parts
from darknet_py.cpu.target import LINE
from darknet_py.ops.base import Counter, Value
from darknet_py.scalar.common import clamp
from darknet_py.scalar.update import adam_moments, adam_step, sgd

_ITERATION, _RATE = Counter.ITERATION.value, Value.RATE.value
_FIRST, _SECOND = Value.ADAM_FIRST.value, Value.ADAM_SECOND.value


class Optimiser(NamedTuple):
    """The optimiser's settings, as the kernel takes them."""

    parameters: Floats
    gradients: Floats
    velocity: Floats
    squares: Floats
    batch: float
    momentum: float
    nesterov: int
    beta1: float
    beta2: float
    epsilon: float


@Kernel
def _update(
    task: int, scratch: Floats, state: Optimiser, segment: ops.Segment, counters: Counters, values: Floats
) -> None:
    if counters[_ITERATION] < segment.wait:
        return
    rate = values[_RATE] * segment.rate
    first = segment.start + task * SMALL_TASK
    end = segment.start + segment.length
    for at in range(first, min(first + SMALL_TASK, end), LINE):
        weight, velocity = load(state.parameters + at, LINE), load(state.velocity + at, LINE)
        d = load(state.gradients + at, LINE) - segment.decay * state.batch * weight
        if segment.adam:
            velocity, squares = adam_moments(
                d, velocity, load(state.squares + at, LINE), state.beta1, state.beta2
            )
            weight += rate * adam_step(velocity, squares, values[_FIRST], values[_SECOND], state.epsilon)
            store_first(state.squares + at, squares, end - at)
        else:
            step, velocity = sgd(d, velocity, state.momentum, state.nesterov, segment.step_limit)
            weight += rate / state.batch * step
        store_first(
            state.parameters + at, clamp(weight, -segment.weight_limit, segment.weight_limit), end - at
        )
        store_first(state.velocity + at, velocity, end - at)
        store_first(state.gradients + at, full(LINE, 0), end - at)


@lowers(ops.Update)
def _lower_update(op: ops.Update, context: Context) -> Iterator[Step]:
    state = Optimiser(*(getattr(op, name) for name in Optimiser._fields))
    for segment in op.segments:
        yield Step(
            _update, parts(segment.length, SMALL_TASK), (state, segment, op.clock.counters, op.clock.values)
        )
