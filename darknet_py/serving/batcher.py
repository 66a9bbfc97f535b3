"""Runs the requests that are waiting as one batch, on a thread of its own."""

import threading
from concurrent.futures import Future
from dataclasses import replace
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from darknet_py.inference.predictor import Predictor, Prepared
from darknet_py.inference.results import Result


class _Waiting(NamedTuple):
    """An image in the queue, with the future that gets its result."""

    image: Prepared
    thresh: float | tuple[float, ...]
    answer: Future[Result]


class Batcher:
    """Runs all of the server's images through the network. It never waits for a batch to fill."""

    def __init__(self, predictor: Predictor, floors: float | tuple[float, ...]) -> None:
        """``floors`` are the thresholds that a request can raise, but not lower."""
        self.predictor, self._floors = predictor, floors
        self._queue: SimpleQueue[_Waiting | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="darknet-py-serve", daemon=True)
        net = predictor.model.signature
        blank = predictor.prepare(np.zeros((net.height, net.width, net.channels), np.uint8))
        for count in range(predictor.batch_size, 0, -1):  # So that no request waits for the compiler.
            predictor.predict([blank] * count)
        self._thread.start()

    def submit(self, image: Prepared, thresh: float | None) -> Future[Result]:
        """Queue an image. ``thresh``, if given, replaces the predictor's wherever it is above the floor."""
        answer, floors, chosen = Future[Result](), self._floors, self.predictor.thresh
        if thresh is not None:
            chosen = (
                tuple(max(each, thresh) for each in floors)
                if isinstance(floors, tuple)
                else max(floors, thresh)
            )
        self._queue.put(_Waiting(image, chosen, answer))
        return answer

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _run(self) -> None:
        while first := self._queue.get():
            batch = [first]
            while len(batch) < self.predictor.batch_size and not self._queue.empty():
                if (following := self._queue.get()) is None:  # No other thread takes from the queue.
                    self._queue.put(None)
                    break
                batch.append(following)
            wanted = [each for each in batch if each.answer.set_running_or_notify_cancel()]
            for thresh in {each.thresh for each in wanted}:
                self._answer([each for each in wanted if each.thresh == thresh])

    def _answer(self, batch: list[_Waiting]) -> None:
        try:
            results = replace(self.predictor, thresh=batch[0].thresh).predict([each.image for each in batch])
        except Exception as error:  # Each request reports it, and the thread lives on for the next.
            for each in batch:
                each.answer.set_exception(error)
        else:
            for each, result in zip(batch, results, strict=True):
                each.answer.set_result(result)
