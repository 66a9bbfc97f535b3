"""Places each layer's output, so that most routes copy nothing."""

from collections.abc import Sequence

from darknet_py.layers.nodes import IMAGE, Node
from darknet_py.ops.tensor import Tensor


def place_outputs(nodes: Sequence[Node], batch: int, training: bool, views: bool) -> list[Tensor]:
    """Put a split inside its source, and a source inside the first concatenation that takes all of it.

    A gradient lies wherever its tensor does, so these routes have no backward pass either.
    """
    inside: dict[int, tuple[int, int]] = {}  # layer -> (the layer that holds it, its first channel there)

    def root(index: int) -> tuple[int, int]:
        first = 0
        while index in inside:
            index, offset = inside[index]
            first += offset
        return index, first

    for node in nodes:
        # A layer that stops the gradient needs its own, and the image is not a layer to lie inside.
        if not views or (training and node.layer.onlyforward) or IMAGE in node.sources:
            continue
        parts, filled = node.layer.parts(list(node.inputs), training), 0
        for part in parts:
            holder, _ = root(node.sources[part.input])
            if len(parts) == 1:
                inside[node.index] = node.sources[part.input], part.first
            elif part.channels == nodes[holder].shape.channels:
                inside[holder] = node.index, filled
            filled += part.channels

    whole = {
        node.index: Tensor.new(f"{node.index}.y", node.shape._replace(batch=batch), temporary=True)
        for node in nodes
        if node.index not in inside
    }
    places = (root(node.index) for node in nodes)
    return [
        whole[holder].channels(first, node.shape.channels)
        for node, (holder, first) in zip(nodes, places, strict=True)
    ]
