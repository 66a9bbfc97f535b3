"""Decodes on a thread of its own: every frame of a recording, or the newest of a live source."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

import cv2
import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats.text import unreadable
from darknet_py.inference.feeds import Feed
from darknet_py.inference.video import containers
from darknet_py.inference.video.opencv import open_capture

log = logging.getLogger(__name__)

USUAL_RATE = 25.0  # For a source that gives none, or its clock's 90,000.
_READ_AHEAD = 8  # Two batches.
_MOST_FAILED_READS = 500  # In a row. A damaged frame and the end of a file look the same.
_MOST_FRAMES = 2**31
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0  # Seconds between attempts to reconnect.
_POLL_SECONDS = 0.05
_CLOSING_SECONDS = 2
_SLACK_SECONDS = 0.5  # By which the sound may outlast the picture.
_MOST_STRETCH = 4  # A file that states a pixel longer than this is wrong.
_AGAIN = "Copy or download it again."


Frame = TypeVar("Frame")


class Video(Generic[Frame]):
    """An open source. ``frames`` may be taken once, and closing that iterator closes the source.

    ``convert`` makes a frame from its time and its BGR pixels. It must not keep those, which are reused.
    """

    def __init__(self, source: Path | Feed, convert: Callable[[np.ndarray, float], Frame]) -> None:
        self.source, self._convert = source, convert
        self._capture = open_capture(source)
        if not self._capture.isOpened():
            raise _cannot_open(source)
        rate, count = (self._capture.get(key) for key in (cv2.CAP_PROP_FPS, cv2.CAP_PROP_FRAME_COUNT))
        self.rate = rate if 0.001 <= rate <= 1000 else USUAL_RATE
        self.expected = int(count) if 0 < count < _MOST_FRAMES else 0  # Perhaps a guess; 0 if there is none.
        # An address that tells its length is a file on a server.
        self.live = isinstance(source, Feed) and (source.camera or self.expected <= 1)
        self.dropped, self.pixel_aspect = 0, _pixel_aspect(self._capture)

    def frames(self, stopped: Callable[[], bool]) -> Generator[tuple[int, Frame]]:
        """Yield each frame with its number, from 1, counting dropped ones. A cut video raises at its end."""
        return self._newest(stopped) if self.live else self._every(stopped)

    def _every(self, stopped: Callable[[], bool]) -> Generator[tuple[int, Frame]]:
        pool, decoded = ThreadPoolExecutor(1, "darknet-py-decode"), self._decoded()
        try:
            waiting = deque(pool.submit(next, decoded, None) for _ in range(_READ_AHEAD))
            while not stopped() and (frame := waiting.popleft().result()):
                waiting.append(pool.submit(next, decoded, None))
                yield frame
        finally:
            pool.shutdown(cancel_futures=True)
            self._capture.release()

    def _decoded(self) -> Iterator[tuple[int, Frame]]:
        count = failures = 0
        seconds, first_damage, pixels = 0.0, None, None
        patience = _MOST_FAILED_READS if isinstance(self.source, Path) else 1
        while failures < patience:
            good, pixels = self._capture.read(pixels)
            if not good:
                failures += 1
                continue
            if failures and first_damage is None:
                first_damage = count
            count, failures = count + 1, 0
            seconds = max(seconds, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            yield count, self._convert(pixels, seconds or (count - 1) / self.rate)
        if problem := self._problem(count, seconds, first_damage):
            raise FileError(str(self.source), problem)

    def _problem(self, count: int, seconds: float, first_damage: int | None) -> str | None:
        source, short = self.source, count < self.expected
        if not count:
            return "no frame of this video can be decoded: it is damaged, or in a codec that OpenCV lacks."
        if isinstance(source, Feed):
            early = short and seconds + _SLACK_SECONDS < (self.expected - 1) / self.rate
            return f"this video ended after frame {count} of about {self.expected}. Try again." * early
        if not source.is_file():  # A pipe cannot be read a second time.
            return None
        if containers.is_cut(source) or (short and containers.ends_in_zeros(source)):
            return f"this video is cut short after frame {count}. {_AGAIN}"
        if first_damage is not None:
            return f"this video is damaged after frame {first_damage}, and some frames are lost. {_AGAIN}"
        if short and containers.lists_its_frames(source):
            cause = "Trimming and dropped frames leave that, and so does damage."
            log.warning("%s lists %d frames, and has %d. %s", source, self.expected, count, cause)
        return None

    def _newest(self, stopped: Callable[[], bool]) -> Generator[tuple[int, Frame]]:
        slot: SimpleQueue[tuple[int, np.ndarray] | Exception] = SimpleQueue()
        closing = threading.Event()
        # A daemon, since nothing can interrupt its wait for a source that has gone silent.
        thread = threading.Thread(target=self._follow, args=(slot, closing), daemon=True)
        thread.start()
        began = time.monotonic()
        try:
            while not stopped():
                try:
                    newest = slot.get(timeout=_POLL_SECONDS)
                except Empty:
                    continue
                if isinstance(newest, Exception):
                    raise newest
                yield newest[0], self._convert(newest[1], time.monotonic() - began)
        finally:
            closing.set()
            thread.join(_CLOSING_SECONDS)

    def _follow(
        self, slot: SimpleQueue[tuple[int, np.ndarray] | Exception], closing: threading.Event
    ) -> None:
        try:
            for newest in enumerate(self._reconnecting(closing), 1):
                with suppress(Empty):
                    slot.get_nowait()
                    self.dropped += 1
                slot.put(newest)
        except Exception as error:
            slot.put(error)
        finally:
            self._capture.release()

    def _reconnecting(self, closing: threading.Event) -> Iterator[np.ndarray]:
        pause, started = _FIRST_PAUSE, False
        while not closing.is_set():
            good, pixels = self._capture.read()
            if good:
                if pause > _FIRST_PAUSE:
                    log.info("%s is back.", self.source)
                pause, started = _FIRST_PAUSE, True
                yield pixels
            elif not started:
                raise _cannot_open(self.source)
            elif not closing.is_set():
                if pause == _FIRST_PAUSE:
                    log.warning("%s has stopped sending frames. Reconnecting, until Ctrl-C.", self.source)
                self._capture.release()
                if not closing.wait(pause):
                    self._capture = open_capture(self.source)
                pause = min(2 * pause, _LONGEST_PAUSE)


def _pixel_aspect(capture: cv2.VideoCapture) -> float:
    """Return a pixel's width over its height, once the frame is upright."""
    across, down = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    if min(across, down) <= 0 or not 1 / _MOST_STRETCH <= across / down <= _MOST_STRETCH:
        return 1.0
    return down / across if capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90 else across / down


def _cannot_open(source: Path | Feed) -> FileError:
    if isinstance(source, Feed):
        camera = "Check that it is connected, that no other program has it, and that you may use it."
        stream = "Check the address, the user name and the password, and that the server is up."
        return FileError(str(source), f"no video comes from it. {camera if source.camera else stream}")
    try:
        if not source.is_fifo():
            if not source.stat().st_size and not source.is_dir():  # On Windows a folder has no size.
                return FileError(source, f"this video is empty (0 bytes). {_AGAIN}")
            if containers.is_cut(source):
                return FileError(source, f"this video is cut short, and no frame can be read. {_AGAIN}")
    except OSError as error:
        return unreadable(source, error)
    return FileError(source, f"this is not a video that OpenCV can read, or is damaged. {_AGAIN}")
