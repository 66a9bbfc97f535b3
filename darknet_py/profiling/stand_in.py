"""Generated weights and batches that cost the same time as real ones.

Darknet's random start will not do: its rolling variance is 0, so detection overflows.
"""

import math

import numpy as np

from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model


def give_stand_in_weights(model: Model, gain: float = 1.0) -> None:
    """Give the model seeded weights that keep the variance from layer to layer."""
    model.ensure_values()
    for node in model.architecture.nodes:
        tensors, rng = model.parameters.of(node), np.random.default_rng([model.seed, node.index])
        if "weights" in tensors:
            shape = tensors["weights"].shape
            values = rng.standard_normal(shape.size, np.float32) / np.float32(math.sqrt(shape.pixels) / gain)
            model.backend.write(tensors["weights"], values)
        if "variance" in tensors:
            model.backend.write(tensors["variance"], np.ones(node.shape.channels))
    model.weights_changed()


def random_batch(architecture: Architecture, batch: int) -> tuple[np.ndarray, np.ndarray]:
    """Return NHWC images of uint8 noise, and eight boxes for each."""
    rng, classes = np.random.default_rng(0), architecture.head.classes if architecture.heads else 1
    images = rng.integers(0, 256, architecture.input_shape._replace(batch=batch), np.uint8)
    labels = rng.integers(0, classes, (batch, 8, 1))
    centres, sizes = rng.uniform(0.2, 0.8, (batch, 8, 2)), rng.uniform(0.05, 0.4, (batch, 8, 2))
    return images, np.concatenate([labels, centres, sizes], 2).astype(np.float32)
