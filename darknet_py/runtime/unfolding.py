"""Puts batch norm back into layers that had it folded into their weights, with no change to their outputs."""

from collections.abc import Iterable, Sequence

import numpy as np

from darknet_py.layers.nodes import Node
from darknet_py.ops.normalization import EPSILON
from darknet_py.plan.build import Request
from darknet_py.runtime.model import Model


def neutral_norm(bias: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays of a batch norm that changes nothing in detection."""
    ones = np.ones_like(bias)
    return {"scale": ones * np.float32(np.sqrt(1 + EPSILON)), "mean": 0 * ones, "variance": ones}


def fit_neutral_norms(model: Model, nodes: Sequence[Node], images: Iterable[np.ndarray]) -> None:
    """Give neutral batch norms the statistics of these images, so that they change little in training too.

    The filters get a length of 1, so that one learning rate suits all of them.
    """
    for node, (mean, variance) in zip(nodes, _statistics(model, nodes, images), strict=False):
        tensors = model.parameters.of(node)
        weights, bias = model.backend.read(tensors["weights"]), model.backend.read(tensors["bias"])
        length = np.sqrt(np.square(weights, dtype=np.float64).sum(axis=(0, 1, 2)))
        length[length == 0] = 1
        arrays = {
            "weights": weights / length,
            "mean": mean / length,
            "variance": variance / length**2,
            "scale": np.sqrt(variance + EPSILON * length**2),
            "bias": bias + mean,
        }
        for name, values in arrays.items():
            model.backend.write(tensors[name], values.astype(np.float32))
    model.weights_changed()


def _statistics(
    model: Model, nodes: Sequence[Node], images: Iterable[np.ndarray]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the mean and the variance of each layer's products, or nothing if there are no images."""
    moments, results = [], tuple((node.index, "z") for node in nodes)
    for image in images:
        plan, program = model.runnable(Request(*model.describe(image[None], planar=False), results))
        products = model.backend.exchange(program, {plan.images: image[None]}, plan.results)
        moments.append([(z.mean((0, 1, 2), np.float64), z.var((0, 1, 2), np.float64)) for z in products])
    by_layer = (np.array(each).transpose(1, 0, 2) for each in zip(*moments, strict=True))
    return [(means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)) for means, variances in by_layer]
