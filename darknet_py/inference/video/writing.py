"""Encodes frames into a video file, which replaces the earlier one only once it is whole."""

import os
from pathlib import Path

import cv2
import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats import outputs
from darknet_py.inference.sources import DRAWN_VIDEO_SUFFIXES
from darknet_py.inference.video.containers import is_cut
from darknet_py.inference.video.opencv import file_address, open_capture, silence
from darknet_py.system.atomic import new_partial, remove_stale_partials, writing

_LONGEST_MPEG4_SIDE = 8190
_MOST_MPEG4_TICKS = 65535  # In a second.
_JPEG_QUALITY = 90


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in DRAWN_VIDEO_SUFFIXES:
        raise FileError(path, f"a video's name must end in one of {', '.join(DRAWN_VIDEO_SUFFIXES)}.")


class VideoWriter:
    """Writes MPEG-4, or VP8 for WebM. The first frame sets the size, and no frames make no file."""

    def __init__(self, path: Path, rate: float) -> None:
        self.path, self.frames, self.saved = path, 0, False
        self._rate = rate if 1000 * rate < _MOST_MPEG4_TICKS else round(rate, 2 if rate < 600 else 1)
        self._writer: cv2.VideoWriter | None = None

    def write(self, bgr: np.ndarray) -> None:
        size = bgr.shape[1], bgr.shape[0]
        if self._writer is None:
            self._writer = self._open(size)
        if size != self._size:  # A stream may come back at another.
            bgr = cv2.resize(bgr, self._size, interpolation=cv2.INTER_AREA)
        if self._as_jpeg:
            bgr = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].reshape(1, -1)
        self._writer.write(bgr)
        self.frames += 1

    def close(self, finished: bool = True) -> None:
        """Put the video in place. An unfinished one is kept only where it replaces no earlier video."""
        if self._writer is None:
            return
        self._writer.release()
        self._writer = None
        try:
            capture = open_capture(self._file)  # OpenCV does not say when a write fails.
            playable, count = capture.isOpened(), capture.get(cv2.CAP_PROP_FRAME_COUNT)
            capture.release()
            # Some formats' counts are a guess.
            whole = playable and count >= 0.99 * self.frames - 1 and not is_cut(self._file)
            if (whole and finished) or (playable and not self.path.exists()):
                mark = outputs.video_mark(self._file.suffix)
                with writing(self.path):
                    with self._file.open("r+b") as file:
                        file.seek(0 if whole else -len(mark), os.SEEK_END)  # A full disk takes no more.
                        file.write(mark)
                        file.flush()
                        os.fsync(file.fileno())
                    self._file.replace(os.path.realpath(self.path))
                self.saved = whole
        finally:
            self._file.unlink(missing_ok=True)
        if not whole:
            raise FileError(self.path, "this video could not be written whole. Is the disk full?")

    def _open(self, size: tuple[int, int]) -> cv2.VideoWriter:
        silence()
        outputs.check_replaceable(self.path, outputs.VIDEO)
        remove_stale_partials(self.path)
        # OpenCV's encoders drop an odd last row or column. Frames that come encoded keep it.
        self._size, self._as_jpeg = size, any(side % 2 or side > _LONGEST_MPEG4_SIDE for side in size)
        suffix, codec, options = self.path.suffix.lower(), "mp4v", []
        if suffix == ".webm":
            size = max(size[0] // 2 * 2, 2), max(size[1] // 2 * 2, 2)
            self._size, self._as_jpeg, codec = size, False, "VP80"
        if self._as_jpeg:
            # OpenCV prints a complaint of JPEG in MP4. Players read QuickTime under either name.
            suffix, codec = (".mov", "jpeg") if suffix in (".mp4", ".mov") else (suffix, "MJPG")
            options = [cv2.VIDEOWRITER_PROP_RAW_VIDEO, 1, cv2.VIDEOWRITER_PROP_KEY_INTERVAL, 1]
        self._file = new_partial(self.path, suffix)  # FFmpeg picks the container by the suffix.
        address, fourcc = file_address(self._file), cv2.VideoWriter.fourcc(*codec)
        with writing(self.path):
            self._file.touch()  # If the folder takes no file, this says why.
        writer = cv2.VideoWriter(address, cv2.CAP_FFMPEG, fourcc, self._rate, size, options)
        if not writer.isOpened():
            self._file.unlink(missing_ok=True)
            frames = f"{size[0]}x{size[1]} at {self._rate:g} frames a second"
            raise FileError(self.path, f"cannot be written: this OpenCV cannot encode {frames}.")
        return writer
