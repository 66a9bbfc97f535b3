"""The functions that ``darknet.py`` had until mid 2020, when its results took their present form."""

import ctypes
import random
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from darknet_py.compat import networks
from darknet_py.compat.images import load_image
from darknet_py.compat.networks import Handle
from darknet_py.compat.structures import IMAGE, METADATA, FloatPtr
from darknet_py.dataset.images import read_image
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.inference.drawing import draw_detections
from darknet_py.inference.results import Box, Detection


def c_array(ctype: Any, values: Sequence[Any]) -> ctypes.Array:
    return (ctype * len(values))(*values)


def sample(probs: Sequence[float]) -> int:
    return random.choices(range(len(probs)), probs)[0]


def array_to_image(arr: np.ndarray) -> tuple[IMAGE, np.ndarray]:
    """Convert (height, width, channels) bytes to an image, and return it with the array of its values."""
    height, width, channels = arr.shape
    values = np.ascontiguousarray(arr.transpose(2, 0, 1), np.float32).ravel() / np.float32(255)
    return IMAGE(width, height, channels, values.ctypes.data_as(FloatPtr)), values


def classify(net: Handle, meta: METADATA, im: IMAGE) -> list[tuple[bytes, float]]:
    output = networks.predict_image(net, im)
    return sorted(zip(meta.names[: meta.classes], output, strict=False), key=lambda each: -each[1])


def detect(
    net: Handle,
    meta: METADATA,
    image: PathLike | IMAGE,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
    debug: bool = False,
) -> list[Any]:
    """Return (name as bytes, probability, box in pixels) for each object, the likeliest first."""
    loaded = image if isinstance(image, IMAGE) else load_image(image)
    return networks.detect_image(net, meta, loaded, thresh, hier_thresh, nms)


def performDetect(
    imagePath: PathLike = "data/dog.jpg",
    thresh: float = 0.25,
    configPath: PathLike = "./cfg/yolov4.cfg",
    weightPath: PathLike = "yolov4.weights",
    metaPath: PathLike = "./cfg/coco.data",
    showImage: bool = True,
    makeImageOnly: bool = False,
    initOnly: bool = False,
) -> Any:
    """Detect, with names as text. With ``showImage``, return a dict that also has the drawn RGB image."""
    net, meta = _loaded(*(as_path("path", each) for each in (configPath, weightPath, metaPath)))
    if initOnly:
        return None
    found = [(name.decode(), score, box) for name, score, box in detect(net, meta, imagePath, thresh)]
    if not showImage:
        return found
    names = [name.decode() for name in meta.names[: meta.classes]]
    boxes = [
        Detection(names.index(name), name, score, Box(x - w / 2, y - h / 2, w, h))
        for name, score, (x, y, w, h) in found
    ]
    image = draw_detections(read_image(as_path("imagePath", imagePath), composite=False), boxes)
    caption = "\n<br/>".join(f"{name}: {round(100 * score):.1f}%" for name, score, _ in found)
    return {"detections": found, "image": image, "caption": caption}


@lru_cache(maxsize=1)
def _loaded(cfg: Path, weights: Path, data: Path) -> tuple[Handle, METADATA]:
    return Handle(cfg, weights), networks.load_meta(data)
