"""Tells when, and where, a run's values have blown up."""

import numpy as np

from darknet_py.model import Model
from darknet_py.nodes import Node

_HOPELESS = 1e19  # Its square overflows float32, so the next pass through it cannot be finite.


def first_blown_layer(model: Model) -> Node | None:
    """The first layer whose weights or rolling statistics are NaN, infinite or nearly so."""
    with model.lock:
        for node in model.architecture.nodes:
            for tensor in model.parameters.of(node).values():
                if not np.abs(model.backend.read(tensor)).max() < _HOPELESS:
                    return node
    return None
