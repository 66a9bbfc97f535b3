"""Drops the ops whose results nobody uses, such as the gradient of the image or of a frozen layer."""

from collections import defaultdict
from collections.abc import Iterable

from darknet_py.ops import Op
from darknet_py.ops.tensor import Buffer, Tensor
from darknet_py.plan.channels import channel_bits


def prune(steps: list[Op], results: Iterable[Tensor]) -> list[Op]:
    wanted: defaultdict[Buffer, int] = defaultdict(int)
    for tensor in results:
        wanted[tensor.buffer] |= channel_bits(tensor)
    kept = []
    for op in reversed(steps):
        if any(not y.buffer.temporary or wanted[y.buffer] & channel_bits(y) for y in op.writes()):
            kept.append(op)
            for x in op.reads():
                wanted[x.buffer] |= channel_bits(x)
    return kept[::-1]
