"""A few of a dataset's images, at the size of a network's input."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from darknet_py.dataset.images import read_image
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.layers.net_options import NetOptions

_MOST = 32


def example_inputs(samples: Sequence[Sample], net: NetOptions) -> Iterator[np.ndarray]:
    """Yield images from all through the list. A tiled network gets the middle of each."""
    for sample in samples[:: max(len(samples) // _MOST, 1)][:_MOST]:
        try:
            pixels = read_image(sample.image, net.channels)
        except FileError:  # Training reports it when it is drawn.
            continue
        if net.tile:
            top, left = max(pixels.shape[0] - net.height, 0) // 2, max(pixels.shape[1] - net.width, 0) // 2
            pixels = pixels[top : top + net.height, left : left + net.width]
        yield cv2.resize(pixels, (net.width, net.height)).reshape(net.height, net.width, net.channels)
