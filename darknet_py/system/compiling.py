"""Compiles kernels on all cores, for both back ends.

Numba compiles under one lock, so the other cores get processes, which only fill the disk cache. Whatever
becomes of them, this process then finds each kernel there or compiles it. They are plain programs, since
``multiprocessing`` would run the user's script again.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from contextvars import copy_context
from pathlib import Path
from typing import NamedTuple

import psutil

from darknet_py.system.cache import environment_for
from darknet_py.system.memory import available_bytes, collecting_seldom
from darknet_py.system.progress import report
from darknet_py.system.threads import available_cores, thread_count

log = logging.getLogger("darknet_py.compile")

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from darknet_py.system.compiling import serve; serve()"
_IDLE = b"darknet-py: idle"
_BYTES_FOR_A_PROCESS = 2**30  # It takes about a third, and the caller needs room too.
_MOST_PROCESSES = 15  # With more, the slowest kernel sets the time.
_PARENT = "DARKNET_PY_COMPILING_FOR"  # Its process ID. No process that has this variable starts another.
_one_pool = threading.Lock()


class Job(NamedTuple):
    """A kernel that the disk cache lacks."""

    name: str
    here: Callable[[], object]  # Compiles it, or loads it if it has been saved meanwhile.
    elsewhere: Callable[[], object]  # Saves it from another process, which gets this as a pickle.


def compile_all(jobs: Iterable[Job], folder: Path) -> None:
    """Compile the jobs' kernels into ``folder``, which is their ``kernel_folder``."""
    # The slowest, which should not be left for last, are yolo_loss, winograd and the weight gradients.
    work = _Work(sorted(jobs, key=lambda job: job.name, reverse=True))
    if not work.jobs:
        return
    work.report()
    with ExitStack() as cleanup:
        if _PARENT not in os.environ and _one_pool.acquire(blocking=False):
            cleanup.callback(_one_pool.release)
            cleanup.enter_context(collecting_seldom())
            for _ in range(_process_count(len(work.jobs))):
                with suppress(OSError):  # A limit on processes costs only time.
                    cleanup.callback(_Process(work, folder).end)
        for index in work.take():
            work.jobs[index].here()
            work.finish(index)
        for lock in work.busy:
            with lock:
                pass
    for index, job in enumerate(work.jobs):
        if index not in work.done:
            job.here()
            work.finish(index)


def serve() -> None:
    """The other processes' program: it reads the jobs, and then the index of each one to do."""
    threading.Thread(target=_end_with, args=(int(os.environ[_PARENT]),), daemon=True).start()
    jobs = pickle.load(sys.stdin.buffer)
    while True:
        os.write(sys.stdout.fileno(), b"\n%s\n" % _IDLE)
        if not (line := sys.stdin.buffer.readline()):
            return
        with collecting_seldom():
            jobs[int(line)]()


def _end_with(parent: int) -> None:
    """Exit when the parent does. A killed parent cannot end us, and its forks would keep the pipes open."""
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)


def _process_count(jobs: int) -> int:
    """Return how many other processes to start. Starting one takes as long as a kernel or two."""
    if not sys.executable or getattr(sys, "frozen", False):  # There is no Python to start.
        return 0
    cores = min(thread_count(), available_cores())
    return min(cores - 1, (jobs - 1) // 2, available_bytes() // _BYTES_FOR_A_PROCESS, _MOST_PROCESSES)


class _Work:
    """The queue of jobs that the processes share."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs
        self.done: set[int] = set()
        self.busy: list[threading.Lock] = []  # One for each process, held from when it first takes a job.
        self._waiting = deque(range(len(jobs)))
        self._reporting, self._context = threading.Lock(), copy_context()  # The feeders report too.

    def take(self) -> Iterator[int]:
        with suppress(IndexError):
            while True:
                yield self._waiting.popleft()

    def finish(self, index: int) -> None:
        with self._reporting:
            self.done.add(index)
            self.report()

    def report(self) -> None:
        self._context.run(report, "Compiling kernels", len(self.done), len(self.jobs))


class _Process:
    """One compiling process, and the thread that feeds it jobs."""

    def __init__(self, work: _Work, folder: Path) -> None:
        self._work, self._busy = work, threading.Lock()
        # Out of the terminal's reach: a Ctrl-C is the parent's to act on, and training puts it off.
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # A real fault comes again in the parent.
            env=os.environ
            | environment_for(folder)
            | {_PARENT: str(os.getpid()), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        work.busy.append(self._busy)
        self._feeder = threading.Thread(target=self._feed, daemon=True)
        self._feeder.start()

    def end(self) -> None:
        self._process.kill()
        self._feeder.join()
        with suppress(OSError), self._process:  # Closes the pipes, and waits.
            pass

    def _feed(self) -> None:
        if not self._ask(pickle.dumps([job.elsewhere for job in self._work.jobs])):
            return
        with self._busy:  # Only now, so that nobody waits for a process that is still starting.
            for index in self._work.take():
                log.info("Compiling %s", self._work.jobs[index].name)
                if not self._ask(b"%d\n" % index):
                    return
                self._work.finish(index)

    def _ask(self, request: bytes) -> bool:
        """Send a request, and return whether it was carried out. The process's other output is ignored."""
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):
            self._process.stdin.write(request)
            self._process.stdin.flush()
            return any(line.rstrip() == _IDLE for line in self._process.stdout)
        return False
