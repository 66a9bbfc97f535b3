"""The augmentations that leave boxes where they are: colour, blur and noise, as ``ops.Render`` takes them."""

from statistics import NormalDist

import cv2
import numpy as np

from darknet_py.dataset.window import Boxes, Size, ranks
from darknet_py.layers.net_options import NetOptions
from darknet_py.ops.render import NOISE_LEVELS, PIXEL, UNIT_SCALE

_BACKGROUND_RADIUS = 8
_LARGEST_SCALE = 256  # It saturates any byte but 0.


def scale_of(amount: np.ndarray | float, coin: np.ndarray | float, most: float) -> np.ndarray:
    """Turn two uniform draws into a factor from 1 to ``most`` or, equally often, its inverse."""
    scale = 1 + (most - 1) * amount
    return np.where(coin < 0.5, scale, 1 / scale)


def colours(uniforms: np.ndarray, net: NetOptions) -> dict[str, np.ndarray]:
    """The fields of ``ops.render.PIECE`` that change the colour. Each piece takes five ``uniforms``."""

    def factor(column: int, most: float) -> np.ndarray:
        scale = scale_of(uniforms[:, column], uniforms[:, column + 1], most)
        return np.rint(UNIT_SCALE * scale.clip(0, _LARGEST_SCALE))

    return {
        "recolour": np.array((net.hue, net.saturation, net.exposure) != (0, 1, 1)),
        "hue": np.rint(179 * net.hue * (2 * uniforms[:, 0] - 1)).clip(-255, 255),
        "saturation": factor(1, net.saturation),
        "exposure": factor(3, net.exposure),
    }


def blurs(uniforms: np.ndarray, strength: int, boxes: Boxes, size: Size) -> tuple[np.ndarray, Boxes]:
    """Draw each piece's blur radius, and the rectangles that stay sharp, in pixels.

    A third of the pieces get no blur, and a third get strength 1, which blurs around the boxes. The rest get
    ``strength``, which above 1 blurs everything, as far as the smallest box bears.
    """
    strengths = np.array([0, 1, strength])[(3 * uniforms).astype(int)]
    smallest = np.full(len(uniforms), np.inf)
    np.minimum.at(smallest, boxes.owner, (boxes.size * size).min(1))
    borne = np.nan_to_num(smallest, posinf=0).astype(int) // 8
    strengths = np.where(strengths > 1, np.minimum(strengths, borne), strengths)
    spared = boxes[strengths[boxes.owner] == 1]
    low = np.trunc(spared.low * size)
    sharp = Boxes(spared.owner, ranks(spared.owner), low, low + np.trunc(spared.size * size))
    return np.where(strengths == 1, _BACKGROUND_RADIUS, strengths // 2), sharp


def gaussians(strength: int, longest_side: int) -> np.ndarray:
    """The weights of every radius that ``blurs`` can give."""
    largest = max(_BACKGROUND_RADIUS, min(strength, longest_side // 8) // 2)
    table = np.zeros((largest + 1, 2 * largest + 1), np.uint32)
    for radius, row in enumerate(table):
        running = np.rint(PIXEL * cv2.getGaussianKernel(2 * radius + 1, 0).cumsum())
        row[: len(running)] = np.diff(running, prepend=0)
    return table


def noise_amounts(deviation: int) -> np.ndarray:
    """Return equally likely amounts of noise. Darknet draws it into uint8, so it only ever brightens."""
    normal = NormalDist(0, min(abs(deviation), 127))
    amounts = [normal.inv_cdf((level + 0.5) / NOISE_LEVELS) for level in range(NOISE_LEVELS)]
    return np.rint(amounts).clip(0, 255).astype(np.uint32)
