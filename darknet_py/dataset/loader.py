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
_REUSED_BYTES = 8 * 2**20
_MOST_THREADS_BESIDE_CPU = 8  # They outrun any network on the CPU, and each holds a whole source image.


class Batch(NamedTuple):
    iteration: int
    images: np.ndarray  # uint8 (N, height, width, channels)
    truth: np.ndarray  # float32 (N, max, 5), padded with rows of zeros.


def loader_threads(device: str) -> int:
    """``device`` is the name of the network's back end. A GPU leaves every core to the loader."""
    return min(available_cores(), _MOST_THREADS_BESIDE_CPU) if device == "cpu" else available_cores()


def batches(
    augmenter: Augmenter,
    shape_of: Callable[[int], BatchShape],
    iterations: Iterable[int],
    threads: int | None = None,
    part: range | None = None,
) -> Generator[Batch, None, None]:
    """The batch of each iteration, the same on any number of threads. Close it to stop them.

    With ``part``, only the images of those subdivisions are made. The memory of the rest is never touched.
    """
    pool = ThreadPoolExecutor(threads or loader_threads("cpu"), "loader")
    pending: deque[tuple[Batch, list[Future[None]]]] = deque()
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # Its own workers would spin on the cores that the network needs.
    _keep_freed_memory()
    try:
        for iteration in iterations:
            width, height, count = shape_of(iteration)
            images = np.empty((count, height, width, augmenter.store.channels), np.uint8)
            batch = Batch(iteration, images, np.zeros((count, augmenter.head.max, 5), np.float32))
            size = count // augmenter.net.subdivisions
            places = range(count) if part is None else range(part.start * size, part.stop * size)
            pending.append((batch, [pool.submit(_fill, batch, place, augmenter) for place in places]))
            if len(pending) > _AHEAD:
                yield _finished(*pending.popleft())
        while pending:
            yield _finished(*pending.popleft())
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)


def _keep_freed_memory() -> None:
    """glibc hands a freed image's pages back, and getting new ones takes as long as decoding into them.

    Once it has seen a block freed, it keeps smaller ones for reuse. Other allocators take no notice.
    """
    np.empty(_REUSED_BYTES, np.uint8)


def _fill(batch: Batch, place: int, augmenter: Augmenter) -> None:
    _, height, width, _ = batch.images.shape
    pixels, boxes = augmenter.example(batch.iteration, place, (width, height))
    batch.images[place] = pixels
    batch.truth[place, : len(boxes)] = boxes


def _finished(batch: Batch, work: list[Future[None]]) -> Batch:
    for each in work:
        each.result()
    return batch
