"""Decodes a head's whole output on the host, for the interfaces that hand such outputs around."""

import numpy as np

from darknet_py.layers.head import Candidates, Head, Slots


def candidates(head: Head, output: np.ndarray, size: tuple[int, int], thresh: float) -> Candidates:
    """Decode one image's (H, W, C) output. ``size`` is the network's input, as width and height."""
    height, width, _ = output.shape
    slots = output.reshape(height, width, -1, head.entries)
    passing = (slots[..., head.box_entries] > thresh) | head.by_class
    return head.decoded(Slots((width, height), np.argwhere(passing), slots[passing]), size, thresh)
