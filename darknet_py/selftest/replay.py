"""Checks what no op's case can: that each replay of a program takes its own inputs and gives its results."""

import numpy as np

from darknet_py import ops
from darknet_py.ops.backend import Backend
from darknet_py.ops.tensor import Tensor, vector

_LENGTH = 2**22  # Sending this takes long enough that a missing wait shows.
_RUNS = 6


def replay_problem(backend: Backend) -> str | None:
    x = Tensor.new("x", vector(_LENGTH))
    tail = x.window(_LENGTH - 4, vector(4))
    y = Tensor.new("y", vector(4))
    total = Tensor.new("sum", vector(4))
    program = backend.compile([ops.Copy(tail, y), ops.Copy(tail, total, accumulate=True)])
    for run in range(1, _RUNS + 1):
        (result,) = backend.exchange(program, {x: np.full(_LENGTH, run, np.float32)}, [y])
        if (result != run).any():
            return f"replay: run {run} did not give its own results"
    if (backend.read(total) != sum(range(_RUNS + 1))).any():
        return "replay: the work after a run's results did not get that run's inputs"
    return None
