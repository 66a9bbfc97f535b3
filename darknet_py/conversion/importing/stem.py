"""The first convolution, which takes in YOLOX's Focus and the scale and order of its pixels."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from darknet_py.conversion.importing.maps import Convolution, convolution
from darknet_py.conversion.importing.operations import Misfit

Pixels = Literal["bgr", "rgb", "imagenet"]

PIXELS: dict[Pixels, str] = {
    "bgr": "BGR from 0 to 255",
    "rgb": "RGB from 0 to 1",
    "imagenet": "RGB, normalised by ImageNet's mean and deviation",
}
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
# The first filters' root-mean-square length is 0.1 to 0.2 in trained Nanos that take bytes, and 7.8 in the
# legacy one. Untrained filters have up to 1.4.
_LEGACY_LENGTH = 2.0


def numbered_pixels(shape: tuple[int, ...]) -> np.ndarray:
    """Make an NCHW image of its values' own numbers, which shows where a graph moves each of them."""
    return np.broadcast_to(np.arange(math.prod(shape[1:]), dtype=np.int32).reshape(shape[1:]), shape)


def without_focus(weights: np.ndarray, moved: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """Turn weights that read the rearranged image into weights that read the image itself.

    Focus makes a channel of every second pixel. ``moved`` is what it made of ``numbered_pixels(shape)``.
    The step between those pixels is returned too, since it multiplies the stride and the padding.
    """
    image, (filters, _, size, _) = numbered_pixels(shape)[0], weights.shape
    step = shape[2] // moved.shape[2]
    spread = np.zeros((filters, 3, size * step, size * step), np.float32)
    for channel, plane in enumerate(moved[0]):
        colour, row, column = np.unravel_index(plane[0, 0], image.shape)
        whole = (len(plane) * step, plane.shape[1] * step) == shape[2:]
        if not (whole and np.array_equal(plane, image[colour, row::step, column::step])):
            raise Misfit("reads the image in an order other than that of YOLOX's Focus")
        spread[:, colour, row::step, column::step] += weights[:, channel]
    return spread, step


def likely_pixels(first: Convolution) -> Pixels:
    """Tell YOLOX's legacy weights from its current ones, whose inputs are about 60 times as large."""
    length = np.linalg.norm(first.weights) / math.sqrt(len(first.weights))
    return "imagenet" if length > _LEGACY_LENGTH else "bgr"


def for_darknet(first: Convolution, pixels: Pixels, shape: tuple[int, ...]) -> Convolution:
    """Return the first layer as it must be to take RGB from 0 to 1."""
    if pixels == "bgr":
        return replace(first, weights=255 * first.weights[:, ::-1])
    if pixels == "rgb":
        return first
    # The image is padded after it is normalised, so the mean cannot be folded into the bias.
    weights = np.diag(1 / _DEVIATION)[..., None, None]
    return replace(first, sources=(convolution((), shape[2:], weights, -_MEAN / _DEVIATION),))


def for_the_file(image: np.ndarray, pixels: Pixels) -> np.ndarray:
    """Turn Darknet's CHW image into the one that the file takes."""
    if pixels == "bgr":
        return 255 * image[::-1]
    return image if pixels == "rgb" else (image - _MEAN[:, None, None]) / _DEVIATION[:, None, None]
