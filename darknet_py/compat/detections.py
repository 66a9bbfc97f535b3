"""The functions of ``darknet.py`` that suppress, convert, draw and print detections."""

import random
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from darknet_py.compat.structures import arrays_of, floats_at, reorder
from darknet_py.inference.boxes import corners
from darknet_py.inference.nms import suppress

Bbox = tuple[float, float, float, float]  # Centre x, centre y, width, height.
Found = tuple[str, Any, Bbox]  # The confidence is a fraction, or a percentage as a string.
Colours = dict[str, tuple[int, ...]]


def do_nms_sort(dets: Any, total: int, classes: int, thresh: float) -> None:
    """Suppress within each class, in place."""
    boxes, _, scores = arrays_of(dets, total, classes)
    order, kept = suppress(boxes, scores, thresh)
    reorder(dets, order)
    for index, class_id in np.argwhere(kept != scores[order]).tolist():
        dets[index].prob[class_id] = 0


def do_nms_obj(dets: Any, total: int, classes: int, thresh: float) -> None:
    """Suppress by objectness, whatever the classes, in place."""
    boxes, objectness, _ = arrays_of(dets, total, classes)
    order, kept = suppress(boxes, objectness[:, None], thresh)
    reorder(dets, order)
    for index in np.flatnonzero(kept == 0).tolist():
        dets[index].objectness = 0
        floats_at(dets[index].prob, (classes,))[:] = 0


def non_max_suppression_fast(detections: Sequence[Any], overlap_thresh: float) -> list[Any]:
    """Drop each box that a kept, lower one covers by over that share. A detection's last item is its box."""
    left, top, right, bottom = corners(np.array([each[-1] for each in detections], float).reshape(-1, 4))
    area = (right - left + 1) * (bottom - top + 1)
    kept: list[int] = []
    for index in np.argsort(bottom, kind="stable")[::-1]:
        across = np.minimum(right[kept], right[index]) - np.maximum(left[kept], left[index]) + 1
        down = np.minimum(bottom[kept], bottom[index]) - np.maximum(top[kept], top[index]) + 1
        if not np.any(across.clip(0) * down.clip(0) / area[index] > overlap_thresh):
            kept.append(index)
    return [detections[index] for index in kept]


def remove_negatives(detections: Any, class_names: Sequence[str], num: int) -> list[Found]:
    """Return (label, score, box) for every score that is not zero."""
    boxes, _, scores = arrays_of(detections, num, len(class_names))
    return labelled(boxes, scores, class_names)


def remove_negatives_faster(detections: Any, class_names: Sequence[str], num: int) -> list[Found]:
    """Return (label, score, box) for only the best class of each box."""
    boxes, _, scores = arrays_of(detections, num, len(class_names))
    is_best = np.arange(len(class_names)) == scores.argmax(axis=1, keepdims=True)
    return labelled(boxes, scores * is_best, class_names)


def labelled(boxes: np.ndarray, scores: np.ndarray, names: Sequence[str]) -> list[Found]:
    places = np.argwhere(scores > 0).tolist()
    return [(names[column], float(scores[row, column]), tuple(boxes[row].tolist())) for row, column in places]


def decode_detection(detections: Sequence[Found]) -> list[Found]:
    return [(str(label), str(round(100 * score, 2)), box) for label, score, box in detections]


def bbox2points(bbox: Bbox) -> tuple[int, ...]:
    """Return a box's left, top, right and bottom, rounded."""
    return tuple(round(edge) for edge in corners(np.array(bbox, float)).tolist())


def class_colors(names: Sequence[str]) -> Colours:
    """Draw a colour for each name from Python's generator, so that a script's ``random.seed`` fixes them."""
    return {name: tuple(random.randrange(256) for _ in range(3)) for name in names}


def draw_boxes(detections: Sequence[Found], image: np.ndarray, colors: Colours) -> np.ndarray:
    """Draw the boxes on ``image`` itself, and return it."""
    for label, confidence, box in detections:
        left, top, right, bottom = bbox2points(box)
        caption = f"{label} [{float(confidence):.2f}]"
        cv2.rectangle(image, (left, top), (right, bottom), colors[label])
        cv2.putText(image, caption, (left, top - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colors[label], 2)
    return image


def print_detections(detections: Sequence[Found], coordinates: bool = False) -> None:
    """Print the detections. As in Darknet, ``left_x`` and ``top_y`` are really the centre."""
    place = "    (left_x: {:.0f}   top_y:  {:.0f}   width:   {:.0f}   height:  {:.0f})" if coordinates else ""
    lines = [f"{label}: {confidence}%{place.format(*box)}" for label, confidence, box in detections]
    print("\nObjects:", *lines, sep="\n")
