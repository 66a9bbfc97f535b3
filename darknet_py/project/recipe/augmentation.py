"""How a new project varies its images. docs/performance.md has the measurements behind these values."""

from collections.abc import Sequence

import numpy as np

from darknet_py.layers.architecture import Architecture
from darknet_py.project.importers.project import Picture
from darknet_py.project.recipe.cfg_text import Keys

COLOUR_AND_MIRROR = {"flip": 1, "hue": 0.05, "saturation": 1.5, "exposure": 1.5}
# Past this many passes a network starts to learn the images by heart, mistakes in their labels included.
_MANY_PASSES = 30
# A class's upper quartile of size over its lower: at most 1.4 under a microscope, and from 1.8 in COCO.
_STEADY_SPREAD = 1.5
_ENOUGH_BOXES = 20  # To tell a class's spread.
_STEADY_JITTER, _LEAST_ZOOM = 0.08, 1.3


def choose_mixing(base: Architecture, passes: float) -> tuple[Keys, str]:
    """Keys for [net], and the reason."""
    off: Keys = {"mosaic": 0, "mixup": 0, "cutmix": None}
    if passes <= _MANY_PASSES:
        return off, "none: it slows learning, and the passes are few"
    why = "over so many passes it would learn the images by heart"
    if base.net.letter_box:
        return off | {"mixup": 1}, f"mixup: {why}, and Darknet refuses mosaic with letter_box"
    return off | {"mosaic": 1}, f"mosaic: {why}"


def choose_zoom(base: Architecture, pictures: Sequence[Picture]) -> tuple[dict[int, Keys], str]:
    """Keys for each head, and the reason."""
    if _sizes_are_steady(pictures):
        keys: dict[int, Keys] = {
            node.index: {"jitter": min(node.head.jitter, _STEADY_JITTER), "resize": 1} for node in base.heads
        }
        return keys, "slight: each class keeps to one size in these images, and that helps to find it"
    keys = {node.index: {"resize": _LEAST_ZOOM} if node.head.resize == 1 else {} for node in base.heads}
    return keys, "on: objects may come in many sizes"


def _sizes_are_steady(pictures: Sequence[Picture]) -> bool:
    """As under a microscope or a fixed camera."""
    boxes = np.concatenate([each.boxes for each in pictures])
    sizes = np.sqrt(boxes[:, 3:].prod(axis=1))
    classes, counts = np.unique(boxes[:, 0], return_counts=True)
    quartiles = [
        np.percentile(sizes[boxes[:, 0] == each], [25, 75]) for each in classes[counts >= _ENOUGH_BOXES]
    ]
    return bool(quartiles) and all(upper < _STEADY_SPREAD * lower for lower, upper in quartiles)
