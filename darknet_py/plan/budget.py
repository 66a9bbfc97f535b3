"""The memory that is free for a piece of work, and the one place that refuses work for want of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from darknet_py.errors import OutOfMemory
from darknet_py.ops.backend import Backend
from darknet_py.system.memory import available_bytes


class Need(NamedTuple):
    """The bytes that some work takes on its device and on the host."""

    device: int = 0
    host: int = 0


@dataclass(frozen=True)
class Budget:
    """The bytes that are free on a device and on the host."""

    device: float  # Infinite where the device does not say.
    host: float
    unified: bool = False  # The device is the CPU, so both needs come out of ``host``.
    ranks: int = 1  # Those that split the host's memory, of which ``host`` is one share.

    @classmethod
    def of(cls, backend: Backend, ranks: int = 1, spare: int = 0) -> Budget:
        """Return the memory that is free now, with ``spare`` bytes of the host's set aside."""
        host = cls.of_cpu(ranks, spare)
        if backend.name == "cpu":
            return host
        free = backend.free_bytes()
        return replace(host, device=math.inf if free is None else free, unified=False)

    @classmethod
    def of_cpu(cls, ranks: int = 1, spare: int = 0) -> Budget:
        return cls(math.inf, max(available_bytes() // ranks - spare, 0), True, ranks)

    def with_held(self, held: int) -> Budget:
        """The budget of work that already holds this many bytes of the device, which it will use again."""
        return (
            replace(self, host=self.host + held) if self.unified else replace(self, device=self.device + held)
        )

    def after(self, need: Need) -> Budget:
        """Return the budget that ``need`` leaves, which is negative where it does not fit."""
        device, host = self._split(need)
        return replace(self, device=self.device - device, host=self.host - host)

    def fits(self, need: Need, share: float = 1) -> bool:
        device, host = self._split(need)
        return device <= share * self.device and host <= share * self.host

    def require(self, need: Need, advise: Advisor) -> None:
        """Raise ``OutOfMemory`` unless ``need`` fits."""
        device, host = self._split(need)
        if host > self.host:
            split = f" The memory is split among the {self.ranks} ranks on this machine." * (self.ranks > 1)
            raise OutOfMemory(host, int(self.host), advise(self) + split)
        if device > self.device:
            raise OutOfMemory(device, int(self.device), advise(self))

    def _split(self, need: Need) -> Need:
        return Need(host=sum(need)) if self.unified else need


Advisor = Callable[[Budget], str]  # Says what the user can change so that the work fits in a budget.


def advised(failure: OutOfMemory, estimate: int, advise: Advisor) -> OutOfMemory:
    """Add advice to a back end's failure to allocate. ``estimate`` is what the work was thought to take."""
    short = max(failure.needed_bytes - failure.free_bytes, 1)
    return OutOfMemory(failure.needed_bytes, failure.free_bytes, advise(Budget(estimate - short, math.inf)))
