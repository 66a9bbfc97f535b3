"""A sheet of images as training will see them, with their boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from darknet_py.dataset.augment import Augmenter, truth_rows
from darknet_py.dataset.loader import Loader
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.samples import Sample
from darknet_py.inference.drawing import draw_detections
from darknet_py.inference.results import Box, Detection
from darknet_py.layers.architecture import Architecture
from darknet_py.plan.budget import Need
from darknet_py.runtime.devices import open_backend

_COLUMNS, _ROWS = 4, 3
_LONGER_SIDE = 480  # Of each image, whatever the input's size: names stay legible, and the sheet small.
_GAP = 6


def draw_sheet(
    architecture: Architecture, samples: Sequence[Sample], names: Sequence[str], seed: int
) -> np.ndarray:
    """Return the sheet as RGB pixels. Its images come from the loader that training uses."""
    net = architecture.net
    scale = _LONGER_SIDE / max(net.width, net.height)
    width, height = (max(round(side * scale), 32) for side in (net.width, net.height))
    net = replace(net, width=width, height=height, batch=_ROWS * _COLUMNS, subdivisions=1)
    rows = 0 if architecture.states_max else truth_rows(samples, net)
    augmenter = Augmenter(samples, architecture.head, MultiScale(net, 0, seed), rows)
    backend = open_backend("cpu")
    (batch,) = Loader(augmenter, backend, Need()).batches([1])
    sheet = np.full((_ROWS * (height + _GAP) + _GAP, _COLUMNS * (width + _GAP) + _GAP, 3), 255, np.uint8)
    for index, (pixels, truth) in enumerate(zip(backend.render(batch.images), batch.truth, strict=True)):
        boxes = truth[truth.any(1)]
        labels = [
            Detection(int(kind), names[int(kind)], 1.0, Box(x - w / 2, y - h / 2, w, h))
            for kind, x, y, w, h in (boxes * (1, width, height, width, height)).tolist()
        ]
        row, column = divmod(index, _COLUMNS)
        top, left = _GAP + row * (height + _GAP), _GAP + column * (width + _GAP)
        sheet[top : top + height, left : left + width] = draw_detections(pixels, labels, scores=False)
    return sheet
