"""Checks each kernel on a GPU once, just before a program first uses it, and remembers those that passed."""

import logging
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from darknet_py.cuda.backend import CudaBackend
from darknet_py.cuda.kernel import Kernel
from darknet_py.errors import DeviceError, FileError
from darknet_py.system.atomic import write_text

log = logging.getLogger(__name__)

_EXCHANGE = "the exchange"  # No kernel has this name.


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
            from darknet_py.selftest.exchange import exchange_problem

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
