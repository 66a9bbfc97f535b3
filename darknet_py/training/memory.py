"""The memory that a whole run takes: the step's, and the batches that the loader has ready."""

import math
from dataclasses import dataclass

from darknet_py.architecture import Architecture
from darknet_py.backend import Backend
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.store import BUDGET
from darknet_py.errors import OutOfMemory
from darknet_py.footprint import Footprint
from darknet_py.system_memory import available_bytes

_BATCHES_IN_FLIGHT = 3
_PROGRAM = 128 * 2**20  # Yet to be taken by the compiler, the loader's threads and the chart.


@dataclass(frozen=True)
class MemoryNeed:
    step: Footprint

    @classmethod
    def of(cls, architecture: Architecture) -> "MemoryNeed":
        """At the largest size that ``random`` picks. ``dynamic_minibatch`` never takes more pixels."""
        width, height, _ = MultiScale(architecture.net, architecture.head.random, 0).shape(1)
        return cls(Footprint.of(architecture.resized(width, height)))

    @property
    def total(self) -> int:
        net = self.step.architecture.net
        return self.step.bytes_for(net.mini_batch) + self._batches(net.images_per_iteration)

    def check(self, backend: Backend, scoring: bool) -> int:
        """Refuse what cannot fit. Returns the bytes that decoded images may keep, out of what is left."""
        net, host = self.step.architecture.net, max(available_bytes() - _PROGRAM, 0)
        step, batches = self.step.bytes_for(net.mini_batch), self._batches(net.images_per_iteration)
        if backend.name == "cpu":
            beside = self.step.packed_weights * scoring
            if (left := host - step - beside - batches) < 0:
                fix = self.step.advice(lambda batch: host - beside - self._batches(batch))
                raise OutOfMemory(host - left, host, fix)
        else:
            free = backend.free_bytes()
            room, left = math.inf if free is None else free, host - batches
            if left < 0 or step > room:
                fix = self.step.advice(lambda batch: room if self._batches(batch) <= host else 0)
                raise OutOfMemory(batches, host, fix) if left < 0 else OutOfMemory(step, int(room), fix)
        return min(BUDGET, left // 4)

    def _batches(self, batch: int) -> int:
        architecture = self.step.architecture
        return _BATCHES_IN_FLIGHT * batch * (architecture.input_shape.size + 20 * architecture.head.max)
