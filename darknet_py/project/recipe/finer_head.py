"""A head of half the stride, added after a model's last layer, for small objects."""

from pathlib import Path

import numpy as np

from darknet_py.dataset.anchors import fit_anchors
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.convolutional import Convolutional
from darknet_py.layers.yolo import Yolo
from darknet_py.project.recipe.cfg_text import anchor_keys, cfg_text
from darknet_py.project.recipe.geometry import CELLS_ACROSS, finest_stride, smallest_side
from darknet_py.system.atomic import write_text

_ANCHORS = 3
_COARSE = 16  # A stride. A head below this one would cost as much as the rest of the network.


def with_finer_head(base: Architecture, boxes: np.ndarray, path: Path) -> Architecture | None:
    """Write the model with a finer head to ``path`` and return it, or return None if the boxes need none."""
    stride = finest_stride(base)
    if stride < _COARSE or smallest_side(boxes) >= CELLS_ACROSS * stride:
        return None
    small = boxes[boxes[:, 1:].prod(axis=1) < (CELLS_ACROSS * stride) ** 2, 1:]
    if len(np.unique(small, axis=0)) < _ANCHORS:
        small = small.mean(axis=0) * [[0.7], [1], [1.4]]
    keys = anchor_keys(np.vstack([base.head.anchor_sizes, fit_anchors(small, _ANCHORS).round().clip(1)]))
    if (sections := _sections(base, str(keys["anchors"]))) is None:
        return None
    write_text(path, cfg_text(base, [], {}, {node.index: keys for node in base.trained_heads}) + sections)
    return Architecture.load(path)


def _sections(base: Architecture, anchors: str) -> str | None:
    """Return the new head's cfg sections, or None if the model has no layers to build it from.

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
    shape = f"filters={filters}\n{grouping}size={size}\npad=1\n"
    return f"[convolutional]\nbatch_normalize=1\n{shape}activation=leaky\n\n"
