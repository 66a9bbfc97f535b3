"""Makes batches on threads or in processes, ahead of the network."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.multiscale import BatchShape
from darknet_py.dataset.store import keep_freed_memory
from darknet_py.dataset.workers import Workers, fill
from darknet_py.system_memory import available_bytes
from darknet_py.threads import available_cores

_AHEAD = 2
_MOST_THREADS_BESIDE_CPU = 8  # They outrun any network on the CPU, and each holds a whole source image.
_FEWEST_PROCESSES, _MOST_PROCESSES = 4, 32  # Threads keep three cores busy, and share their decoded images.
_PROCESS_BYTES, _SAMPLE_BYTES = 64 * 2**20, 1024  # Each process has its own Python and training list.
_MOST_AT_ONCE = 4  # Images in one request to a process. Every request takes the GIL from the network.


class Batch(NamedTuple):
    iteration: int
    images: np.ndarray  # uint8 (N, height, width, channels)
    truth: np.ndarray  # float32 (N, max, 5), padded with rows of zeros.


def loader_threads(device: str) -> int:
    """``device`` is the name of the network's back end. A GPU leaves every core to the loader."""
    return min(available_cores(), _MOST_THREADS_BESIDE_CPU) if device == "cpu" else available_cores()


def loader_processes(device: str, samples: int, ranks: int = 1) -> int:
    """0 where threads do the work. Those of all ``ranks`` on this machine take at most half of its memory."""
    if device == "cpu" or os.name != "posix":
        return 0
    fitting = available_bytes() // (2 * ranks) // (_PROCESS_BYTES + samples * _SAMPLE_BYTES)
    count = min(available_cores(), fitting, _MOST_PROCESSES)
    return count if count >= _FEWEST_PROCESSES else 0


def batches(
    augmenter: Augmenter,
    shape_of: Callable[[int], BatchShape],
    iterations: Iterable[int],
    threads: int | None = None,
    part: range | None = None,
    processes: int = 0,
) -> Generator[Batch, None, None]:
    """The batch of each iteration, the same on any number of threads or processes. Close it to stop them.

    With ``part``, only the images of those subdivisions are made. The memory of the rest is never touched.
    """
    workers = Workers(augmenter, processes) if processes else None
    make = workers.fill if workers else partial(fill, augmenter)
    pool = ThreadPoolExecutor(processes or threads or loader_threads("cpu"), "loader")
    pending: deque[tuple[Batch, list[Future[None]]]] = deque()
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # Its own workers would spin on the cores that the network needs.
    keep_freed_memory()
    try:
        for iteration in iterations:
            width, height, count = shape_of(iteration)
            images = np.empty((count, height, width, augmenter.store.channels), np.uint8)
            batch = Batch(iteration, images, np.zeros((count, augmenter.head.max, 5), np.float32))
            size = count // augmenter.net.subdivisions
            places = range(count) if part is None else range(part.start * size, part.stop * size)
            at_once = min(max(len(places) // processes, 1), _MOST_AT_ONCE) if workers else 1
            rows = [slice(first, min(first + at_once, places.stop)) for first in places[::at_once]]
            work = [pool.submit(make, iteration, range(count)[r], images[r], batch.truth[r]) for r in rows]
            pending.append((batch, work))
            if len(pending) > _AHEAD:
                yield _finished(*pending.popleft())
        while pending:
            yield _finished(*pending.popleft())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if workers:
            workers.close()  # First, since a thread may be waiting for one.
        pool.shutdown()
        cv2.setNumThreads(opencv_threads)


def _finished(batch: Batch, work: list[Future[None]]) -> Batch:
    for each in work:
        each.result()
    return batch
