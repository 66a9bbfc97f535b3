"""The head of YOLOv2."""

import numpy as np

from darknet_py import ops
from darknet_py.formats.options import option, trained
from darknet_py.layers.base import Layer, LayerContext
from darknet_py.layers.head import Candidates, Head, Slots, relative
from darknet_py.ops.tensor import Tensor


class Region(Head):
    """``[region]``: the head of YOLOv2. Its anchors are in grid cells."""

    section = "region"
    by_class = True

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

    def decode(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        steps = super().decode(ctx, y)
        for slot in self.slots if self.softmax else ():
            scores = slot * self.entries + 5, self.classes
            steps.append(ops.NormalizeChannels(ctx.x.channels(*scores), y.channels(*scores), "softmax"))
        return steps

    def loss(self, ctx: LayerContext, truth: Tensor, delta: Tensor, totals: Tensor) -> ops.Op:
        _, height, width, _ = ctx.y.shape
        anchors = Tensor.constant("anchors", relative(self.anchor_sizes, width, height))
        classes = Tensor.constant("classes", np.array(self.renumbering()))
        # Each rule has the name of its option. The plus turns a flag into an int.
        rules = ops.RegionRules(*(+getattr(self, name) for name in ops.RegionRules._fields))
        return ops.RegionLoss(ctx.y, truth, anchors, classes, delta, totals, rules, ctx.clock)

    def decoded(self, slots: Slots, size: tuple[int, int], thresh: float) -> Candidates:
        entries = slots.entries.astype(np.float32, copy=False)
        objectness = entries[:, 4:5]
        scores = entries[:, 5:] * (objectness * (objectness >= 0.5) if self.classfix == -1 else objectness)
        scores *= (above := scores > thresh)
        kept = above.any(1)
        raw, anchors = entries[kept, :4], self.anchor_sizes[slots.places[kept, 2]]
        boxes = np.hstack([slots.cells[kept] + 1 / (1 + np.exp(-raw[:, :2])), np.exp(raw[:, 2:]) * anchors])
        return Candidates(relative(boxes, *slots.grid), np.ones(len(boxes), np.float32), scores[kept])
