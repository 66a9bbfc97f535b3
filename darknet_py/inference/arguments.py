"""Checks on what callers of the Python API pass, so that a mistake gets a ``DarknetError``."""

import os
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path

import cv2
import numpy as np

from darknet_py.errors import DarknetError, suggestion
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.formats.shipped import find_cfg
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.pretrained import PUBLISHED

Size = int | tuple[int, int]

# From an array's channels and the network's to the conversion. Arrays are in OpenCV's order.
_CONVERSIONS = {
    (1, 3): cv2.COLOR_GRAY2RGB,
    (1, 4): cv2.COLOR_GRAY2RGBA,
    (3, 1): cv2.COLOR_BGR2GRAY,
    (3, 3): cv2.COLOR_BGR2RGB,
    (3, 4): cv2.COLOR_BGR2RGBA,
    (4, 1): cv2.COLOR_BGRA2GRAY,
    (4, 3): cv2.COLOR_BGRA2RGB,
    (4, 4): cv2.COLOR_BGRA2RGBA,
}


def as_fraction(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise DarknetError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def gpu_device(index: int) -> str:
    """The device for one of Darknet's GPU numbers. Scripts say 0 whether or not there is a GPU."""
    return "cpu" if index < 0 else f"cuda:{index}" if index else "auto"


def load_detector_cfg(cfg: PathLike, size: Size | None = None) -> Architecture:
    """A cfg that can run and has a head, at ``size`` if that is given."""
    architecture = Architecture.load(as_path("cfg", cfg), None if size is None else _as_size(size))
    architecture.check_runnable()
    architecture.check_classes()
    return architecture


def own_weights(cfg: Path) -> Path:
    """The weights that go with a published model's name, as ``load_model`` takes them."""
    name, names = str(cfg), ", ".join(PUBLISHED)
    if name in PUBLISHED and not cfg.is_file():
        return cfg
    if find_cfg(cfg) != cfg and name.removesuffix(".cfg") not in PUBLISHED:
        problem = f"{name} has no published weights to download."
    elif find_cfg(cfg).is_file():
        is_cfg = find_cfg(cfg).suffix.lower() == ".cfg"
        problem = (
            f"{name} is a cfg, which needs its weights." if is_cfg else f"{name} is not a published model."
        )
    else:
        problem = f"{name} is neither a file nor a published model.{suggestion(name.lower(), PUBLISHED)}"
    raise DarknetError(f"{problem} Give a cfg and a weights file, or one of these names alone: {names}.")


def _as_size(size: object) -> tuple[int, int]:
    sides = tuple(size) if isinstance(size, Iterable) else (size, size)
    if len(sides) != 2 or not all(isinstance(side, Integral) and int(side) > 0 for side in sides):
        raise DarknetError(f"size must be a whole number above 0, or (width, height), not {size!r}.")
    return int(sides[0]), int(sides[1])


def as_source(image: object, channels: int) -> Path | np.ndarray:
    """A path, or the pixels in the network's channels: a copy, since cameras reuse their buffers."""
    if isinstance(image, str | bytes | os.PathLike):
        return as_path("image", image)
    if not isinstance(image, np.ndarray):
        found = "None, which cv2.imread gives for a bad path" if image is None else type(image).__name__
        raise DarknetError(f"An image must be a path or a NumPy array in BGR order, not {found}.")
    if image.dtype != np.uint8:
        raise DarknetError(f"An image's pixels must be uint8, from 0 to 255, not {image.dtype}.")
    given = np.atleast_3d(image).shape[2] if image.ndim in (2, 3) and image.size else 0
    if given == channels and (given, channels) not in _CONVERSIONS:
        return np.atleast_3d(image).copy()
    if (given, channels) not in _CONVERSIONS:
        shapes = "(height, width), or (height, width, channels) with 1, 3 or 4 channels"
        raise DarknetError(f"An image's shape must be {shapes}, not {image.shape}.")
    return np.atleast_3d(cv2.cvtColor(np.ascontiguousarray(image), _CONVERSIONS[given, channels]))
