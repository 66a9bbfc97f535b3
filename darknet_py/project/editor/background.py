"""Long work that goes on behind the page, and gives way to the page's requests."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from darknet_py.errors import DarknetError
from darknet_py.system.progress import Progress, listening

log = logging.getLogger(__name__)

_QUIET = 0.15  # Seconds after a request, during which the next one is likely.


class _Stopped(Exception):
    """The server is closing."""


class Background:
    """Runs jobs on threads. A job pauses, or ends, whenever it reports its progress."""

    def __init__(self) -> None:
        self.progress: dict[str, Progress] = {}  # Of each job that is running, by its name.
        self.problem = ""  # Why a job failed.
        self._threads: list[threading.Thread] = []
        self._closing, self._last_request = threading.Event(), 0.0

    def start(self, name: str, job: Callable[[], None]) -> None:
        """Start a job, unless one of this name is running."""
        first = Progress("Starting", 0, 0)
        if self.progress.setdefault(name, first) is first:
            self._threads.append(thread := threading.Thread(target=self._run, args=(name, job), daemon=True))
            thread.start()

    def give_way(self) -> None:
        self._last_request = monotonic()

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()

    def _run(self, name: str, job: Callable[[], None]) -> None:
        def hear(progress: Progress) -> None:
            self.progress[name] = progress
            if (pause := self._last_request + _QUIET - monotonic()) > 0:
                self._closing.wait(pause)
            if self._closing.is_set():
                raise _Stopped

        try:
            with suppress(_Stopped), listening(hear):
                job()
        except DarknetError as error:
            self.problem = str(error)
            log.warning("%s", error)
        finally:
            del self.progress[name]
