"""Draws pictures of shapes, with their boxes. Only the outline tells the classes apart, never the colour."""

import colorsys

import cv2
import numpy as np

SIDE = 256
_SMALLEST, _LARGEST = 20, 46  # Radii, in pixels.
_MOST_SHAPES = 4


def _ring(radii: list[float], repeats: int) -> np.ndarray:
    """Evenly spaced points round the origin, as complex numbers, with the first at the top."""
    count = len(radii) * repeats
    return np.tile(radii, repeats) * np.exp(2j * np.pi * np.arange(count) / count) * -1j


OUTLINES = {
    "circle": _ring([0.85], 48),
    "square": _ring([1.1], 4) * np.exp(0.25j * np.pi),
    "triangle": _ring([1.15], 3),
    "star": _ring([1.15, 0.45], 5),
}


def draw_picture(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a picture's uint8 pixels, and rows of class, x, y, w, h as fractions of the picture."""
    pixels = _background(rng)
    outlines = list(OUTLINES.values())
    placed: list[tuple[complex, float]] = []
    boxes = []
    for _ in range(_MOST_SHAPES + 2):
        radius = rng.uniform(_SMALLEST, _LARGEST)
        centre = complex(*rng.uniform(1.2 * radius, SIDE - 1.2 * radius, 2))
        if len(placed) == _MOST_SHAPES or any(abs(centre - at) < radius + reach for at, reach in placed):
            continue
        placed.append((centre, radius))
        class_id = int(rng.integers(len(outlines)))
        turned = centre + outlines[class_id] * radius * np.exp(1j * rng.uniform(-0.35, 0.35))
        points = np.stack([turned.real, turned.imag], axis=1).round().astype(np.int32)
        cv2.fillPoly(pixels, [points], _colour(rng, 0.3, 0.8), cv2.LINE_AA)
        low, high = points.min(axis=0), points.max(axis=0) + 1
        boxes.append([class_id, *(low + high) / (2 * SIDE), *(high - low) / SIDE])
    return pixels, np.array(boxes)


def _background(rng: np.random.Generator) -> np.ndarray:
    """Clouds of colour, a ripple and grain, under strokes and specks of any colour."""
    clouds = cv2.resize(
        rng.integers(35, 120, (4, 4, 3), np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC
    )
    across, down = (np.arange(SIDE, dtype=np.float32) * rng.uniform(-0.4, 0.4) for _ in range(2))
    texture = (
        rng.uniform(4, 14) * np.sin(across + down[:, None]) + 20 * rng.random((SIDE, SIDE), np.float32) - 10
    )
    pixels = cv2.add(clouds, cv2.merge([texture] * 3), dtype=cv2.CV_8U)
    for _ in range(rng.integers(4, 9)):
        stroke = (rng.integers(SIDE, size=2) + rng.integers(-45, 46, (3, 2)).cumsum(axis=0)).astype(np.int32)
        cv2.polylines(pixels, [stroke], False, _colour(rng, 0, 0.2), int(rng.integers(1, 4)), cv2.LINE_AA)
    for _ in range(rng.integers(8, 20)):
        centre, radii = rng.integers(SIDE, size=2).tolist(), rng.integers(1, 6, 2).tolist()
        cv2.ellipse(pixels, centre, radii, rng.uniform(0, 180), 0, 360, _colour(rng, 0, 0.2), -1, cv2.LINE_AA)
    return pixels


def _colour(rng: np.random.Generator, palest: float, darkest: float) -> list[float]:
    hsv = rng.random(), rng.uniform(palest, 0.9), rng.uniform(darkest, 1)
    return [255 * channel for channel in colorsys.hsv_to_rgb(*hsv)]
