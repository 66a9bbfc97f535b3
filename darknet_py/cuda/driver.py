"""All that the back end asks of a device. ``gpu.py`` and ``emulator/driver.py`` implement it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from darknet_py.cuda.kernel import Kernel

Memory = Any  # A driver's own handle. The memory is freed when it is collected.
Call = Callable[[], None]


class Pointer(NamedTuple):
    """The bytes that a kernel may reach through one argument."""

    memory: Memory
    start: int
    size: int
    writable: bool


class Driver(ABC):
    """Work is done in the order in which it is asked for, from whichever thread."""

    name: str  # As --device spells it.
    description: str

    @abstractmethod
    def allocate(self, size: int, zeroed: bool) -> Memory:
        """Raises ``OutOfMemory``."""

    @abstractmethod
    def upload(self, memory: Memory, start: int, data: np.ndarray) -> None:
        """Copy the bytes ``data``, which the caller may change as soon as this returns."""

    @abstractmethod
    def download(self, memory: Memory, start: int, data: np.ndarray) -> None:
        """Wait for the work so far, and fill the bytes ``data``."""

    @abstractmethod
    def prepare(
        self, kernel: Kernel, grid: tuple[int, int, int], arguments: Sequence[Pointer | float]
    ) -> Call:
        """A launch for ``launch``, with the kernel compiled. The caller keeps the memory alive."""

    @abstractmethod
    def launch(self, calls: Sequence[Call]) -> None:
        """Start the calls. They may still be running when this returns."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the work so far."""

    @abstractmethod
    def free_bytes(self) -> int | None:
        """None where the device has no memory of its own."""
