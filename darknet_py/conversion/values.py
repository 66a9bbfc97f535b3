"""Maps symbolic tensors to ONNX values. Ops write into NHWC buffers, while values are NCHW and immutable."""

from typing import NamedTuple

import numpy as np

from darknet_py.conversion.graph import Graph
from darknet_py.ops.backend import Backend
from darknet_py.ops.tensor import Buffer, Shape, Tensor

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


class _Run(NamedTuple):
    """Channels ``first`` to ``end`` of a buffer, out of a value that was written to ``span``."""

    first: int
    end: int
    value: str
    span: tuple[int, int]


class Values:
    """The ONNX values that each buffer holds so far."""

    def __init__(self, graph: Graph, backend: Backend) -> None:
        self.graph, self.backend = graph, backend
        self._shapes: dict[Buffer, Shape] = {}
        self._runs: dict[Buffer, list[_Run]] = {}
        self._backgrounds: dict[Buffer, float] = {}

    def __contains__(self, tensor: Tensor) -> bool:
        """Whether a tensor depends on the image. The back end holds all others."""
        return tensor.buffer in self._runs

    def __getitem__(self, tensor: Tensor) -> str:
        if _whole(tensor) != (written := self._shapes[tensor.buffer]):
            memory = self.graph.transposed(self._channels(tensor.buffer, 0, written.channels), TO_NHWC)
            assert tensor.shape.size == written.size
            return self.graph.transposed(self.graph.reshaped(memory, tensor.shape), TO_NCHW)
        return self._channels(tensor.buffer, tensor.offset, tensor.offset + tensor.shape.channels)

    def store(self, tensor: Tensor, value: str, accumulate: bool = False) -> None:
        if accumulate:
            value = self.graph.node("Add", self[tensor], value)
        first, end = tensor.offset, tensor.offset + tensor.shape.channels
        if tensor.shape.size == tensor.buffer.size or tensor not in self:
            self._shapes[tensor.buffer], self._runs[tensor.buffer] = _whole(tensor), []
        assert self._shapes[tensor.buffer] == _whole(tensor)
        self._runs[tensor.buffer] = [
            *self._within(tensor.buffer, 0, first),
            _Run(first, end, value, (first, end)),
            *self._within(tensor.buffer, end, tensor.pitch),
        ]

    def fill(self, tensor: Tensor, value: float) -> None:
        """Note a constant fill. The batch size is unknown, so it becomes padding around later writes."""
        assert tensor.shape.size == tensor.buffer.size and tensor not in self
        self._backgrounds[tensor.buffer] = value

    def constant(self, tensor: Tensor) -> np.ndarray:
        """Read a constant tensor, in NHWC order."""
        assert tensor not in self
        return self.backend.read(tensor)

    def _within(self, buffer: Buffer, first: int, end: int) -> list[_Run]:
        cut = (run._replace(first=max(run.first, first), end=min(run.end, end)) for run in self._runs[buffer])
        return [run for run in cut if run.first < run.end]

    def _channels(self, buffer: Buffer, first: int, end: int) -> str:
        runs = self._within(buffer, first, end)
        parts = [
            run.value
            if (run.first, run.end) == run.span
            else self.graph.sliced(run.value, 1, run.first - run.span[0], run.end - run.span[0])
            for run in runs
        ]
        joined, before, after = self.graph.joined(parts, 1), runs[0].first - first, end - runs[-1].end
        if not (before or after):
            return joined
        return self.graph.padded(joined, (0, before, 0, 0), (0, after, 0, 0), self._backgrounds[buffer])


def nchw(shape: Shape) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in TO_NCHW)


def _whole(tensor: Tensor) -> Shape:
    """Return the shape of a tensor's whole buffer, as that tensor sees it."""
    return tensor.shape._replace(channels=tensor.pitch)
