"""Opens OpenCV's readers and writers, without the remarks that it and FFmpeg print."""

import os
from pathlib import Path

import cv2

from darknet_py.errors import FileError
from darknet_py.inference.feeds import Feed

_PATIENCE_MS = 10_000
_FFMPEG_QUIET = "-8"


def silence() -> None:
    """Turn off OpenCV's and FFmpeg's logs, which would show a stream's password, unless the user set them."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", _FFMPEG_QUIET)
    if "OPENCV_LOG_LEVEL" not in os.environ:
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # It moved in the course of OpenCV 4.


def file_address(path: Path) -> str:
    """Make a path absolute, since FFmpeg would take the start of ``10:30.mp4`` for a protocol."""
    address = str(path.absolute())
    if any("\ud800" <= letter <= "\udfff" for letter in address):  # These crash OpenCV.
        raise FileError(path, "a video's path must be valid UTF-8. Rename the file or its folder.")
    return address


def open_capture(source: Path | Feed) -> cv2.VideoCapture:
    """Try to open a source. The caller must check ``isOpened``."""
    silence()
    capture = _capture(source)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 leaves a phone's video sideways without it.
    return capture


def _capture(source: Path | Feed) -> cv2.VideoCapture:
    if isinstance(source, Feed) and source.camera:
        by_device = isinstance(source.address, str)
        return cv2.VideoCapture(source.address, cv2.CAP_V4L2 if by_device else cv2.CAP_ANY)
    if isinstance(source, Path):
        return cv2.VideoCapture(file_address(source), cv2.CAP_FFMPEG)
    patience = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _PATIENCE_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _PATIENCE_MS]
    return cv2.VideoCapture(str(source.address).encode(errors="replace").decode(), cv2.CAP_FFMPEG, patience)
