"""Drops the backward pass's copies, by leaving a gradient where it already is.

A shortcut copies its gradient to both of its inputs. So does a layer with only a bias, to its raw output.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from darknet_py import ops
from darknet_py.ops.convolution import Product
from darknet_py.ops.strips import StripConvGrads
from darknet_py.ops.tensor import Buffer, Tensor
from darknet_py.plan.channels import channel_bits

_TAKE_ANY_PITCH = ops.Copy, ops.NormActGrad, Product, StripConvGrads


class _Use(NamedTuple):
    time: float
    tensor: Tensor
    writes: bool
    movable: bool


def without_copies(steps: list[ops.Op], results: Iterable[Tensor]) -> list[ops.Op]:
    """Return the ops with each copy's source standing in for its target, wherever no reader could tell."""
    uses, kept = _uses(steps, results), list[ops.Op]()
    moved: dict[Tensor, Tensor] = {}

    def later(tensor: Tensor, time: int) -> list[_Use]:
        bits = channel_bits(tensor)
        return [use for use in uses[tensor.buffer] if use.time > time and channel_bits(use.tensor) & bits]

    for time, op in enumerate(steps):
        op = op.map_tensors(lambda tensor: moved.get(tensor, tensor))
        x, y = _copied(op) or (None, None)
        if x and y and y not in moved.values() and _can_share(later(x, time), later(y, time), y):
            moved[y] = x
            uses[x.buffer] += [use._replace(tensor=x) for use in later(y, time)]
            if isinstance(op, ops.NormActGrad):  # It still sums the bias's gradient.
                kept.append(replace(op, z=x, dz=x))
        else:
            kept.append(op)
    return kept


def _uses(steps: list[ops.Op], results: Iterable[Tensor]) -> defaultdict[Buffer, list[_Use]]:
    uses: defaultdict[Buffer, list[_Use]] = defaultdict(list)
    for time, op in enumerate(steps):
        for name, tensor in op.tensors():
            uses[tensor.buffer].append(
                _Use(time, tensor, name in op.outputs, isinstance(op, _TAKE_ANY_PITCH))
            )
    for tensor in results:
        uses[tensor.buffer].append(_Use(math.inf, tensor, writes=False, movable=False))
    return uses


def _copied(op: ops.Op) -> tuple[Tensor, Tensor] | None:
    """Return the source and the target, if the op writes one temporary's values unchanged to another."""
    if type(op) is ops.Copy and op.scale == 1 and not op.accumulate:
        x, y = op.x, op.y
    elif isinstance(op, ops.NormActGrad) and op.activation == "linear" and not op.norm:
        x, y = op.dy, op.dz
    else:
        return None
    return (x, y) if x.buffer.temporary and y.buffer.temporary and x.buffer.dtype == y.buffer.dtype else None


def _can_share(source: list[_Use], target: list[_Use], y: Tensor) -> bool:
    """Whether neither tensor is written while the other is still in use."""
    if not all(use.movable and use.tensor == y for use in target):
        return False
    return not any(
        write.writes and write.time <= max((use.time for use in other), default=-1)
        for own, other in ((source, target), (target, source))
        for write in own
    )
