"""The optimiser's step, in one launch. Each block takes a run of parameters from one segment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import cuda

from darknet_py import ops
from darknet_py.cuda.kernel import THREADS, Floats, FloatsOut, In, Kernel, Words
from darknet_py.cuda.kernels.indexing import load
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.ops.base import Counter, Value
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import ZERO, Real, clamp, inlined
from darknet_py.scalar.update import adam_moments, adam_step, sgd

_RUN = 8 * THREADS
_ITERATION = Counter.ITERATION.value
_RATE, _ADAM_FIRST, _ADAM_SECOND = Value.RATE.value, Value.ADAM_FIRST.value, Value.ADAM_SECOND.value
_START, _END, _WAIT, _SEGMENT = range(4)  # The columns of ``runs``.


class Optimiser(NamedTuple):
    """The optimiser's settings, as the kernel takes them."""

    parameters: FloatsOut
    gradients: FloatsOut
    velocity: FloatsOut
    squares: FloatsOut
    segments: In  # A row for each, with the fields of ``Rule``.
    counters: Words
    values: Floats
    batch: float
    momentum: float
    nesterov: bool
    beta1: float
    beta2: float
    epsilon: float


class Rule(NamedTuple):
    """How one segment is updated in this iteration."""

    rate: Real
    decay: Real
    adam: bool
    step_limit: Real
    weight_limit: Real


def optimiser_of(op: ops.Update) -> Optimiser:
    table = np.array([[getattr(segment, name) for name in Rule._fields] for segment in op.segments])
    buffers = op.parameters, op.gradients, op.velocity, op.squares, Tensor.constant("segments", table)
    options = op.batch, op.momentum, op.nesterov, op.beta1, op.beta2, op.epsilon
    return Optimiser(*buffers, op.clock.counters, op.clock.values, *options)  # type: ignore[arg-type]


def wait_of(segment: ops.Segment) -> int:
    return min(max(segment.wait, 0), 2**32 - 1)


def words(name: str, rows: Sequence[Sequence[int]]) -> Tensor:
    return Tensor.constant(name, np.array(rows, np.uint32).ravel(), "uint32")


@inlined
def waits(optimiser: Optimiser, wait: int) -> bool:
    return optimiser.counters[_ITERATION] < wait


@inlined
def rule_of(optimiser: Optimiser, segment: int) -> Rule:
    table = optimiser.segments
    rate, decay = optimiser.values[_RATE] * load(table, segment, 0), load(table, segment, 1) * optimiser.batch
    return Rule(
        rate, decay, load(table, segment, 2) != ZERO, load(table, segment, 3), load(table, segment, 4)
    )


@inlined
def take_step(optimiser: Optimiser, rule: Rule, at: int, gradient: Real) -> Real:
    """Updates one parameter, and returns it."""
    velocity, squares, values = optimiser.velocity, optimiser.squares, optimiser.values
    weight = optimiser.parameters[at]
    d = gradient - rule.decay * weight
    if rule.adam:
        mean, square = adam_moments(d, velocity[at], squares[at], optimiser.beta1, optimiser.beta2)
        step = adam_step(mean, square, values[_ADAM_FIRST], values[_ADAM_SECOND], optimiser.epsilon)
        weight += rule.rate * step
        velocity[at], squares[at] = mean, square
    else:
        step, velocity[at] = sgd(d, velocity[at], optimiser.momentum, optimiser.nesterov, rule.step_limit)
        weight += rule.rate / optimiser.batch * step
    weight = clamp(weight, -rule.weight_limit, rule.weight_limit)
    optimiser.parameters[at], optimiser.gradients[at] = weight, ZERO
    return weight


@Kernel
def update(optimiser: Optimiser, runs: Words) -> None:
    run = 4 * cuda.blockIdx.x
    if waits(optimiser, runs[run + _WAIT]):
        return
    rule = rule_of(optimiser, runs[run + _SEGMENT])
    for at in range(runs[run + _START] + cuda.threadIdx.x, runs[run + _END], THREADS):
        take_step(optimiser, rule, at, optimiser.gradients[at])


@lower.register
def _update(op: ops.Update, scratch: Scratch) -> Launches:
    rows = [
        (start, min(start + _RUN, segment.start + segment.length), wait_of(segment), number)
        for number, segment in enumerate(op.segments)
        for start in range(segment.start, segment.start + segment.length, _RUN)
    ]
    if rows:
        yield update.on((len(rows), 1, 1), optimiser_of(op), words("runs", rows))
