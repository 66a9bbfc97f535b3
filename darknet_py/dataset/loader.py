"""Makes batches on threads, ahead of the network."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.multiscale import BatchShape
from darknet_py.threads import available_cores

_AHEAD = 2
_MOST_THREADS = 8  # More would only queue for the interpreter's lock.


class Batch(NamedTuple):
    iteration: int
    images: np.ndarray  # uint8 (N, height, width, channels)
    truth: np.ndarray  # float32 (N, max, 5), padded with rows of zeros.


def batches(
    augmenter: Augmenter,
    shape_of: Callable[[int], BatchShape],
    iterations: Iterable[int],
    threads: int | None = None,
) -> Generator[Batch, None, None]:
    """The batch of each iteration, the same on any number of threads. Close it to stop them."""
    pool = ThreadPoolExecutor(threads or min(available_cores(), _MOST_THREADS), "loader")
    pending: deque[tuple[Batch, list[Future[None]]]] = deque()
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # Its own workers would spin on the cores that the network needs.
    try:
        for iteration in iterations:
            width, height, count = shape_of(iteration)
            images = np.empty((count, height, width, augmenter.store.channels), np.uint8)
            batch = Batch(iteration, images, np.zeros((count, augmenter.head.max, 5), np.float32))
            pending.append((batch, [pool.submit(_fill, batch, place, augmenter) for place in range(count)]))
            if len(pending) > _AHEAD:
                yield _finished(*pending.popleft())
        while pending:
            yield _finished(*pending.popleft())
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)


def _fill(batch: Batch, place: int, augmenter: Augmenter) -> None:
    _, height, width, _ = batch.images.shape
    pixels, boxes = augmenter.example(batch.iteration, place, (width, height))
    batch.images[place] = pixels
    batch.truth[place, : len(boxes)] = boxes


def _finished(batch: Batch, work: list[Future[None]]) -> Batch:
    for each in work:
        each.result()
    return batch
