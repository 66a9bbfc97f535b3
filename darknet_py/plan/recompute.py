"""Works activations out again in the backward pass, so that they need not be kept until then.

A layer keeps its raw output for its own gradient anyway. One more cheap pass over that saves nearly half
of the arena.
"""

from collections import defaultdict
from dataclasses import replace

from darknet_py import ops
from darknet_py.ops.tensor import Buffer, Tensor
from darknet_py.plan.channels import channel_bits


def recompute(forward: list[ops.Op], backward: list[ops.Op]) -> list[ops.Op]:
    """The backward pass, with each activation made again in a new buffer just before it is first read."""
    makers = _repeatable(forward, backward)
    copies = {buffer: replace(buffer, name=f"{buffer.name} again") for buffer in makers}
    result: list[ops.Op] = []

    def renamed(tensor: Tensor) -> Tensor:
        return replace(tensor, buffer=copies[tensor.buffer]) if tensor.buffer in copies else tensor

    def add(op: ops.Op) -> None:
        for x in op.reads():
            due = [each for each in makers.get(x.buffer, ()) if channel_bits(each.y) & channel_bits(x)]
            for maker in due:
                makers[x.buffer].remove(maker)
                add(replace(maker, layer=op.layer))
        result.append(op.map_tensors(renamed))

    for op in backward:
        add(op)
    return result


def _repeatable(forward: list[ops.Op], backward: list[ops.Op]) -> dict[Buffer, list[ops.NormAct | ops.Copy]]:
    """The buffers that can be filled again from what backward keeps anyway, and the ops that fill them."""
    kept = {x.buffer for op in backward for x in op.reads()}
    overwritten = {y.buffer for op in backward for y in op.writes()}
    writers: defaultdict[Buffer, list] = defaultdict(list)
    for op in forward:
        for y in op.writes():
            writers[y.buffer].append(op)

    def from_raw_output(op: ops.Op) -> bool:
        return isinstance(op, ops.NormAct) and op.z.buffer in kept

    def repeatable(op: ops.Op) -> bool:
        if not isinstance(op, ops.Copy) or op.accumulate:
            return from_raw_output(op)
        sources = writers.get(op.x.buffer)
        return sources is not None and all(map(from_raw_output, sources))

    return {
        buffer: found
        for buffer, found in writers.items()
        if buffer not in overwritten and all(map(repeatable, found))
    }
