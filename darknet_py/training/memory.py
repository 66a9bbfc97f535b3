"""The memory that a whole run takes: the step's, and the batches that the loader has ready."""

import math
from dataclasses import dataclass, replace

from darknet_py.architecture import Architecture
from darknet_py.backend import Backend
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.store import BUDGET
from darknet_py.errors import OutOfMemory
from darknet_py.footprint import Footprint
from darknet_py.system_memory import available_bytes
from darknet_py.tensor import DType

_BATCHES_IN_FLIGHT = 3
RUNTIME = 64 * 2**20  # The loaded kernels, the loader's threads and the chart.
_SPARE = 64 * 2**20  # For what no estimate sees, such as the allocator's waste.


@dataclass(frozen=True)
class MemoryNeed:
    step: Footprint
    subdivisions: int | None = None  # Those that this rank loads, if not all.
    ranks: int = 1  # Those that train on this machine.

    @classmethod
    def of(cls, architecture: Architecture, half: DType | None = None) -> "MemoryNeed":
        """At the largest size that ``random`` picks. ``dynamic_minibatch`` never takes more pixels."""
        width, height, _ = MultiScale(architecture.net, architecture.head.random, 0).shape(1)
        return cls(Footprint.of(architecture.resized(width, height), half))

    def of_rank(self, subdivisions: int, ranks: int) -> "MemoryNeed":
        """A rank with no subdivision still has the weights, and scores."""
        return replace(self, subdivisions=max(subdivisions, 1), ranks=max(ranks, 1))

    @property
    def total(self) -> int:
        net = self.step.architecture.net
        return self.step.bytes_for(net.mini_batch) + net.images_per_iteration * self._loaded_image + RUNTIME

    def check(self, backend: Backend, scoring: bool) -> int:
        """Refuse what cannot fit. Returns the bytes that decoded images may keep, out of what is left."""
        net, host = self.step.architecture.net, max(available_bytes() // self.ranks - _SPARE, 0)
        split = f" The memory is split among the {self.ranks} ranks on this machine." * (self.ranks > 1)
        if backend.name == "cpu":
            beside = self.step.packed_weights if scoring else 0
            if (left := host - self.total - beside) < 0:
                fix = self.step.advice(host - beside - RUNTIME, self._loaded_image)
                raise OutOfMemory(self.total + beside, host, fix + split)
        else:
            step, free = self.step.bytes_for(net.mini_batch), backend.free_bytes()
            room, on_host = math.inf if free is None else free, self.total - step
            if (left := host - on_host) < 0 or step > room:
                needed, found = (on_host, host) if left < 0 else (step, int(room))
                fix = self.step.advice(room, self._loaded_image, host - RUNTIME)
                raise OutOfMemory(needed, found, fix + split * (left < 0))
        return min(BUDGET, left // 4)

    @property
    def _loaded_image(self) -> int:
        """For each image of the whole batch."""
        architecture = self.step.architecture
        size, whole = (
            architecture.input_shape.size + 20 * architecture.head.max,
            architecture.net.subdivisions,
        )
        return _BATCHES_IN_FLIGHT * size * (self.subdivisions or whole) // whole
