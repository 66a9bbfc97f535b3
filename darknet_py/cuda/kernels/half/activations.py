"""Batch norm and the common activations, on a chunk. Other activations are left to the portable kernels.

With the exact ``exp`` and division of ``scalar/``, mish would take longer than its memory traffic.
"""

import math
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cuda.kernel import Floats
from darknet_py.cuda.kernels.half.formats import Array
from darknet_py.cuda.kernels.half.instructions import exp2, inverse_root, reciprocal
from darknet_py.cuda.toolchain import present, unroll
from darknet_py.ops.half import CHUNK
from darknet_py.ops.normalization import EPSILON
from darknet_py.scalar.activations import RECTIFIERS, rectified, rectified_slope
from darknet_py.scalar.common import ONE, TWO, ZERO, F, Real, inlined

_RECTIFIER, _MISH, _SWISH, _LOGISTIC = range(4)
KINDS = dict.fromkeys(RECTIFIERS, _RECTIFIER) | {"mish": _MISH, "swish": _SWISH, "logistic": _LOGISTIC}
_LOG2_E = F(math.log2(math.e))
_STRAIGHT = F(20)  # From here on, mish is its input.


class Epilogue(NamedTuple):
    """The epilogue of a convolution: batch norm and bias. Any of the tensors may be absent."""

    scale: Floats
    mean: Floats
    variance: Floats
    bias: Floats
    kind: int
    below: float  # A rectifier's slope below zero.


NO_FINISH = Epilogue(None, None, None, None, _RECTIFIER, 1.0)


def epilogue_of(op: ops.Conv | ops.NormAct | ops.NormActGrad) -> Epilogue:
    scale, mean, variance = (op.norm.scale, op.norm.mean, op.norm.variance) if op.norm else (None, None, None)
    return Epilogue(scale, mean, variance, op.bias, KINDS[op.activation], RECTIFIERS.get(op.activation, 0.0))


@inlined
def inverse_deviation(epilogue: Epilogue, channel: int) -> Real:
    return inverse_root(epilogue.variance[channel] + F(EPSILON))


@inlined
def fold(epilogue: Epilogue, first: int, wanted: bool, lines: Array) -> None:
    """Fold batch norm and bias into ``lines[0] * z + lines[1]``, for a chunk of channels."""
    for i in range(CHUNK):
        lines[0, i], lines[1, i] = ONE, ZERO
        unroll()
    if wanted and present(epilogue.bias):
        for i in range(CHUNK):
            lines[1, i] = epilogue.bias[first + i]
            unroll()
    if wanted and present(epilogue.scale):
        for i in range(CHUNK):
            lines[0, i] = epilogue.scale[first + i] * inverse_deviation(epilogue, first + i)
            lines[1, i] -= lines[0, i] * epilogue.mean[first + i]
            unroll()


@inlined
def _gate(x: Real) -> Real:
    return reciprocal(ONE + exp2(-_LOG2_E * x))


@inlined
def _mish_parts(x: Real) -> tuple[Real, Real, Real]:
    e = exp2(_LOG2_E * min(x, _STRAIGHT))
    n = e * (e + TWO)
    return e, n, reciprocal(n + TWO)


@inlined
def activate(values: Array, epilogue: Epilogue, lines: Array) -> None:
    """Turn z into the layer's output, in place."""
    if epilogue.kind == _RECTIFIER:
        for i in range(CHUNK):
            values[i] = rectified(lines[0, i] * values[i] + lines[1, i], epilogue.below)
            unroll()
    elif epilogue.kind == _MISH:
        for i in range(CHUNK):
            x = lines[0, i] * values[i] + lines[1, i]
            _, n, inverse = _mish_parts(x)
            values[i] = x * (n * inverse)
            unroll()
    else:
        for i in range(CHUNK):
            x = lines[0, i] * values[i] + lines[1, i]
            values[i] = _gate(x) * (x if epilogue.kind == _SWISH else ONE)
            unroll()


@inlined
def apply_slopes(deltas: Array, z: Array, epilogue: Epilogue, lines: Array) -> None:
    """Turn the gradient after the activation into the gradient before it, in place."""
    if epilogue.kind == _RECTIFIER:
        for i in range(CHUNK):
            deltas[i] *= rectified_slope(lines[0, i] * z[i] + lines[1, i], epilogue.below)
            unroll()
    elif epilogue.kind == _MISH:
        for i in range(CHUNK):
            x = lines[0, i] * z[i] + lines[1, i]
            e, n, inverse = _mish_parts(x)
            deltas[i] *= (n + F(4) * x * (e * (e + ONE) * inverse)) * inverse
            unroll()
    else:
        for i in range(CHUNK):
            x = lines[0, i] * z[i] + lines[1, i]
            gate = _gate(x)
            deltas[i] *= gate + x * gate * (ONE - gate) if epilogue.kind == _SWISH else gate * (ONE - gate)
            unroll()
