"""An image's copy in the project, with a name and a format that Darknet can train on."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import cv2

from darknet_py.dataset.images import read_image
from darknet_py.dataset.samples import Sample, digest_of
from darknet_py.formats.text import read_bytes

# Darknet swaps only these for .txt. It tells the format from the bytes, as we do.
_SUFFIXES = {
    ".jpg": ".jpg",
    ".jpeg": ".jpeg",
    ".jpe": ".jpg",
    ".jfif": ".jpg",
    ".png": ".png",
    ".bmp": ".bmp",
}
_SUFFIXES |= {".tif": ".tiff", ".tiff": ".tiff", ".ppm": ".ppm"}
# Windows forbids some of these, and Darknet pastes a path into a shell command when it dislikes a label.
_UNSAFE = re.compile(r"""[<>:"/\\|?*'`$;&%^]|^[. ]| (?= )|\.(?=jpe?g|png|bmp|ppm|tif|txt)""", re.IGNORECASE)
_RESERVED = re.compile(r"classes$|(con|prn|aux|nul|com\d|lpt\d)($|\.)", re.IGNORECASE)
_LONGEST_STEM = 160  # In bytes.


class Copy(NamedTuple):
    """The digest and the length of an image's copy."""

    digest: str
    length: int


def is_converted(image: Path) -> bool:
    return image.suffix.lower() not in _SUFFIXES


def content_of(image: Path) -> bytes:
    if is_converted(image):
        return cv2.imencode(".png", cv2.cvtColor(read_image(image), cv2.COLOR_RGB2BGR))[1].tobytes()
    return read_bytes(image)


def examine(sample: Sample) -> Copy:
    content = content_of(sample.image)
    return Copy(digest_of(content), len(content))


class Namer:
    """Names for one folder that differ on any file system, and whose label files do."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def name(self, image: Path) -> str:
        stem = "".join(
            each if each.isprintable() else "_" for each in unicodedata.normalize("NFC", image.stem)
        )
        stem = _UNSAFE.sub("_", stem).encode()[:_LONGEST_STEM].decode(errors="ignore")
        stem = unique = f"_{stem}" if _RESERVED.match(stem) else stem
        while unique.casefold() in self._counts:
            self._counts[stem.casefold()] += 1
            unique = f"{stem}-{self._counts[stem.casefold()]}"
        self._counts[unique.casefold()] = 1
        return unique + _SUFFIXES.get(image.suffix.lower(), ".png")
