"""Launches that replay as a CUDA graph, and the pinned memory that feeds them without waiting."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from darknet_py.cuda.driver import Call, Driver, Memory, Pointer

_ALIGNMENT = 256


class Replay:
    """Calls that are made one by one the first time, and as one graph from then on.

    So the kernels are loaded before the capture, and what runs only once never pays for a graph.
    """

    def __init__(self, driver: Driver, calls: Sequence[Call]) -> None:
        self._driver, self._calls, self._runs = driver, calls, 0

    def __call__(self) -> None:
        if self._runs == 1:
            self._calls = [self._driver.capture(self._calls)]
        self._runs += 1
        self._driver.launch(self._calls)


class Staging:
    """The memory that inputs and results pass through, which all of a device's exchanges share.

    Inputs go from the pinned outbox to a landing area on the device, and results to the pinned inbox. One
    of each is enough: once a run's results are out, its inputs have long been taken in.
    """

    def __init__(self, driver: Driver, input_bytes: int, result_bytes: int) -> None:
        self.input_bytes, self.result_bytes = input_bytes, result_bytes
        self.ready = driver.event()  # Marks that the latest run's results are out.
        self.landing = driver.allocate(input_bytes, zeroed=False)
        self.outbox, self.inbox = driver.pin(input_bytes), driver.pin(result_bytes)


def packed_size(parts: Sequence[Pointer]) -> int:
    """The bytes that these tensors take in a staging area."""
    return _Parcel(parts).size


class Exchange:
    """A program with its inputs and its results, which are copied out as soon as they are final.

    In training that is before the backward pass. While it runs, the host reads the loss, queues the update
    and sends the next images. They wait in the landing area, since a program may still need the last ones.
    """

    def __init__(
        self,
        driver: Driver,
        staging: Staging,
        inputs: Sequence[Pointer],
        before: Sequence[Call],
        results: Sequence[Pointer],
        after: Sequence[Call],
    ) -> None:
        self._driver, self._staging = driver, staging
        self._inputs, self._results = _Parcel(inputs), _Parcel(results)
        take_in = _copies(driver, inputs, self._inputs.pointers(staging.landing))
        give_out = _copies(driver, self._results.pointers(staging.inbox), results)
        announce = partial(driver.record, staging.ready)
        self._replay = Replay(driver, [*take_in, *before, *give_out, announce, *after])

    def inputs(self) -> list[np.ndarray]:
        """The bytes to fill before ``run``."""
        self._driver.wait(self._staging.ready)  # At once, unless the last run was interrupted.
        return self._inputs.split(self._driver.host(self._staging.outbox))

    def run(self) -> list[np.ndarray]:
        """Run the program, and return the results' bytes, which last until the next run of any exchange."""
        self._driver.send(self._staging.landing, self._staging.outbox, self._inputs.size)
        self._replay()
        self._driver.wait(self._staging.ready)
        return self._results.split(self._driver.host(self._staging.inbox))


def _copies(driver: Driver, targets: Sequence[Pointer], sources: Sequence[Pointer]) -> list[Call]:
    return [partial(driver.copy, target, source) for target, source in zip(targets, sources, strict=True)]


class _Parcel:
    """Where several tensors lie in one block of memory."""

    def __init__(self, parts: Sequence[Pointer]) -> None:
        *starts, end = accumulate((part.size + -part.size % _ALIGNMENT for part in parts), initial=0)
        self._places = [(start, part.size) for start, part in zip(starts, parts, strict=True)]
        self.size = max(end, 1)

    def pointers(self, memory: Memory) -> list[Pointer]:
        return [Pointer(memory, start, size, writable=True) for start, size in self._places]

    def split(self, data: np.ndarray) -> list[np.ndarray]:
        return [data[start : start + size] for start, size in self._places]
