"""Checks each kernel on a GPU once, just before a program first uses it, and remembers those that passed."""

import logging
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from darknet_py.cuda.backend import CudaBackend
from darknet_py.cuda.driver import Driver, Pointer
from darknet_py.cuda.kernel import Kernel
from darknet_py.cuda.replay import Exchange, Staging, packed_size
from darknet_py.errors import DeviceError, FileError
from darknet_py.system.atomic import write_text

log = logging.getLogger(__name__)

_EXCHANGE = "the exchange"  # No kernel has this name.
_BYTES = 2**24  # Sending this takes long enough that a missing wait shows.
_RUNS = 6


@dataclass
class FirstUse:
    """The check of one GPU's kernels."""

    backend: CudaBackend  # One that checks nothing, on the same driver.
    gpu: str
    marks: Path  # A folder with an empty file for each kernel that has passed.
    refusal: Callable[[str], DeviceError]
    _announced: bool = False

    def check_exchange(self) -> None:
        if not (self.marks / _EXCHANGE).exists():
            if problem := exchange_problem(self.backend.driver):
                raise self.refusal(problem)
            self._remember([_EXCHANGE])

    def check(self, kernels: Set[Kernel], usable: Set[Kernel]) -> None:
        """Check the new kernels, keeping to the ``usable`` ones, which are compiled anyway."""
        if not (new := {kernel for kernel in kernels if not (self.marks / kernel.name).exists()}):
            return
        from darknet_py.selftest.runner import check_case
        from darknet_py.selftest.trials import trials_for

        if not self._announced:
            log.info("Checking the kernels on this %s. Each is checked once.", self.gpu)
            self._announced = True
        for trial in trials_for(new, usable, self.backend.half):
            if not (result := check_case(self.backend, trial.case)).passed:
                raise self.refusal(str(result))
        self._remember(kernel.name for kernel in new)

    def _remember(self, names: Iterable[str]) -> None:
        with suppress(OSError, FileError):  # Then they are only checked again next time.
            self.marks.mkdir(exist_ok=True)
            for name in names:
                write_text(self.marks / name, "")


def exchange_problem(driver: Driver) -> str | None:
    """Check a GPU's replays as ``replay`` does, but with copies in place of kernels, so it compiles none."""
    x, now, late = (Pointer(driver.allocate(size, True), 0, size, True) for size in (_BYTES, 4, 4))
    tail = x._replace(start=_BYTES - 4, size=4)
    before, after = ([partial(driver.copy, target, tail)] for target in (now, late))
    staging = Staging(driver, packed_size([x]), packed_size([now, late]))
    exchange = Exchange(driver, staging, [x], before, [now, late], after)
    try:
        for run in range(1, _RUNS + 1):
            exchange.inputs()[0].fill(run)
            own, last = map(np.array, exchange.run())
            if (own != run).any():
                return f"replay: run {run} did not give its own results"
            if (last != run - 1).any():
                return "replay: the work after a run's results did not get that run's inputs"
    finally:
        driver.synchronize()  # The memory must outlast the copies.
    return None
