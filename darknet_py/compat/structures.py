"""The C structures of ``darknet.py``, over memory that Python owns and frees."""

import ctypes
import math
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_char_p, c_float, c_int
from typing import Any

import numpy as np

from darknet_py.errors import DarknetError

FloatPtr = POINTER(c_float)
IntPtr = POINTER(c_int)


class BOX(Structure):
    """A box, by its centre and size."""

    _fields_ = tuple((name, c_float) for name in "xywh")


class DETECTION(Structure):
    """One box with the probability of each class."""

    _fields_ = (
        ("bbox", BOX),
        ("classes", c_int),
        ("best_class_idx", c_int),
        ("prob", FloatPtr),
        ("objectness", c_float),
    )


DETECTIONPtr = POINTER(DETECTION)


class DETNUMPAIR(Structure):
    """The detections of one image of a batch, and their number."""

    _fields_ = (("num", c_int), ("dets", DETECTIONPtr))


class IMAGE(Structure):
    """Planar float32 pixels from 0 to 1."""

    _fields_ = (("w", c_int), ("h", c_int), ("c", c_int), ("data", FloatPtr))

    def __init__(self, w: int = 0, h: int = 0, c: int = 0, data: Any = None) -> None:
        super().__init__(w, h, c, data)
        self.given_data = data  # Unlike the field, this keeps a NumPy array alive, and knows its size.


class METADATA(Structure):
    _fields_ = (("classes", c_int), ("names", POINTER(c_char_p)))


def shared_floats(values: np.ndarray) -> ctypes.Array[c_float]:
    """Return a C array that keeps its memory alive, as does any structure that points to it."""
    return (c_float * values.size).from_buffer(np.ascontiguousarray(values, np.float32).data)


def floats_at(pointer: Any, shape: tuple[int, ...]) -> np.ndarray:
    """View the caller's floats, and check their number if the pointer knows it."""
    if not isinstance(pointer, FloatPtr | ctypes.Array) or not pointer or min(shape) < 1:
        raise DarknetError("There is no image data here. Make it with make_image or load_image.")
    # NumPy's data_as leaves its array on the pointer.
    owner = np.asarray(pointer) if isinstance(pointer, ctypes.Array) else getattr(pointer, "_arr", None)
    if owner is not None and (owner.dtype != np.float32 or owner.size < math.prod(shape)):
        found = f"{owner.size} of {owner.dtype}"
        raise DarknetError(f"The data must be {math.prod(shape)} float32 numbers, for {shape}, not {found}.")
    return np.ctypeslib.as_array(ctypes.cast(_address(pointer), FloatPtr), shape)


def floats_of(image: IMAGE, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """The image's own memory: (channels, height, width), unless ``shape`` is given."""
    if not isinstance(image, IMAGE):
        fix = "Use make_image and copy_image_from_bytes, or load_image."
        raise DarknetError(f"The image must be an IMAGE, not {type(image).__name__}. {fix}")
    given = getattr(image, "given_data", None)
    unchanged = given and image.data and _address(given) == _address(image.data)
    return floats_at(given if unchanged else image.data, shape or (image.c, image.h, image.w))


def _address(pointer: Any) -> int:
    return ctypes.addressof(pointer if isinstance(pointer, ctypes.Array) else pointer.contents)


def image_from(pixels: np.ndarray) -> IMAGE:
    """Make an ``IMAGE`` from float32 pixels shaped (height, width, channels)."""
    height, width, channels = pixels.shape
    return IMAGE(width, height, channels, shared_floats(pixels.transpose(2, 0, 1)))


def detections_from(boxes: np.ndarray, objectness: np.ndarray, scores: np.ndarray) -> ctypes.Array[DETECTION]:
    best = np.where(scores.any(axis=1), scores.argmax(axis=1), -1)
    rows = zip(boxes.tolist(), best.tolist(), scores.astype(np.float32), objectness.tolist(), strict=True)
    detections = [
        DETECTION(BOX(*box), len(row), best_class, shared_floats(row), sureness)
        for box, best_class, row, sureness in rows
    ]
    return (DETECTION * len(detections))(*detections)


def arrays_of(detections: Sequence[DETECTION], count: int, classes: int) -> tuple[np.ndarray, ...]:
    """Copies of the boxes, the objectness and the first ``classes`` scores."""
    each = [detections[index] for index in range(count)]
    if each and classes > each[0].classes:
        raise DarknetError(f"{classes} classes were given, but the network has {each[0].classes}.")
    boxes = np.array([np.frombuffer(one.bbox, np.float32) for one in each], np.float32).reshape(count, 4)
    scores = np.array([one.prob[:classes] for one in each], np.float32).reshape(count, classes)
    return boxes, np.array([one.objectness for one in each], np.float32), scores


def reorder(detections: Any, order: np.ndarray) -> None:
    """Reorder the detections in place as raw bytes, so the array still keeps every row of scores alive."""
    if len(order):
        memory = ctypes.cast(ctypes.addressof(detections[0]), POINTER(ctypes.c_ubyte))
        rows = np.ctypeslib.as_array(memory, (len(order), ctypes.sizeof(DETECTION)))
        rows[:] = rows[order]
