"""Lays the temporary buffers out in one arena, where those that are never alive together overlap."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from darknet_py.ops import Op
from darknet_py.ops.tensor import HALVES, Buffer, Tensor

_ALIGNMENT = 32  # In floats: a cache line of a GPU, or two of a CPU.


@dataclass(frozen=True)
class Layout:
    """Where each buffer lies in the arena. Offsets count floats, whatever a buffer holds."""

    offsets: dict[Buffer, int]
    size: int

    def mover(self, arena: Buffer) -> Callable[[Tensor], Tensor]:
        names = {dtype: Buffer(arena.name, 2 * arena.size, dtype, within=arena) for dtype in HALVES}

        def move(tensor: Tensor) -> Tensor:
            if tensor.buffer not in self.offsets:
                return tensor
            home = names.get(tensor.buffer.dtype, arena)
            start = self.offsets[tensor.buffer] * arena.itemsize // home.itemsize
            return replace(tensor, buffer=home, offset=start + tensor.offset)

        return move


def lay_out(steps: list[Op], inputs: Iterable[Tensor], results: Iterable[Tensor]) -> Layout:
    """Place the buffers largest first, each at the lowest offset that is free for all of its life."""
    uses = [
        *((-1, tensor) for tensor in inputs),
        *((time, tensor) for time, op in enumerate(steps) for _, tensor in op.tensors()),
        *((len(steps), tensor) for tensor in results),
    ]
    lives: dict[Buffer, list[int]] = {}
    for time, tensor in uses:
        if tensor.buffer.temporary:
            lives.setdefault(tensor.buffer, [time, time])[1] = time

    buffers = sorted(lives, key=lambda buffer: -buffer.size * buffer.itemsize)
    born, dies = np.array([lives[buffer] for buffer in buffers]).reshape(-1, 2).T
    starts, ends = np.zeros((2, len(buffers)), np.int64)
    for index, buffer in enumerate(buffers):
        size = -(-buffer.size * buffer.itemsize // (4 * _ALIGNMENT)) * _ALIGNMENT
        rivals = np.flatnonzero((born[:index] <= dies[index]) & (dies[:index] >= born[index]))
        rivals = rivals[np.argsort(starts[rivals])]
        gap_starts = np.maximum.accumulate(np.append(0, ends[rivals]))
        fits = np.append(gap_starts[:-1] + size <= starts[rivals], True)
        starts[index] = gap_starts[fits.argmax()]
        ends[index] = starts[index] + size
    return Layout(dict(zip(buffers, starts.tolist(), strict=True)), int(ends.max(initial=0)))
