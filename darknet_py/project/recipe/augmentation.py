"""How a new project varies its images. docs/training.md has the reasons."""

from collections.abc import Sequence

import numpy as np

from darknet_py.dataset.samples import Sample
from darknet_py.layers.architecture import Architecture
from darknet_py.project.recipe.cfg_text import Keys
from darknet_py.project.recipe.class_words import has_colours, has_sides

# Past this many passes a network starts to learn the images by heart, mistakes in their labels included.
_MANY_PASSES = 30
_LAST_UNMIXED = 0.2  # Of a run, so that it ends on images like those that it will see.
_MIXED_BELOW = 0.3  # A typical box's side, in the image's. Mosaic cuts larger ones to pieces.
# A class's upper quartile of size over its lower: at most 1.4 under a microscope, and from 1.8 in COCO.
_STEADY_SPREAD = 1.5
_ENOUGH_BOXES = 20  # To tell a class's spread.
_STEADY_JITTER, _JITTER_OF_YOLOX, _LEAST_ZOOM = 0.08, 0.15, 1.3


def choose_mirror(names: Sequence[str]) -> tuple[Keys, str]:
    """Decide whether images are mirrored. Return the keys for [net], and the reason."""
    if name := has_sides(names):
        return {"flip": 0}, f"off: a mirror could change the class {name}"
    return {"flip": 1}, "on: no class is named for a side, a letter or a digit"


def choose_colour(names: Sequence[str]) -> tuple[Keys, str]:
    if name := has_colours(names):
        return {
            "hue": 0,
            "saturation": 1.2,
            "exposure": 1.2,
        }, f"hues are kept: they may tell the class {name}"
    return {"hue": 0.05, "saturation": 1.5, "exposure": 1.5}, "varied: no class is named for its colour"


def choose_mixing(base: Architecture, samples: Sequence[Sample], passes: float) -> tuple[Keys, str]:
    off: Keys = {"mosaic": 0, "mixup": 0, "cutmix": None, "close_mosaic": None}
    if passes <= _MANY_PASSES:
        return off, "none: it slows learning, and the passes are few"
    if not _are_small(samples):
        return off, "none: it would cut up such large objects"
    why, on = "over so many passes it would learn the images by heart", off | {"close_mosaic": _LAST_UNMIXED}
    if base.net.letter_box:
        return on | {"mixup": 1}, f"mixup: {why}, and Darknet refuses mosaic with letter_box"
    return on | {"mosaic": 1, "mosaic_bound": 1}, f"mosaic, but not at the end: {why}"


def choose_zoom(base: Architecture, samples: Sequence[Sample], yolox: bool) -> tuple[dict[int, Keys], str]:
    """Decide how far images are zoomed. Return the keys for each head, and the reason."""
    if _are_small(samples) and _sizes_are_steady(samples):
        keys: dict[int, Keys] = {
            node.index: {"jitter": min(node.head.jitter, _STEADY_JITTER), "resize": 1} for node in base.heads
        }
        return keys, "slight: each class keeps to one small size in these images, and that helps to find it"
    keys = {node.index: {"resize": _LEAST_ZOOM} if node.head.resize == 1 else {} for node in base.heads}
    for node in base.heads if yolox else ():
        keys[node.index]["jitter"] = min(node.head.jitter, _JITTER_OF_YOLOX)
    return keys, "on: objects may come in many sizes"


def _are_small(samples: Sequence[Sample]) -> bool:
    """Whether a typical box covers only a small part of its image."""
    areas = np.concatenate([each.boxes[:, 3:].prod(axis=1) for each in samples])
    return bool(np.median(areas) < _MIXED_BELOW**2)


def _sizes_are_steady(samples: Sequence[Sample]) -> bool:
    """Whether each class keeps to one size, as under a microscope or a fixed camera."""
    boxes = np.concatenate([each.boxes for each in samples])
    sizes = np.sqrt(boxes[:, 3:].prod(axis=1))
    classes, counts = np.unique(boxes[:, 0], return_counts=True)
    quartiles = [
        np.percentile(sizes[boxes[:, 0] == each], [25, 75]) for each in classes[counts >= _ENOUGH_BOXES]
    ]
    return bool(quartiles) and all(upper < _STEADY_SPREAD * lower for lower, upper in quartiles)
