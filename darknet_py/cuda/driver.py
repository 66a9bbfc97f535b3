"""All that the back end asks of a device. ``gpu.py`` and ``emulator/driver.py`` implement it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from darknet_py.cuda.kernel import Kernel

Memory = Any  # A driver's own handle. The memory is freed when it is collected.
Event = Any  # Likewise.
Call = Callable[[], None]


class Pointer(NamedTuple):
    """The bytes that a kernel may reach through one argument."""

    memory: Memory
    start: int
    size: int
    writable: bool


class Driver(ABC):
    """A device's memory, launches, events and graphs.

    Work is done in the order in which it is asked for, from any thread but one at a time.
    """

    name: str  # As --device spells it.
    description: str
    stream: Any  # The queue of its work.

    @abstractmethod
    def current(self) -> AbstractContextManager[Any]:
        """Makes this the device that another library finds in the calling thread."""

    @abstractmethod
    def address(self, pointer: Pointer) -> int:
        """Return the device address of a pointer, for use by another library."""

    @abstractmethod
    def allocate(self, size: int, zeroed: bool) -> Memory:
        """Allocate ``size`` bytes on the device, or raise ``OutOfMemory``."""

    @abstractmethod
    def upload(self, memory: Memory, start: int, data: np.ndarray) -> None:
        """Copy the bytes ``data``, which the caller may change as soon as this returns."""

    @abstractmethod
    def download(self, memory: Memory, start: int, data: np.ndarray) -> None:
        """Wait for the work so far, and fill the bytes ``data``."""

    @abstractmethod
    def compile(self, kernels: Iterable[Kernel]) -> None:
        """Compile the kernels that the disk cache lacks, using all cores."""

    @abstractmethod
    def prepare(
        self, kernel: Kernel, grid: tuple[int, int, int], arguments: Sequence[Pointer | float]
    ) -> Call:
        """Compile the kernel, and return a call for ``launch``. The caller keeps the memory alive."""

    @abstractmethod
    def launch(self, calls: Sequence[Call]) -> None:
        """Start the calls. They may still be running when this returns."""

    @abstractmethod
    def capture(self, calls: Sequence[Call]) -> Call:
        """Record the calls as one graph, without running them. The caller keeps the memory alive.

        They may launch kernels, ``copy`` and ``record``, and their arguments are frozen.
        """

    @abstractmethod
    def pin(self, size: int) -> Memory:
        """Allocate host memory that the device can copy by itself, or raise ``OutOfMemory``."""

    @abstractmethod
    def host(self, pinned: Memory) -> np.ndarray:
        """Return the bytes of pinned memory. Leave them alone until the copies that use them are done."""

    @abstractmethod
    def copy(self, target: Pointer, source: Pointer) -> None:
        """Queue a copy. Either side may be pinned."""

    @abstractmethod
    def send(self, memory: Memory, pinned: Memory, size: int) -> None:
        """Copy ``size`` bytes beside the work so far, which must not use ``memory``. Later work waits."""

    @abstractmethod
    def event(self) -> Event: ...

    @abstractmethod
    def record(self, event: Event) -> None:
        """Mark this place in the queue. In a graph, each launch marks it anew."""

    @abstractmethod
    def wait(self, event: Event) -> None:
        """Wait for the work before the event's latest mark, if it has one. The thread sleeps."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the work so far."""

    @abstractmethod
    def free_bytes(self) -> int | None:
        """Return the device's free memory, or None if it has no memory of its own."""
