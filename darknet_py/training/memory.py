"""The memory that a whole run takes: the step's, and the batches that the loader has ready."""

import math
from dataclasses import dataclass, replace

from darknet_py.dataset.augment import most_layers
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.store import MOST_ON_DEVICE
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.net_options import NetOptions
from darknet_py.ops.backend import Backend
from darknet_py.plan.budget import Budget, Need
from darknet_py.plan.footprint import Footprint
from darknet_py.plan.programs import KEPT_STEPS

_BATCHES_IN_FLIGHT = 2
RUNTIME = 144 * 2**20  # The loaded kernels, the images that are being decoded, and the chart's library.
_SPARE = 64 * 2**20  # For what no estimate sees, such as the allocator's waste.


@dataclass(frozen=True)
class MemoryNeed:
    step: Footprint
    sizes: int  # The input sizes whose programs are kept.
    subdivisions: int | None = None  # Those that this rank loads, if not all.
    ranks: int = 1  # Those that train on this machine.

    @classmethod
    def of(cls, architecture: Architecture, backend: Backend | None = None) -> "MemoryNeed":
        """Estimate at the largest size that ``random`` picks.

        ``dynamic_minibatch`` never takes more pixels.
        """
        scales = MultiScale(architecture.net, architecture.head.random, 0)
        width, height, _ = scales.shape(1)
        step = Footprint.of(
            architecture.resized(width, height), *((backend.half, backend.in_strips) if backend else ())
        )
        step = replace(step, per_image=step.per_image + _staged_image(step.architecture.net))
        return cls(step, min(len(scales.all_shapes()), KEPT_STEPS))

    def of_rank(self, subdivisions: int, ranks: int) -> "MemoryNeed":
        """Return one rank's need. A rank with no subdivision still holds the weights and helps to score."""
        return replace(self, subdivisions=max(subdivisions, 1), ranks=max(ranks, 1))

    @property
    def total(self) -> int:
        return sum(self._need(self._fixed))

    def check(self, backend: Backend, scoring: bool) -> Need:
        """Refuse what cannot fit. Returns the bytes that decoded images may keep, out of what is left."""
        budget = Budget.of(backend, self.ranks, _SPARE)
        fixed = self._fixed + (self.step.packed_weights if scoring and budget.unified else 0)
        need, rest = self._need(fixed), budget.after(Need(host=fixed))
        budget.require(need, lambda _: self.step.advice(rest, self._loaded_image))
        return self._image_cache(budget.after(need))

    def image_cache_on_cpu(self) -> int:
        """The most that decoded images would keep now, in a run on the CPU."""
        return sum(self._image_cache(Budget.of_cpu(spare=_SPARE).after(Need(self.total))))

    def _image_cache(self, left: Budget) -> Need:
        """Give decoded images a quarter of the host's spare memory, and half of a GPU's."""
        host, net = max(int(left.host), 0) // 4, self.step.architecture.net
        if left.unified or math.isinf(left.device):
            return Need(min(host, MOST_ON_DEVICE), max(host - MOST_ON_DEVICE, 0))
        return Need(max(int(left.device) - net.mini_batch * _staged_image(net), 0) // 2, host)

    def _need(self, fixed: int) -> Need:
        net = self.step.architecture.net
        return Need(
            self.step.bytes_for(net.mini_batch), fixed + net.images_per_iteration * self._loaded_image
        )

    @property
    def _fixed(self) -> int:
        """The host's bytes that no change of ``batch`` or ``subdivisions`` saves."""
        return RUNTIME + self.sizes * self.step.program

    @property
    def _loaded_image(self) -> int:
        """The bytes that the loader holds for each image of the whole batch."""
        architecture = self.step.architecture
        size = _staged_image(architecture.net) + 20 * architecture.head.max
        whole = architecture.net.subdivisions
        return _BATCHES_IN_FLIGHT * size * (self.subdivisions or whole) // whole


def _staged_image(net: NetOptions) -> int:
    """The bytes of an image that the host renders, because the dataset does not fit on the device."""
    return 4 * net.width * net.height * most_layers(net)
