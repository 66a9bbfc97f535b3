"""Turns Ctrl-C, SIGTERM and SIGHUP into a request that the loop answers between iterations."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
KILLED_BY = 128  # Plus the signal's number, as a shell reports it.


class Interrupted(KeyboardInterrupt):
    """The run was asked to stop, and has saved."""

    def __init__(self, number: int, iteration: int, folder: Path) -> None:
        super().__init__(number, iteration, folder)
        self.signal, self.iteration, self.folder = number, iteration, folder

    def __str__(self) -> str:
        return f"Stopped after iteration {self.iteration}, and saved in {self.folder}."


class StopRequest:
    """The signal that this process has received, and the one that all ranks know of."""

    def __init__(self, alone: bool = True) -> None:
        self.signal: int | None = None
        self.agreed: int | None = None  # Among several ranks, the solver's sum sets it.
        self._alone = alone

    @contextmanager
    def listening(self) -> Iterator[None]:
        with ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for number in STOP_SIGNALS:
                    # None is a handler set outside Python, which could not be put back.
                    if signal.getsignal(number) not in (signal.SIG_IGN, None):
                        restore.callback(signal.signal, number, signal.signal(number, self._handle))
            yield

    def _handle(self, number: int, frame: object) -> None:
        if self.signal is None:
            self.signal = number
            self.agreed = number if self._alone else self.agreed
        elif number == signal.SIGINT:  # Not SIGTERM, which wrappers and schedulers often send twice.
            raise KeyboardInterrupt
