"""The optimiser's step, in one launch. Each block takes a run of parameters from one segment."""

from typing import NamedTuple

import numpy as np
from numba import cuda

from darknet_py import ops
from darknet_py.cuda.kernel import THREADS, Floats, FloatsOut, In, Kernel, Words
from darknet_py.cuda.kernels.indexing import load
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.ops.base import Counter, Value
from darknet_py.scalar.common import ZERO, clamp
from darknet_py.scalar.update import adam_moments, adam_step, sgd
from darknet_py.tensor import Buffer, Tensor, vector

_RUN = 8 * THREADS
_ITERATION = Counter.ITERATION.value
_RATE, _ADAM_FIRST, _ADAM_SECOND = Value.RATE.value, Value.ADAM_FIRST.value, Value.ADAM_SECOND.value
_START, _END, _WAIT, _SEGMENT = range(4)  # The columns of ``runs``,
_OWN_RATE, _DECAY, _ADAM, _STEP_LIMIT, _WEIGHT_LIMIT = range(5)  # and of ``segments``.


class _Optimiser(NamedTuple):
    batch: float
    momentum: float
    nesterov: bool
    beta1: float
    beta2: float
    epsilon: float


@Kernel
def update(
    parameters: FloatsOut,
    gradients: FloatsOut,
    velocity: FloatsOut,
    squares: FloatsOut,
    runs: Words,
    segments: In,
    counters: Words,
    values: Floats,
    rule: _Optimiser,
) -> None:
    run = 4 * cuda.blockIdx.x
    if counters[_ITERATION] < runs[run + _WAIT]:
        return
    segment = runs[run + _SEGMENT]
    rate, decay = (
        values[_RATE] * load(segments, segment, _OWN_RATE),
        load(segments, segment, _DECAY) * rule.batch,
    )
    step_limit, weight_limit = load(segments, segment, _STEP_LIMIT), load(segments, segment, _WEIGHT_LIMIT)
    adam = load(segments, segment, _ADAM) != ZERO
    for at in range(runs[run + _START] + cuda.threadIdx.x, runs[run + _END], THREADS):
        weight = parameters[at]
        d = gradients[at] - decay * weight
        if adam:
            mean, square = adam_moments(d, velocity[at], squares[at], rule.beta1, rule.beta2)
            weight += rate * adam_step(mean, square, values[_ADAM_FIRST], values[_ADAM_SECOND], rule.epsilon)
            velocity[at], squares[at] = mean, square
        else:
            step, velocity[at] = sgd(d, velocity[at], rule.momentum, rule.nesterov, step_limit)
            weight += rate / rule.batch * step
        parameters[at], gradients[at] = clamp(weight, -weight_limit, weight_limit), ZERO


@lower.register
def _update(op: ops.Update, scratch: Scratch) -> Launches:
    rows = [
        (
            start,
            min(start + _RUN, segment.start + segment.length),
            min(max(segment.wait, 0), 2**32 - 1),
            number,
        )
        for number, segment in enumerate(op.segments)
        for start in range(segment.start, segment.start + segment.length, _RUN)
    ]
    if not rows:
        return
    table = np.array(rows, np.uint32).ravel()
    runs = Tensor(Buffer("runs", table.size, "uint32", initial=table), 0, vector(table.size), table.size)
    options = [(s.rate, s.decay, s.adam, s.step_limit, s.weight_limit) for s in op.segments]
    tables = runs, Tensor.constant("segments", np.array(options)), op.clock.counters, op.clock.values
    rule = _Optimiser(op.batch, op.momentum, op.nesterov, op.beta1, op.beta2, op.epsilon)
    yield update.on((len(rows), 1, 1), op.parameters, op.gradients, op.velocity, op.squares, *tables, rule)
