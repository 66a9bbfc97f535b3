"""Runs a video through the network for ``detect`` and ``detector demo``: the window, signals and rate."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

import cv2
from click.exceptions import Exit

from darknet_py.cli.console import echo, status
from darknet_py.cli.options import STANDARD_OUTPUT
from darknet_py.inference.feeds import Input
from darknet_py.inference.predictor import Predictor, Prepared
from darknet_py.inference.results import Result
from darknet_py.inference.tracking.scene import Scene, Tracking, in_words
from darknet_py.inference.video.pipeline import Painter, detected, open_video
from darknet_py.inference.video.reading import Video
from darknet_py.inference.video.window import Window, can_show
from darknet_py.inference.video.writing import VideoWriter
from darknet_py.system.atomic import growing_file
from darknet_py.training.interrupts import KILLED_BY, StopRequest

_RECENT_FRAMES = 33  # Eight batches lie between the first and the last.
_SECONDS_BETWEEN_STATUSES = 0.2


@contextmanager
def text_as_it_comes(path: Path | None) -> Iterator[Callable[[str], None]]:
    if path is None:
        yield lambda text: None
    elif path == STANDARD_OUTPUT:
        yield lambda text: echo(text, end="")
    else:
        with growing_file(path) as append:
            yield append


class Meter:
    """Frames a second: lately, and since the first result, which also waits for the kernels."""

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
    """Plays videos through a network, into a window, a file and a callback."""

    predictor: Predictor
    names: Sequence[str]
    show: bool  # In a window, if there can be one.
    boxes: bool = True
    prefix: str | None = None  # Of an image file for each frame.
    step: int = 1  # One frame in this many is used.
    time_limit: float = math.inf
    repeat_first: bool = False
    captions: bool = True
    quiet: bool = False  # Standard output is taken.
    tracking: Tracking | None = None

    def __post_init__(self) -> None:
        self.meter, self._request = Meter(), StopRequest()
        self._window = Window() if self.show and can_show() else None
        self._shown_at = -math.inf
        self.scene: Scene | None = None

    def play(self, source: Input, out: Path | None, report: Callable[[int, Result], None]) -> None:
        """``report`` gets each frame's number and result. However this ends, what was drawn is playable."""
        self.meter = Meter()
        drawn = bool(out or self.prefix or self._window)
        predictor = replace(self.predictor, keep_pixels=drawn or self.predictor.keep_pixels)
        cv2.setNumThreads(0)  # Its idle threads spin, on the cores that the network needs.
        video = open_video(source, predictor)
        writer = VideoWriter(out, video.rate / self.step) if out else None
        painter = Painter(self.names, writer, self.prefix, self.boxes, self.captions)
        scene = self.scene = self.tracking and Scene(self.tracking, self.names, video.rate, self.step)
        with self._request.listening(), ExitStack() as stack:
            stack.callback(self._sum_up, video, writer)
            if self._window:
                stack.callback(self._window.close)
            every = stack.enter_context(closing(video.frames(self._stopped)))
            stack.callback(status, "")
            stack.callback(painter.close)  # First, as a silent stream is slow to close.
            frames = self._repeated(every) if self.repeat_first else islice(every, 0, None, self.step)
            for number, result in detected(predictor, frames, video.live or bool(self._window)):
                self.meter.tick()
                result, newest = scene.add(number, result) if scene else result, None
                report(number, result)
                if drawn:
                    newest = painter.add(
                        number,
                        result,
                        scene.overlay(result) if scene else None,
                        video.live and bool(self._window),
                    )
                place = f"frame {number}" + f" of {video.expected}" * (number <= video.expected)
                caption = f"{source}: {place}, {self.meter.recent:.1f} frames/s"
                if self._window and newest is not None:
                    self._window.show(newest, caption)
                if time.monotonic() - self._shown_at > _SECONDS_BETWEEN_STATUSES:
                    self._shown_at = time.monotonic()
                    status(caption)
        if self._request.signal:
            echo("Interrupted.", err=True)
            raise Exit(KILLED_BY + self._request.signal)

    @property
    def dismissed(self) -> bool:
        return bool(self._window and self._window.dismissed)

    def _stopped(self) -> bool:
        if self._window:
            self._window.poll()
        return bool(self._request.signal) or self.dismissed or self.meter.seconds > self.time_limit

    def _repeated(self, frames: Iterator[tuple[int, Prepared]]) -> Iterator[tuple[int, Prepared]]:
        for _, first in islice(frames, 1):
            for number in count(1):
                if self._stopped():
                    return
                yield number, first

    def _sum_up(self, video: Video, writer: VideoWriter | None) -> None:
        if frames := self.meter.frames:
            # Those of one batch come together, so a few frames give no rate.
            rate = f" at {self.meter.average:.1f} frames/s" * (frames >= _RECENT_FRAMES or video.live)
            dropped = f"; {video.dropped} dropped to keep up" * video.live
            echo(f"{video.source}: {frames} frame{'s' * (frames != 1)}{rate}{dropped}", err=True)
        for shapes in self.scene.counts.values() if self.scene else ():
            for number, facts in enumerate(shapes, 1):
                echo(in_words(number, facts), err=self.quiet)
        if writer and writer.saved:
            echo(f"Drawn in {writer.path}", err=True)
