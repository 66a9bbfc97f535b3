"""Cuts an image that is far larger than the network's input into overlapping tiles.

Tiles have the network's size, then twice that, and so on up to the whole image. So whatever its size, an
object lies whole in a tile in which it is not tiny. Where objects are known to be small, one size is enough.
"""

import math

import numpy as np

from darknet_py.layers.net_options import NetOptions
from darknet_py.layers.signature import Signature

SEAM = 0.04  # Of a tile's side. A box that comes this near to a seam may be a piece.
_OVERLAP = 0.5  # Of a tile's side, at least.
_SLACK = 1.1  # A side this much longer than a tile is squeezed into one.


def windows_for(net: NetOptions | Signature, image: tuple[int, int]) -> np.ndarray:
    return tile_windows(image, (net.width, net.height), net.largest_object)


def tile_windows(image: tuple[int, int], network: tuple[int, int], largest: int = 0) -> np.ndarray:
    """Return the tiles' left, top, right and bottom, the smallest first. Sizes are (width, height).

    ``largest`` is the longest side of an object, in pixels, or 0 if that is not known.
    """
    windows: list[tuple[int, int, int, int]] = []
    scale, enough = 1, False
    while not enough:
        needed = [largest / (scale * tile) + 2 * SEAM if largest else 1 for tile in network]
        across, down = (
            _spans(side, scale * tile, min(share, _OVERLAP))
            for side, tile, share in zip(image, network, needed, strict=True)
        )
        windows += [(left, top, right, bottom) for top, bottom in down for left, right in across]
        scale, enough = 2 * scale, max(needed) <= _OVERLAP or windows[-1] == (0, 0, *image)
    return np.array(windows)


def _spans(side: int, tile: int, overlap: float) -> list[tuple[int, int]]:
    if side <= _SLACK * tile:
        return [(0, side)]
    steps = math.ceil((side - tile) / (tile * (1 - overlap)))
    starts = (step * (side - tile) // steps for step in range(steps + 1))
    return [(start, start + tile) for start in starts]
