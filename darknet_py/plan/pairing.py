"""Lets the first layer take two neighbouring pixels as one, where its window always covers both.

Tensor cores pad three channels to eight, and six to eight as well. For YOLOX's 6x6 layer this halves the
products and the padded image. Nothing moves: the image and the weights are only given other shapes.
"""

from collections.abc import Sequence
from dataclasses import replace

from darknet_py import ops
from darknet_py.layers.convolutional import Convolutional
from darknet_py.layers.nodes import Node
from darknet_py.ops.convolution import Product
from darknet_py.ops.half import CHUNK
from darknet_py.ops.tensor import Shape, Tensor

_PAIRED_FIELDS = "x", "dx", "weights", "dweights"


def pairing_window(nodes: Sequence[Node]) -> ops.Window | None:
    """Return the first layer's window if that layer can take pairs."""
    layer, image = nodes[0].layer, nodes[0].inputs[0]
    if not isinstance(layer, Convolutional) or any(node.owner == 0 for node in nodes[1:]):
        return None
    window = layer.window
    even = not (image.width | window.width | window.stride_x | window.left) & 1
    return (
        window if even and window.dilation == layer.group_count == 1 and 2 * image.channels <= CHUNK else None
    )


def paired_weights(weights: Tensor) -> Tensor:
    height, width, channels, filters = weights.shape
    return weights.reshaped(Shape(height, width // 2, 2 * channels, filters))


def with_pairs(steps: list[ops.Op], window: ops.Window) -> list[ops.Op]:
    """Rewrite the first layer's products, and the op that loads its image. The image's width is even."""
    halved = window._replace(width=window.width // 2, stride_x=window.stride_x // 2, left=window.left // 2)

    def paired(op: ops.Op) -> ops.Op:
        if isinstance(op, ops.LoadImage):
            return op.map_tensors(_paired_pixels)
        if not (isinstance(op, Product) and op.layer == 0 and vars(op)["window"] == window):
            return op
        fields: dict = {
            name: paired_weights(tensor) if name.endswith("weights") else _paired_pixels(tensor)
            for name, tensor in op.tensors()
            if name in _PAIRED_FIELDS
        }
        fields["window"] = halved
        return replace(op, **fields)

    return list(map(paired, steps))


def _paired_pixels(x: Tensor) -> Tensor:
    return x.reshaped(x.shape._replace(width=x.shape.width // 2, channels=2 * x.shape.channels))
