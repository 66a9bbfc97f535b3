"""Draws an image with what was found, what was missed and what was false."""

from collections.abc import Sequence

import cv2
import numpy as np

from darknet_py.dataset.images import read_image
from darknet_py.evaluation.mistakes import Marked
from darknet_py.inference.drawing import Colour, draw_detections, draw_label
from darknet_py.inference.results import Box, Detection

_LONGER_SIDE, _NARROWEST = 1024, 480
_FONT_SIZE, _HEADING_SIZE = 13, 20
_LONGEST_NAME, _GAP = 24, 8
_WHITE: Colour = (255, 255, 255)
# People who confuse red and green can tell these apart.
_FOUND: Colour = (0, 160, 255)
_MISSED: Colour = (255, 214, 0)
_FALSE: Colour = (225, 20, 60)


def shortened(text: str, most: int) -> str:
    """Cut a long text in the middle, since long names often differ only at their end."""
    text = "".join(char if char.isprintable() else " " for char in text)
    return text if len(text) <= most else f"{text[: most // 2]}\u2026{text[most // 2 - most + 1 :]}"


def draw_marked(marked: Marked, names: Sequence[str]) -> bytes:
    """Return a JPEG with one panel for missed labels and one for false boxes, so that neither is crowded."""
    pixels = read_image(marked.image)
    scale = _LONGER_SIDE / max(pixels.shape[:2])
    width, height = (max(round(side * scale), 32) for side in pixels.shape[1::-1])
    pixels = cv2.resize(
        pixels, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )
    found = [_placed(row, "", width, height) for row in marked.found.tolist()]
    panels = []
    for rows, colour, word in (marked.missed, _MISSED, "missed"), (marked.false, _FALSE, "false"):
        wrong = [_placed(row, _caption(row, names), width, height) for row in rows.tolist()]
        colours = [colour] * len(wrong) + [_FOUND] * len(found)
        drawn = draw_detections(pixels, wrong + found, scores=False, colours=colours, font_size=_FONT_SIZE)
        key = {
            f"{len(wrong)} {word}": colour,
            f"{len(found)} found": _FOUND,
            shortened(marked.image.name, 60): _WHITE,
        }
        panels.append(_under_heading(drawn, key))
    return as_jpeg(np.vstack(panels) if width > 1.5 * height else np.hstack(panels))


def as_jpeg(rgb: np.ndarray, quality: int = 95) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def _caption(row: list[float], names: Sequence[str]) -> str:
    return " ".join([shortened(names[int(row[0])], _LONGEST_NAME), *(f"{score:.0%}" for score in row[5:])])


def _placed(row: list[float], text: str, columns: int, rows: int) -> Detection:
    x, y, width, height = row[1] * columns, row[2] * rows, row[3] * columns, row[4] * rows
    return Detection(int(row[0]), text, 1.0, Box(x - width / 2, y - height / 2, width, height))


def _under_heading(pixels: np.ndarray, key: dict[str, Colour]) -> np.ndarray:
    heading = np.hstack([draw_label(f" {text} ", colour, _HEADING_SIZE) for text, colour in key.items()])
    height, width = pixels.shape[:2]
    panel = np.full((len(heading) + height + _GAP, max(width, _NARROWEST) + _GAP, 3), 255, np.uint8)
    panel[: len(heading), : heading.shape[1]] = heading[:, : panel.shape[1]]
    panel[len(heading) : -_GAP, :width] = pixels
    return panel
