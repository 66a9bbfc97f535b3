from dataclasses import dataclass

import numpy as np

from darknet_py import ops
from darknet_py.formats.options import option, trained
from darknet_py.layers.base import Layer, Site
from darknet_py.layers.head import Candidates, Head, relative
from darknet_py.tensor import Tensor


@dataclass(frozen=True)
class Region(Head):
    """``[region]``: the head of YOLOv2. Its anchors are in grid cells."""

    section = "region"

    softmax: bool = False
    classfix: int = option(0, minimum=-1, maximum=2)
    bias_match: bool = trained(False)
    rescore: bool = trained(False)
    thresh: float = trained(0.5)
    coord_scale: float = trained(1.0)
    object_scale: float = trained(1.0)
    noobject_scale: float = trained(1.0)
    class_scale: float = trained(1.0)

    unread = frozenset({"nms_kind", "beta_nms"})
    ignored = frozenset({"absolute", "log", "sqrt", "mask_scale"})
    refused = (
        *Layer.refused,
        ("tree", None, "the softmax tree of YOLO9000 is out of scope"),
        ("coords", 4, "a box has four coordinates"),
    )

    @property
    def anchor_sizes(self) -> np.ndarray:
        return super().anchor_sizes[: self.num]

    def decoding(self) -> np.ndarray:
        return np.array([np.arange(self.entries) == 4, np.ones(self.entries), np.zeros(self.entries)])

    def decode(self, site: Site, y: Tensor) -> list[ops.Op]:
        steps = super().decode(site, y)
        for slot in self.slots if self.softmax else ():
            scores = slot * self.entries + 5, self.classes
            steps.append(ops.NormalizeChannels(site.x.channels(*scores), y.channels(*scores), "softmax"))
        return steps

    def loss(self, site: Site, truth: Tensor, delta: Tensor, totals: Tensor) -> ops.Op:
        _, height, width, _ = site.y.shape
        anchors = Tensor.constant("anchors", relative(self.anchor_sizes, width, height))
        classes = Tensor.constant("classes", np.array(self.renumbering()))
        # Each rule has the name of its option. The plus turns a flag into an int.
        rules = ops.RegionRules(*(+getattr(self, name) for name in ops.RegionRules._fields))
        return ops.RegionLoss(site.y, truth, anchors, classes, delta, totals, rules, site.clock)

    def candidates(self, output: np.ndarray, size: tuple[int, int], thresh: float) -> Candidates:
        height, width, _ = output.shape
        slots = output.reshape(height, width, self.num, self.entries).astype(np.float32, copy=False)
        objectness = slots[..., 4:5]
        scores = slots[..., 5:] * (objectness * (objectness >= 0.5) if self.classfix == -1 else objectness)
        scores *= (above := scores > thresh)
        row, column, slot = np.nonzero(above.any(3))
        raw, cells = slots[row, column, slot, :4], np.stack([column, row], 1).astype(np.float32)
        boxes = np.hstack(
            [cells + 1 / (1 + np.exp(-raw[:, :2])), np.exp(raw[:, 2:]) * self.anchor_sizes[slot]]
        )
        return Candidates(
            relative(boxes, width, height), np.ones(len(boxes), np.float32), scores[row, column, slot]
        )
