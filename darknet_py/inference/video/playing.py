"""Runs a video through the network, into a window, a drawn video and a callback."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

import cv2

from darknet_py.errors import FileError
from darknet_py.inference.feeds import Input
from darknet_py.inference.predictor import Predictor, Prepared
from darknet_py.inference.results import FrameResult, Result
from darknet_py.inference.tracking.scene import Scene, Tracking
from darknet_py.inference.video.pipeline import OpenVideo, Painter, detected, open_video
from darknet_py.inference.video.window import Window, can_show
from darknet_py.inference.video.writing import VideoWriter

log = logging.getLogger(__name__)

_RECENT_FRAMES = 33  # Eight batches lie between the first and the last.


class Meter:
    """Measures frames a second. It starts at the first result, which also waits for the kernels."""

    def __init__(self) -> None:
        self.frames, self._first = 0, 0.0
        self._times: deque[float] = deque(maxlen=_RECENT_FRAMES)

    def tick(self) -> None:
        self._times.append(time.perf_counter())
        self._first = self._first if self.frames else self._times[0]
        self.frames += 1

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._first if self.frames else 0.0

    @property
    def recent(self) -> float:
        return self._rate(len(self._times), self._times[0]) if self.frames else 0.0

    @property
    def average(self) -> float:
        return self._rate(self.frames, self._first) if self.frames else 0.0

    def _rate(self, frames: int, since: float) -> float:
        return (frames - 1) / (self._times[-1] - since) if self._times[-1] > since else 0.0


@dataclass
class Player:
    """Plays videos through a network, one after another."""

    predictor: Predictor
    names: Sequence[str]
    stop: Callable[[], bool]
    show: bool  # Whether to open a window, where there can be one.
    boxes: bool = True
    prefix: str | None = None  # With this, each drawn frame is also saved as an image.
    step: int = 1  # One frame in this many is used.
    time_limit: float = math.inf
    repeat_first: bool = False
    captions: bool = True
    tracking: Tracking | None = None

    def __post_init__(self) -> None:
        self.meter = Meter()
        self._window: Window | None = None

    def play(
        self,
        source: Input,
        out: Path | None,
        report: Callable[[FrameResult], object],
        save: Callable[[int, Result], object] | None = None,
    ) -> bool:
        """Play one video, and return whether it was drawn to ``out``.

        ``save`` gets each frame's number and all its boxes, also those that are not yet tracks.
        """
        self.meter, self._window = Meter(), Window() if self.show and can_show() else None
        drawn = bool(out or self.prefix or self._window)
        thresh = self.tracking.weakest if self.tracking else self.predictor.thresh
        pixels = drawn or bool(save) or self.predictor.keep_pixels
        predictor = replace(self.predictor, thresh=thresh, keep_pixels=pixels)
        video = open_video(source, predictor)
        writer = VideoWriter(out, video.rate / self.step) if out else None
        painter = Painter(self.names, writer, self.prefix, self.boxes, self.captions)
        scene = self.tracking and Scene(self.tracking, self.names, video.rate, self.step)
        with ExitStack() as stack:
            stack.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(0)  # Its idle threads spin, on the cores that the network needs.
            stack.callback(self._sum_up, video, writer)
            if self._window:
                stack.callback(self._window.close)
            every = stack.enter_context(closing(video.frames(self.stopped)))
            # This closes first, as a silent stream is slow to close.
            stack.push(lambda _, error, __: painter.close(finished=_is_the_end(error, source)))
            frames = self._repeated(every) if self.repeat_first else islice(every, 0, None, self.step)
            for number, result in detected(predictor, frames, video.live or bool(self._window)):
                self.meter.tick()
                if save:
                    save(number, result.above(self.predictor.thresh))
                result = scene.add(number, result) if scene else result
                result = replace(result, pixel_aspect=video.pixel_aspect)
                place = f"frame {number}" + f" of {video.expected}" * (number <= video.expected)
                status = f"{source}: {place}, {self.meter.recent:.1f} frames/s"
                report(
                    FrameResult(source, number, result, self.names, scene.counts if scene else None, status)
                )
                if drawn:
                    overlay = scene.overlay(result) if scene else None
                    newest = painter.add(number, result, overlay, wait=video.live and bool(self._window))
                    if self._window and newest is not None:
                        self._window.show(newest, status)
        return bool(writer and writer.saved)

    def stopped(self) -> bool:
        if self._window:
            self._window.poll()
        dismissed = bool(self._window and self._window.dismissed)
        return self.stop() or dismissed or self.meter.seconds > self.time_limit

    def _repeated(self, frames: Iterator[tuple[int, Prepared]]) -> Iterator[tuple[int, Prepared]]:
        for _, first in islice(frames, 1):
            for number in count(1):
                if self.stopped():
                    return
                yield number, first

    def _sum_up(self, video: OpenVideo, writer: VideoWriter | None) -> None:
        if frames := self.meter.frames:
            # The frames of one batch come together, so a few frames give no rate.
            rate = f" at {self.meter.average:.1f} frames/s" * (frames >= _RECENT_FRAMES or video.live)
            dropped = f"; {video.dropped} dropped to keep up" * video.live
            log.info("%s: %d frame%s%s%s", video.source, frames, "s" * (frames != 1), rate, dropped)
        if writer and writer.saved:
            log.info("Drawn in %s", writer.path)


def _is_the_end(error: BaseException | None, source: Input) -> bool:
    """Whether the video ended as the user wished or as its source did, and not by a failure of ours."""
    cut_short = isinstance(error, FileError) and str(error.path) == str(source)
    return cut_short or isinstance(error, KeyboardInterrupt | None)
