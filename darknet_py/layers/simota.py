"""The losses of the heads with ``simota=1``, which choose their slots together."""

from collections.abc import Sequence
from dataclasses import replace

from darknet_py import ops
from darknet_py.layers.base import LayerContext
from darknet_py.layers.head import loss_outputs
from darknet_py.layers.nodes import Node
from darknet_py.layers.yolo import Yolo
from darknet_py.ops.heads import by_simota, ratings_shape
from darknet_py.ops.tensor import Tensor


def simota_losses(nodes: Sequence[Node], contexts: Sequence[LayerContext]) -> list[ops.Op]:
    """Return the ops that follow the last layer, or none if the plan has no truth or no such head."""
    losses = [
        replace(node.layer.loss(ctx, ctx.truth, *loss_outputs(ctx)), layer=node.index)
        for node, ctx in zip(nodes, contexts, strict=True)
        if ctx.truth and isinstance(node.layer, Yolo) and node.layer.simota
    ]
    if not losses:
        return []
    return by_simota(losses, Tensor.new("ratings", ratings_shape(losses), temporary=True))
