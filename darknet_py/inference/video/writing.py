"""Frames into a video file that takes its name once it is playable."""

from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import numpy as np

from darknet_py.errors import FileError
from darknet_py.formats import outputs
from darknet_py.inference.sources import DRAWN_VIDEO_SUFFIXES
from darknet_py.inference.video.containers import is_cut
from darknet_py.inference.video.opencv import file_address, open_capture, silence
from darknet_py.system.atomic import write_bytes, written_together

_LONGEST_MPEG4_SIDE = 8190
_MOST_MPEG4_TICKS = 65535  # In a second.
_JPEG_QUALITY = 90


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in DRAWN_VIDEO_SUFFIXES:
        raise FileError(path, f"a video's name must end in one of {', '.join(DRAWN_VIDEO_SUFFIXES)}.")


class VideoWriter:
    """MPEG-4, or VP8 for WebM. The first frame sets the size; with none, there is no file."""

    def __init__(self, path: Path, rate: float) -> None:
        self.path, self.frames, self.saved = path, 0, False
        self._rate = rate if 1000 * rate < _MOST_MPEG4_TICKS else round(rate, 2 if rate < 600 else 1)
        self._writer: cv2.VideoWriter | None = None
        self._files = ExitStack()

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

    def close(self) -> None:
        if self._writer is None:
            return
        with self._files:
            self._writer.release()
            self._writer = None
            capture = open_capture(self._file)  # OpenCV does not say when a write fails.
            playable, count = capture.isOpened(), capture.get(cv2.CAP_PROP_FRAME_COUNT)
            capture.release()
            if not playable:
                raise FileError(self.path, "cannot be written. Is the disk full?")
            whole = count >= 0.99 * self.frames - 1 and not is_cut(self._file)  # The count may be a guess.
            with suppress(OSError), self._file.open("ab") as file:  # On a full disk, it goes without.
                file.write(outputs.video_mark(self._file.suffix))
            self._file.replace(self._partial)
        if not whole:
            raise FileError(self.path, "only the start of this video could be written. Is the disk full?")
        self.saved = True

    def _open(self, size: tuple[int, int]) -> cv2.VideoWriter:
        silence()
        outputs.check_replaceable(self.path, outputs.VIDEO)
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
        with ExitStack() as files:
            (self._partial,) = files.enter_context(written_together([self.path]))
            write_bytes(self._partial, b"")  # If the folder takes no file, this says why.
            self._file = Path(f"{self._partial}{suffix}")  # FFmpeg picks the container by the name.
            files.callback(self._file.unlink, missing_ok=True)
            fourcc = cv2.VideoWriter.fourcc(*codec)
            address = file_address(self._file)
            writer = cv2.VideoWriter(address, cv2.CAP_FFMPEG, fourcc, self._rate, size, options)
            if not writer.isOpened():
                frames = f"{size[0]}x{size[1]} at {self._rate:g} frames a second"
                raise FileError(self.path, f"cannot be written: this OpenCV cannot encode {frames}.")
            self._files = files.pop_all()
        return writer
