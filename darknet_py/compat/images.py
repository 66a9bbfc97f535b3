"""The functions of ``darknet.py`` that make and change an ``IMAGE``."""

import ctypes
from ctypes import c_char_p

import numpy as np

from darknet_py.compat.structures import IMAGE, floats_of, image_from
from darknet_py.dataset import resize
from darknet_py.dataset.images import read_image
from darknet_py.errors import DarknetError
from darknet_py.formats.limits import MOST_PIXELS
from darknet_py.formats.paths import PathLike, as_path


def _check_size(w: int, h: int, c: int) -> None:
    if min(w, h, c) < 1:
        raise DarknetError(f"An image's width, height and channels must be above 0, not {w}, {h} and {c}.")
    if w * h > MOST_PIXELS:
        raise DarknetError(f"An image of {w}x{h} is past the limit of {MOST_PIXELS:,} pixels.")


def make_image(w: int, h: int, c: int) -> IMAGE:
    _check_size(w, h, c)
    return image_from(np.zeros((h, w, c), np.float32))


def load_image(path: PathLike, w: int = 0, h: int = 0) -> IMAGE:
    """Load an image as RGB. A size of 0 keeps the file's own."""
    pixels = read_image(as_path("path", path), composite=False)
    size = (w, h) if w > 0 and h > 0 else (pixels.shape[1], pixels.shape[0])
    _check_size(size[0], size[1], 3)
    return image_from(resize.resize_image(pixels, *size))


def copy_image_from_bytes(im: IMAGE, data: bytes) -> None:
    """Fill an image from interleaved uint8 pixels, keeping the order of the channels."""
    planes = floats_of(im)
    if isinstance(data, c_char_p):
        data = ctypes.string_at(data, planes.size)
    values = np.frombuffer(data, np.uint8)
    if values.size != planes.size:
        needed = f"A {im.w}x{im.h} image with {im.c} channels takes {planes.size} bytes, not {values.size}."
        raise DarknetError(f"{needed} Resize the picture to that size first.")
    np.divide(values.reshape(im.h, im.w, im.c).transpose(2, 0, 1), np.float32(255), out=planes)


def letterbox_image(im: IMAGE, w: int, h: int) -> IMAGE:
    _check_size(w, h, im.c)
    return image_from(resize.letterbox_image(floats_of(im).transpose(1, 2, 0), w, h))


def rgbgr_image(im: IMAGE) -> None:
    planes = floats_of(im)
    planes[[0, 2]] = planes[[2, 0]]
