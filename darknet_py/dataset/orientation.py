"""Reads an image's EXIF orientation, and turns its pixels by it."""

import struct
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from darknet_py.formats.limits import LARGEST_IMAGE_FILE

SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations.


def orientation_of(image: ImageFile.ImageFile) -> int:
    """The EXIF turn that is left to us. A TIFF has none, since Pillow turns it while loading."""
    exif = Image.Exif()
    with suppress(SyntaxError, ValueError, OSError, struct.error):  # Viewers too ignore a broken EXIF.
        late = image.format == "PNG" and "exif" not in image.info and image.fp
        exif.load(_png_exif(late) if late else image.info.get("exif", b""))
        return exif.get(ExifTags.Base.Orientation, 1)
    return 1


def _png_exif(file: IO[bytes]) -> bytes:
    """Find a PNG's eXIf chunk. Where that follows the pixels, Pillow finds it only by decoding them."""
    start, kind = 8, b""
    while kind != b"IEND":
        file.seek(start)
        length, kind = struct.unpack(">I4s", file.read(8))
        if kind == b"eXIf":
            return file.read(min(length, LARGEST_IMAGE_FILE))
        start += length + 12
    return b""


def turned_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if orientation in SIDEWAYS:
        pixels = pixels.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
