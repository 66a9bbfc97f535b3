"""Tells videos, cameras and streams from images, by their names alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from darknet_py.errors import safe_address
from darknet_py.formats.paths import as_path

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".dav"}
    | {".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".mjpg", ".mjpeg", ".y4m"}
    | {".h264", ".264", ".h265", ".265", ".hevc"}
)

_ADDRESS = re.compile(r"([a-z][a-z0-9+.-]+)://(.*)", re.IGNORECASE | re.DOTALL)
_CAMERA = re.compile(r"\d{1,2}|/dev/video\d+|/dev/v4l/.+", re.ASCII)


@dataclass(frozen=True)
class Feed:
    """A camera or a stream. As a string it has no password in it."""

    address: int | str = field(repr=False)
    name: str
    stem: str  # For the files made from it.
    camera: bool

    @classmethod
    def of_camera(cls, device: int | str) -> "Feed":
        number = PurePosixPath(str(device)).name.removeprefix("video")
        return cls(device, f"camera {device}", f"camera-{number}" if number.isdecimal() else "camera", True)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Stills:
    """The images of a folder or a list, taken as the frames of a video."""

    path: Path
    files: Sequence[Path] = field(repr=False)
    rate: float

    @property
    def stem(self) -> str:
        return self.path.resolve().name if self.path.is_dir() else self.path.stem

    def __str__(self) -> str:
        return str(self.path)


Input = Path | Feed | Stills


def as_input(word: object) -> Path | Feed:
    """Tell an address, a camera and a path apart. A number is a camera, unless a file has that name."""
    if not isinstance(word, str | int):
        return word if isinstance(word, Feed) else as_path("source", word)
    word = str(word)
    if found := _ADDRESS.fullmatch(word):
        address = f"{found[1].lower()}://{found[2]}"
        return Feed(address, safe_address(address), "stream", camera=False)
    if _CAMERA.fullmatch(word) and not (word.isdecimal() and Path(word).exists()):
        return Feed.of_camera(int(word) if word.isdecimal() else word)
    return as_path("source", word)


def as_file(word: str) -> Path:
    """Read a word that must name a file. If it is an address, later messages will not show its password."""
    return Path(str(as_input(word)) if _ADDRESS.fullmatch(word) else word)


def is_video(source: Input) -> bool:
    return not isinstance(source, Path) or source.suffix.lower() in VIDEO_SUFFIXES
