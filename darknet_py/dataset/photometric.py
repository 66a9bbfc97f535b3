"""The augmentations that leave boxes where they are: colour, blur and noise, all on uint8 pixels."""

import cv2
import numpy as np

from darknet_py.dataset.window import Rect

_BACKGROUND_BLUR = 17


def draw_scale(rng: np.random.Generator, most: float) -> float:
    """A factor from 1 to ``most``, or as often its inverse."""
    scale = 1 + (most - 1) * rng.random()
    return scale if rng.random() < 0.5 else 1 / scale


def shift_colour(pixels: np.ndarray, hue: float, saturation: float, exposure: float) -> np.ndarray:
    """In OpenCV's 8-bit HSV, as Darknet does it: the hue sticks at 0 going down, and wraps going up."""
    if (hue, saturation, exposure) == (0, 1, 1):
        return pixels
    if pixels.ndim == 2:
        return cv2.convertScaleAbs(pixels, alpha=exposure)
    change = np.array([[1, 0, 0, 179 * hue], [0, saturation, 0, 0], [0, 0, exposure, 0]], np.float32)
    hsv = cv2.transform(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), change)  # It rounds and saturates.
    rgb = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
    return rgb if pixels.shape[2] == 3 else np.dstack([rgb, pixels[..., 3]])


def blur(pixels: np.ndarray, strength: int, boxes: np.ndarray) -> np.ndarray:
    """A strength of 1 blurs around the boxes. More blurs everything, as far as the smallest box bears."""
    size = pixels.shape[1::-1]
    if strength > 1:
        smallest = int((boxes[:, 3:] * size).min()) if len(boxes) else 0
        strength = min(strength, smallest // 8)
    if strength == 0:
        return pixels
    side = _BACKGROUND_BLUR if strength == 1 else strength // 2 * 2 + 1
    blurred = cv2.GaussianBlur(pixels, (side, side), 0)
    if strength == 1:
        for row in (np.hstack([boxes[:, 1:3] - boxes[:, 3:] / 2, boxes[:, 3:]]) * (size + size)).astype(int):
            box = Rect(*row).slices
            blurred[box] = pixels[box]
    return blurred


def add_noise(pixels: np.ndarray, deviation: int, rng: np.random.Generator) -> np.ndarray:
    """Drawn into uint8, as Darknet's is, so that it only ever brightens."""
    noise = np.empty((len(pixels), pixels[0].size), np.uint8)
    cv2.setRNGSeed(int(rng.integers(1, 2**31)))  # OpenCV has one generator for each thread.
    cv2.randn(noise, np.zeros(1), np.full(1, float(min(deviation, 127))))
    return cv2.add(pixels, noise.reshape(pixels.shape))
