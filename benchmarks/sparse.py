"""Gives stand-in weights about as many detections as trained ones have."""

import math

import numpy as np

from darknet_py.layers.convolutional import Convolutional
from darknet_py.runtime.model import Model

_BOXES = 20


def limit_detections(model: Model, pixels: np.ndarray) -> None:
    """Lower each head's objectness bias until about 20 boxes pass 0.25 in these NHWC images."""
    nodes, heads = model.architecture.nodes, model.architecture.heads
    for head in heads:
        feeder = nodes[head.sources[0]]
        assert isinstance(feeder.layer, Convolutional)
        (output,) = model.outputs(pixels, [head.index])
        objectness = slice(head.head.box_entries, None, head.head.entries)
        passing = np.sort(output[..., objectness], axis=None)[-_BOXES * len(pixels) // len(heads)]
        bias = model.backend.read(model.parameters.of(feeder)["bias"]).copy()
        bias[..., objectness] += _logit(0.25) - _logit(float(passing))
        model.backend.write(model.parameters.of(feeder)["bias"], bias)
        model.weights_changed()


def _logit(probability: float) -> float:
    held = min(max(probability, 1e-6), 1 - 1e-6)
    return math.log(held / (1 - held))
