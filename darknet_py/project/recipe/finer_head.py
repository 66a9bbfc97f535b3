"""A head of half the stride, added after a model's last layer, for small objects."""

from darknet_py.layers.architecture import Architecture
from darknet_py.layers.convolutional import Convolutional
from darknet_py.layers.yolo import Yolo

_ANCHORS = 3


def finer_head_text(base: Architecture, anchors: str) -> str | None:
    """Its sections, as a feature pyramid has them. None if the model has nothing to build it from.

    The last head must be the finest. ``anchors`` are the model's and then those of the new head.
    """
    last = base.nodes[-1]
    if not isinstance(last.layer, Yolo) or last.shape.width < max(node.shape.width for node in base.heads):
        return None
    wanted = 2 * last.shape.height, 2 * last.shape.width
    skips = [
        node for node in base.nodes if node.shape[1:3] == wanted and isinstance(node.layer, Convolutional)
    ]
    if not skips:
        return None
    predictor = base.nodes[last.sources[0]]
    features, skip = base.nodes[predictor.sources[0]], skips[-1]
    width = max(features.shape.channels // 32, 1) * 16
    joined = width + skip.shape.channels
    separable = any(isinstance(node.layer, Convolutional) and node.layer.groups > 1 for node in base.nodes)
    mixing = (
        _convolution(joined, 3, groups=joined) + _convolution(width, 1)
        if separable
        else _convolution(width, 3)
    )
    first = len(last.head.anchor_sizes)
    own = {
        "mask": ",".join(map(str, range(first, first + _ANCHORS))),
        "anchors": anchors,
        "num": first + _ANCHORS,
    }
    keys = {key: entry.value for key, entry in last.section.entries.items()} | own
    activation = predictor.section.entries.get("activation")
    return "".join(
        [
            f"\n# A finer head.\n[route]\nlayers={features.index}\n\n",
            _convolution(width, 1),
            f"[upsample]\nstride=2\n\n[route]\nlayers=-1,{skip.index}\n\n",
            mixing,
            f"[convolutional]\nfilters={_ANCHORS * last.head.entries}\nsize=1\n",
            f"activation={activation.value if activation else 'logistic'}\n\n[yolo]\n",
            *(f"{key}={value}\n" for key, value in keys.items()),
        ]
    )


def _convolution(filters: int, size: int, groups: int = 1) -> str:
    grouping = f"groups={groups}\n" * (groups > 1)
    return f"[convolutional]\nbatch_normalize=1\nfilters={filters}\n{grouping}size={size}\npad=1\nactivation=leaky\n\n"
