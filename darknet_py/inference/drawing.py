"""Boxes and their labels, drawn on an image."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from darknet_py.inference.fonts import can_show, font_for
from darknet_py.inference.results import Detection

Colour = tuple[int, int, int]
Rectangle = tuple[int, int, int, int]  # Left, top, right, bottom.

_GOLDEN_TURN = 0.618034  # Steps of this size keep the hues apart, however many classes there are.
_MOST_LABELS = 500  # More would cover the image. The weaker boxes get only an outline.
_LONGEST_NAME = 100
_SHADES = ((0.85, 1.0), (0.95, 0.72), (0.5, 1.0))  # Saturation and value.


def class_colour(class_id: int) -> Colour:
    saturation, value = _SHADES[class_id // 5 % len(_SHADES)]
    red, green, blue = colorsys.hsv_to_rgb((0.15 + class_id * _GOLDEN_TURN) % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_detections(
    pixels: np.ndarray,
    detections: Sequence[Detection],
    scores: bool = True,
    colours: Sequence[Colour] = (),
    font_size: int = 0,
) -> np.ndarray:
    """An RGB copy of uint8 (H, W, C) ``pixels``, with ``detections`` (best first) drawn on it.

    By default colours follow the classes, and font and lines the image's size. Empty labels are left out.
    """
    canvas = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3].copy()
    height, width = canvas.shape[:2]
    scale = 48 * font_size or (width + height) / 2
    thickness, font_size = max(round(scale / 320), 1), max(round(scale / 48), 10)
    colours = colours or [class_colour(detection.class_id) for detection in detections]
    outlines = [_clipped(detection, width, height) for detection in detections]
    for colour, outline in reversed(list(zip(colours, outlines, strict=True))):
        cv2.rectangle(canvas, outline[:2], outline[2:], colour, thickness)

    labels: list[np.ndarray] = []
    taken = np.zeros((min(len(detections), _MOST_LABELS), 4), np.int64)
    for index, (detection, outline) in enumerate(zip(detections[:_MOST_LABELS], outlines, strict=False)):
        name = detection.name[:_LONGEST_NAME]
        text = (
            f"{detection.class_id} " * (not can_show(name)) + name + f" {detection.confidence:.0%}" * scores
        )
        labels.append(draw_label(text, colours[index], font_size)[:height, :width])
        taken[index] = _freest_place(labels[-1], outline, taken[:index], width, height)
    for label, (left, top, right, bottom) in reversed(list(zip(labels, taken, strict=True))):
        canvas[top:bottom, left:right] = label
    return canvas


def _clipped(detection: Detection, width: int, height: int) -> Rectangle:
    box = detection.box
    left, right = (round(min(max(x, 0), width - 1)) for x in (box.left, box.left + box.width))
    top, bottom = (round(min(max(y, 0), height - 1)) for y in (box.top, box.top + box.height))
    return left, top, right, bottom


def _freest_place(
    label: np.ndarray, box: Rectangle, taken: np.ndarray, width: int, height: int
) -> np.ndarray:
    """Of the places at the box's corners, the first that covers least of the labels already placed."""
    rows, columns = label.shape[:2]
    left, top, right, bottom = box
    starts = [(x, y) for y in (top - rows, top, bottom - rows, bottom) for x in (left, right - columns)]
    first = np.clip(starts, 0, (width - columns, height - rows))
    places = np.hstack([first, first + np.array([columns, rows])])
    sides = np.minimum(places[:, None, 2:], taken[:, 2:]) - np.maximum(places[:, None, :2], taken[:, :2])
    return places[sides.clip(min=0).prod(axis=2).sum(axis=1).argmin()]


@lru_cache(maxsize=512)
def draw_label(text: str, colour: Colour, font_size: int) -> np.ndarray:
    font, margin = font_for(text, font_size), font_size // 4 if text else 0
    label = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, sum(font.getmetrics())), colour)
    light = np.dot(colour, (0.299, 0.587, 0.114)) > 135
    ImageDraw.Draw(label).text((margin, 0), text, "black" if light else "white", font)
    return np.asarray(label)
