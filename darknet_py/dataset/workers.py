"""Processes that make images, since the GIL holds threads to a few hundred a second.

Each has a socket of its own, whose end tells either side that the other has died. The pools of loky and
the standard library share one pipe, and wait for ever if a worker is killed while it sends a large result.
"""

import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

import cv2
import numpy as np

from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.store import ImageStore, keep_freed_memory
from darknet_py.errors import DarknetError, FileError

_STOPS = signal.SIGINT, signal.SIGTERM
_LAST_WORDS = 5  # Seconds for a worker that has failed to say why.
# A fresh Python: it has none of the trainer's CUDA or MPI, and does not run the user's script again.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def fill(augmenter: Augmenter, iteration: int, places: range, images: np.ndarray, truth: np.ndarray) -> None:
    """Makes those places of a batch in this process. The arrays have a row for each."""
    _, height, width, _ = images.shape
    for row, place in enumerate(places):
        images[row], boxes = augmenter.example(iteration, place, (width, height))
        truth[row, : len(boxes)] = boxes


class Workers:
    """``fill`` may be called from ``count`` threads at once. POSIX only."""

    def __init__(self, augmenter: Augmenter, count: int) -> None:
        self._store = store = augmenter.store
        own = replace(augmenter, store=_ReportingStore(store.channels, store.budget // count))
        setup = pickle.dumps(own)
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        with ExitStack() as started:
            try:
                for _ in range(count):
                    self._idle.put(_Worker(setup, started))
            except OSError as error:
                fix = "Raise the limits on processes and open files, or run on fewer cores with taskset."
                raise DarknetError(f"Cannot start {count} processes to load images: {error}. {fix}") from None
            self.close = started.pop_all().close

    def fill(self, iteration: int, places: range, images: np.ndarray, truth: np.ndarray) -> None:
        worker = self._idle.get()
        try:
            truth[:], losses, error = worker.ask((iteration, places, images.shape, truth.shape), images)
        finally:
            self._idle.put(worker)
        for loss in losses:
            self._store.count_lost(*loss)
        if error:
            raise error


class _Worker:
    def __init__(self, setup: bytes, cleanup: ExitStack) -> None:
        self._unsent = setup  # It goes with the first request, so that they all start side by side.
        self._socket, theirs = socket.socketpair()
        cleanup.enter_context(self._socket)
        with theirs, _stops_blocked():
            for end in self._socket, theirs:
                end.setblocking(True)  # Whatever default timeout the program has set.
            words = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
            environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            self._process = subprocess.Popen(words, stdin=theirs.fileno(), env=environment)
            cleanup.callback(self._end)

    def ask(self, request: tuple, images: np.ndarray) -> tuple:
        """The pixels go straight into ``images``, without the GIL. Returns the rest of the answer."""
        try:
            self._socket.sendall(self._unsent + pickle.dumps(request))
            self._unsent, left = b"", images.data.cast("B")
            while left and (received := self._socket.recv_into(left, 0, socket.MSG_WAITALL)):
                left = left[received:]
            with self._socket.makefile("rb") as answer:
                return pickle.load(answer)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_LAST_WORDS)
            code = self._end()
            how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
            fix = "If memory ran out, free some, or run on fewer cores with taskset. Then resume."
            raise DarknetError(f"A process that loads images {how}. {fix}") from None

    def _end(self) -> int:
        self._process.kill()
        return self._process.wait()


@contextmanager
def _stops_blocked() -> Iterator[None]:
    """A child inherits this, so it is safe from its first moment. The trainer decides when to stop."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


class _ReportingStore(ImageStore):
    """The trainer's store counts and announces what all the workers have lost."""

    def __init__(self, channels: int, budget: int) -> None:
        super().__init__(channels, budget)
        self.losses: list[tuple[Path, FileError, int]] = []

    def __reduce__(self) -> tuple:
        return type(self), (self.channels, self.budget)

    def count_lost(self, path: Path, error: FileError, most_lost: int) -> None:
        self.losses.append((path, error, most_lost))
        super().count_lost(path, error, most_lost)


def serve() -> None:
    """A worker's whole life. Its socket is its standard input."""
    for number in _STOPS:
        signal.signal(number, signal.SIG_IGN)
    # Any other warning about an image came when the trainer checked the dataset.
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module=r"PIL\.")
    cv2.setNumThreads(1)
    keep_freed_memory()
    trainer_gone = suppress(ConnectionError, EOFError, pickle.UnpicklingError)
    with trainer_gone, socket.socket(fileno=0) as trainer, trainer.makefile("rb") as requests:
        augmenter = pickle.load(requests)
        while True:
            iteration, places, images_shape, truth_shape = pickle.load(requests)
            images, truth = np.empty(images_shape, np.uint8), np.zeros(truth_shape, np.float32)
            failure = None
            try:
                fill(augmenter, iteration, places, images, truth)
            except Exception as error:
                failure = error
                if not isinstance(error, DarknetError):
                    error.add_note(traceback.format_exc())
            trainer.sendall(images.data)
            trainer.sendall(pickle.dumps((truth, augmenter.store.losses, failure)))
            augmenter.store.losses.clear()
