"""Runs single ops on the reference back end, from NumPy arrays."""

import numpy as np

from darknet_py.ops import Clock
from darknet_py.ops.base import Counter, Value
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.reference.backend import ReferenceBackend

BACKEND = ReferenceBackend()
read = BACKEND.read


def tensor(values):
    """Holds ``values`` in float64. Their shape gains leading axes of 1."""
    values = np.asarray(values, float)
    result = Tensor.new("values", Shape(*(1,) * (4 - values.ndim), *values.shape))
    BACKEND.write(result, values)
    return result


def blank(shape):
    return tensor(np.full(shape, np.nan))


def clock(**settings):
    """Takes the names in ``Counter`` and ``Value``, in lower case."""
    result = Clock.new()
    for names, target in ((Counter, result.counters), (Value, result.values)):
        BACKEND.write(target, np.array([settings.pop(name.name.lower(), 0) for name in names]))
    assert not settings
    return result


def run(*ops):
    """The first output of the last op."""
    BACKEND.compile(ops).run()
    return read(ops[-1].writes()[0])
