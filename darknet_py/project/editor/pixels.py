"""Gives an image to a browser in a form that it can show only as training sees it."""

from pathlib import Path

import cv2
from PIL import Image

from darknet_py.dataset.images import looks_whole, read_image, stored_shape
from darknet_py.formats.text import read_bytes

_EXIF, _PROFILE, _START_OF_SCAN = 0xE1, 0xE2, 0xDA  # JPEG's markers.


def for_browser(path: Path) -> tuple[bytes, str]:
    """Return the bytes and their media type. Only an upright JPEG is not decoded here, which saves time."""
    if stored_shape(path)[2] == 1 and looks_whole(path):
        with Image.open(path) as image:
            plain = image.mode in ("L", "RGB")
        if plain and (data := _without_metadata(read_bytes(path))):
            return data, "image/jpeg"
    return cv2.imencode(".bmp", cv2.cvtColor(read_image(path), cv2.COLOR_RGB2BGR))[1].tobytes(), "image/bmp"


def _without_metadata(jpeg: bytes) -> bytes | None:
    """Drop the segments by which a browser would turn or recolour it. Return None if they are irregular."""
    kept, start = [jpeg[:2]], 2
    while start + 4 <= len(jpeg) and jpeg[start] == 0xFF and (marker := jpeg[start + 1]) != 0xFF:
        if marker == _START_OF_SCAN:
            return b"".join([*kept, jpeg[start:]])
        end = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4], "big")
        if marker not in (_EXIF, _PROFILE):
            kept.append(jpeg[start:end])
        start = end
    return None
