"""Merges what follows a convolution into it, where nothing else reads the values in between."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from darknet_py import ops
from darknet_py.ops.tensor import Tensor


def fuse(steps: list[ops.Op], results: Iterable[Tensor]) -> list[ops.Op]:
    readers = Counter(tensor.buffer for tensor in (*results, *(x for op in steps for x in op.reads())))
    fused: list[ops.Op] = []
    for op in steps:
        last = fused[-1] if fused else None
        if isinstance(last, ops.Conv) and readers[last.y.buffer] == 1 and (merged := _merged(last, op)):
            fused[-1] = merged
        else:
            fused.append(op)
    return fused


def _merged(conv: ops.Conv, op: ops.Op) -> ops.Conv | None:
    if conv.residual:
        return None
    bare = conv.bias is None and conv.norm is None and conv.activation == "linear"
    if isinstance(op, ops.NormAct) and op.z == conv.y and bare:
        return replace(conv, y=op.y, bias=op.bias, norm=op.norm, activation=op.activation)
    if isinstance(op, ops.Add) and op.a == conv.y:
        return replace(conv, y=op.y, residual=op.b)
    return None
