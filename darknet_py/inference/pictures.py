"""The kinds of image that the Python API takes: paths, encoded bytes, PIL images and OpenCV's arrays."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from darknet_py.dataset.images import Encoded, composited, pixels_of, read_image
from darknet_py.errors import DarknetError
from darknet_py.formats.paths import PathLike, as_path

Picture = PathLike | bytes | Image.Image | np.ndarray

# From an array's channels and the network's to the conversion. Arrays are in OpenCV's order.
_CONVERSIONS = {
    (1, 3): cv2.COLOR_GRAY2RGB,
    (1, 4): cv2.COLOR_GRAY2RGBA,
    (3, 1): cv2.COLOR_BGR2GRAY,
    (3, 3): cv2.COLOR_BGR2RGB,
    (3, 4): cv2.COLOR_BGR2RGBA,
    (4, 4): cv2.COLOR_BGRA2RGBA,
}


def as_source(image: object, channels: int) -> Path | Encoded | np.ndarray:
    """Return a file, or a copy of the pixels in the network's channels, as cameras reuse their buffers."""
    if isinstance(image, bytearray | memoryview) or (isinstance(image, bytes) and not _is_path(image)):
        return Encoded(bytes(image))
    if isinstance(image, Image.Image):
        return pixels_of(image, channels)
    if isinstance(image, str | bytes | os.PathLike):
        return as_path("image", image)
    if not isinstance(image, np.ndarray):
        found = "None, which cv2.imread gives for a bad path" if image is None else type(image).__name__
        raise DarknetError(f"An image must be a path, bytes, a PIL image or a BGR array, not {found}.")
    if image.dtype != np.uint8:
        raise DarknetError(f"An image's pixels must be uint8, from 0 to 255, not {image.dtype}.")
    given = np.atleast_3d(image).shape[2] if image.ndim in (2, 3) and image.size else 0
    if given == 4 and channels < 4:  # The background is grey, so the order of the colours does not matter.
        image, given = np.asarray(composited(Image.fromarray(image))), 3
    if given == channels and (given, channels) not in _CONVERSIONS:
        return np.atleast_3d(image).copy()
    if (given, channels) not in _CONVERSIONS:
        shapes = "(height, width), or (height, width, channels) with 1, 3 or 4 channels"
        raise DarknetError(f"An image's shape must be {shapes}, not {image.shape}.")
    return np.atleast_3d(cv2.cvtColor(np.ascontiguousarray(image), _CONVERSIONS[given, channels]))


def _is_path(data: bytes) -> bool:
    """Whether bytes are a path. Every image format has a zero or a line end in its header."""
    return bool(data) and b"\0" not in data and b"\n" not in data


def rgb_pixels(image: object) -> np.ndarray:
    source = as_source(image, 3)
    return source if isinstance(source, np.ndarray) else read_image(source)


def cropped(image: Any, corners: Sequence[float]) -> Any:
    """Copy the part of an image inside ``corners``, which are left, top, right and bottom."""
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        return upright.crop(_whole_pixels(corners, upright.size))
    pixels = image if isinstance(image, np.ndarray) and image.ndim in (2, 3) else rgb_pixels(image)[..., ::-1]
    left, top, right, bottom = _whole_pixels(corners, pixels.shape[1::-1])
    return pixels[top:bottom, left:right].copy()


def _whole_pixels(corners: Sequence[float], size: tuple[int, ...]) -> tuple[int, int, int, int]:
    left, top, right, bottom = np.clip(corners, 0, 2 * size).round(2)
    return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
