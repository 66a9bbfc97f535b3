"""Draws boxes and their captions on an image."""

import colorsys
from collections.abc import Iterable, Sequence
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from darknet_py.errors import DarknetError
from darknet_py.inference.fonts import can_show, font_for
from darknet_py.inference.pictures import Picture, rgb_pixels
from darknet_py.inference.results import Detection, Track

Colour = tuple[int, int, int]
Rectangle = tuple[int, int, int, int]  # Left, top, right, bottom.

_GOLDEN_TURN = 0.618034  # Steps of this size keep the hues apart, however many classes there are.
_MOST_LABELS = 500  # More would cover the image. The weaker boxes get only an outline.
_LONGEST_NAME = 100
_MOST_HIDDEN = 0.3  # The share of a box that a caption may cover.
_SHADES = ((0.85, 1.0), (0.95, 0.72), (0.5, 1.0))  # Saturation and value.


def class_colour(class_id: int) -> Colour:
    saturation, value = _SHADES[class_id // 5 % len(_SHADES)]
    red, green, blue = colorsys.hsv_to_rgb((0.15 + class_id * _GOLDEN_TURN) % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw(image: Picture, detections: Sequence[Detection | Track], captions: bool = True) -> np.ndarray:
    """Return a new BGR array with the detections or the tracks drawn on it."""
    found = list(detections) if isinstance(detections, Iterable) else [detections]
    if not all(isinstance(each, Detection | Track) for each in found):
        raise DarknetError("draw takes an image, and the list that detect or a Tracker's update gives.")
    return cv2.cvtColor(draw_detections(rgb_pixels(image), found, captions=captions), cv2.COLOR_RGB2BGR)


def draw_detections(
    pixels: np.ndarray,
    detections: Sequence[Detection | Track],
    scores: bool = True,
    colours: Sequence[Colour] = (),
    font_size: int = 0,
    captions: bool = True,
) -> np.ndarray:
    """Return an RGB copy of uint8 (H, W, C) ``pixels`` with ``detections``, best first, drawn on it.

    By default colours follow the classes, and font and lines the image's size. A caption is left out
    if it is empty, or if it would bury an object wherever it stood.
    """
    canvas = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3].copy()
    height, width = canvas.shape[:2]
    scale = 48 * font_size or (width + height) / 2
    thickness, font_size = max(round(scale / 320), 1), max(round(scale / 48), 10)
    colours = colours or [class_colour(each[0]) for each in detections]  # A track's id, or else the class.
    outlines = [_clipped(detection, width, height) for detection in detections]
    for colour, outline in reversed(list(zip(colours, outlines, strict=True))):
        cv2.rectangle(canvas, outline[:2], outline[2:], colour, thickness)

    objects, taken, labels = np.array(outlines[: 4 * _MOST_LABELS]).reshape(-1, 4), np.zeros((0, 4), int), []
    for detection, outline, colour in zip(
        detections[: _MOST_LABELS * captions], outlines, colours, strict=False
    ):
        label = draw_label(_caption(detection, scores), colour, font_size)[:height, :width]
        if (
            label.size
            and (place := _freest_place(label, outline, taken, objects, (width, height))) is not None
        ):
            taken = np.vstack([taken, place])
            labels.append(label)
    for label, (left, top, right, bottom) in reversed(list(zip(labels, taken, strict=True))):
        canvas[top:bottom, left:right] = label
    return canvas


def _caption(detection: Detection | Track, score: bool) -> str:
    name = detection.name[:_LONGEST_NAME]
    name = f"{detection.class_id} " * (not can_show(name)) + name
    if isinstance(detection, Track):
        return f"#{detection.track_id} {name}"
    return name + f" {detection.confidence:.0%}" * score


def _clipped(detection: Detection | Track, width: int, height: int) -> Rectangle:
    box = detection.box
    left, right = (round(min(max(x, 0), width - 1)) for x in (box.left, box.left + box.width))
    top, bottom = (round(min(max(y, 0), height - 1)) for y in (box.top, box.top + box.height))
    return left, top, right, bottom


def _freest_place(
    label: np.ndarray, box: Rectangle, taken: np.ndarray, objects: np.ndarray, size: tuple[int, int]
) -> np.ndarray | None:
    """Place a caption at a corner of its box, where it hides no object and least of other captions."""
    rows, columns = label.shape[:2]
    left, top, right, bottom = box
    starts = [(x, y) for y in (top - rows, top, bottom - rows, bottom + 1) for x in (left, right - columns)]
    first = np.clip(starts, 0, np.subtract(size, (columns, rows)))
    places = np.hstack([first, first + np.array([columns, rows])])
    hidden = _shared_areas(places, objects) / (objects[:, 2:] - objects[:, :2]).prod(axis=1).clip(1)
    places = places[hidden.max(axis=1) <= _MOST_HIDDEN]
    return places[_shared_areas(places, taken).sum(axis=1).argmin()] if len(places) else None


def _shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(min=0).prod(axis=2)


@lru_cache(maxsize=512)
def draw_label(text: str, colour: Colour, font_size: int) -> np.ndarray:
    font, margin = font_for(text, font_size), font_size // 4 if text else 0
    label = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, sum(font.getmetrics())), colour)
    light = np.dot(colour, (0.299, 0.587, 0.114)) > 135
    ImageDraw.Draw(label).text((margin, 0), text, "black" if light else "white", font)
    return np.asarray(label)
