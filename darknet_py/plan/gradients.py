"""Gradient buffers, and the pass that decides who overwrites one and who adds to it."""

import math
from dataclasses import replace

from darknet_py import ops
from darknet_py.ops.tensor import Buffer, Shape, Tensor
from darknet_py.plan.channels import channel_bits, runs


class Gradients:
    """Gives each buffer a twin, in which every tensor's gradient lies where the tensor does."""

    def __init__(self, persistent: dict[Buffer, Buffer]) -> None:
        self._twins = dict(persistent)
        self._widths: dict[Buffer, int] = {}  # Of each temporary twin: its channels, if it is ever sliced.

    def of(self, tensor: Tensor) -> Tensor:
        source = tensor.buffer
        if source not in self._twins:
            self._twins[source] = Buffer(f"d{source.name}", source.size, temporary=True)
        twin = self._twins[source]
        if twin.temporary:
            self._widths[twin] = max(self._widths.get(twin, 0), tensor.pitch)
        return replace(tensor, buffer=twin)

    def start_sums(self, steps: list[ops.Op], overwrite: bool) -> list[ops.Op]:
        """Let the first op that adds to some channels overwrite them, and zero what is used before that."""
        written = dict.fromkeys(self._widths, 0)
        result: list[ops.Op] = []
        for op in steps:
            target = op.writes()[0]
            untouched = target.buffer in written and not written[target.buffer] & channel_bits(target)
            if overwrite and untouched and getattr(op, "accumulate", False) and _reaches_all(op):
                op = replace(op, accumulate=False)  # type: ignore[call-arg]
                written[target.buffer] |= channel_bits(target)
            for tensor in (*op.reads(), target):
                if tensor.buffer in written:
                    result += self._zeroes(tensor, written[tensor.buffer], op.layer)
                    written[tensor.buffer] |= channel_bits(tensor)
            result.append(op)
        return result

    def _zeroes(self, tensor: Tensor, written: int, layer: int) -> list[ops.Op]:
        buffer, width = tensor.buffer, self._widths[tensor.buffer]
        whole = Tensor(buffer, 0, Shape(1, 1, buffer.size // width, width), width)
        missing = channel_bits(tensor) & ~written & ((1 << width) - 1)
        return [ops.Fill(whole.channels(*run), layer=layer) for run in runs(missing)]


def _reaches_all(op: ops.Op) -> bool:
    return not isinstance(op, ops.Permute) or math.prod(op.sizes) == op.y.shape.size
