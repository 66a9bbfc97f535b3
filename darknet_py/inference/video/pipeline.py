"""Runs decoding, the network and encoding side by side. The network is on the caller's thread."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.images import write_image
from darknet_py.errors import FileError
from darknet_py.inference.drawing import draw_detections
from darknet_py.inference.feeds import Input, Stills
from darknet_py.inference.pictures import as_source
from darknet_py.inference.predictor import Predictor, Prepared
from darknet_py.inference.results import Result
from darknet_py.inference.tracking.scene import Overlay
from darknet_py.inference.video.reading import Video
from darknet_py.inference.video.stills import StillsVideo
from darknet_py.inference.video.writing import VideoWriter

OpenVideo = Video[Prepared] | StillsVideo

_MOST_WAITING = 8  # Results come a batch at a time, and the network should not wait for their drawing.


def open_video(source: Input, predictor: Predictor) -> OpenVideo:
    """Open a video whose frames are resized as they are decoded, while still in the processor's cache."""
    if isinstance(source, Stills):
        return StillsVideo(source, predictor)
    channels = predictor.model.signature.channels
    return Video(
        source, lambda bgr, at: predictor.prepare(as_source(bgr, channels))._replace(seconds=round(at, 3))
    )


def detected(
    predictor: Predictor, frames: Iterator[tuple[int, Prepared]], singly: bool
) -> Iterator[tuple[int, Result]]:
    """Yield each frame's number and result, in order. Batches are faster, but add delay."""
    failure = None
    while not failure:
        batch: dict[int, Prepared] = {}
        try:
            batch.update(islice(frames, 1 if singly else predictor.batch_size))
        except FileError as error:  # Kept until the frames that came before it are done.
            failure = error
        if not batch:
            break
        yield from zip(batch, predictor.predict(list(batch.values())), strict=True)
    if failure:
        raise failure


class Painter:
    """Draws results on a thread of its own, and saves them as a video, as numbered images, or not at all."""

    def __init__(
        self,
        names: Sequence[str],
        writer: VideoWriter | None,
        prefix: str | None,
        boxes: bool,
        captions: bool,
    ) -> None:
        self._names, self._writer, self._prefix, self._boxes = names, writer, prefix, boxes
        self._captions = captions
        self._pool = ThreadPoolExecutor(1, "darknet-py-encode")
        self._waiting: deque[Future[np.ndarray]] = deque()

    def add(self, number: int, result: Result, overlay: Overlay | None, wait: bool) -> np.ndarray | None:
        """Queue a frame, and return the newest finished one in BGR. With ``wait``, that is this one."""
        self._waiting.append(self._pool.submit(self._paint, number, result, overlay))
        newest, most = None, 0 if wait else _MOST_WAITING
        while self._waiting and (len(self._waiting) > most or self._waiting[0].done()):
            newest = self._waiting.popleft().result()
        return newest

    def close(self, finished: bool) -> None:
        try:
            self._pool.shutdown()
            while self._waiting:
                self._waiting.popleft().result()
        except Exception:
            finished = False
            raise
        finally:
            # After a second Ctrl-C, one frame is still being written.
            self._pool.shutdown(cancel_futures=True)
            if self._writer:
                self._writer.close(finished)

    def _paint(self, number: int, stored: Result, overlay: Overlay | None) -> np.ndarray:
        result = stored.in_true_shape()
        assert result.pixels is not None
        found = result.tracks(self._names) if overlay else result.detections(self._names)
        drawn = draw_detections(result.pixels, found if self._boxes else [], captions=self._captions)
        if overlay:
            overlay.draw(drawn, result.width / stored.width)
        if self._prefix:
            write_image(Path(f"{self._prefix}_{number:08}.jpg"), drawn)
        bgr = cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR, drawn)
        if self._writer:
            self._writer.write(bgr)
        return bgr
