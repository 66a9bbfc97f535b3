"""The heads of YOLOv3 and later."""

import math
from typing import Literal

import numpy as np

from darknet_py import ops
from darknet_py.formats.options import OptionError, option, trained
from darknet_py.layers.base import LayerContext
from darknet_py.layers.head import Candidates, Head, Slots, relative
from darknet_py.ops import heads
from darknet_py.ops.tensor import Tensor

Overlap = Literal["mse", "iou", "giou", "diou", "ciou"]
_OVERLAPS = {"mse": heads.MSE, "iou": heads.IOU, "giou": heads.GIOU, "diou": heads.DIOU, "ciou": heads.CIOU}
_POINTS = {
    "center": (heads.CENTER, 0.0),
    "left_top": (heads.LEFT_TOP, -0.5),
    "right_bottom": (heads.RIGHT_BOTTOM, 0.5),
}


class _Anchored(Head):
    """The options and the ops that ``[yolo]`` and ``[Gaussian_yolo]`` share."""

    mask: tuple[int, ...] = option((), minimum=0)
    scale_x_y: float = 1.0
    ignore_thresh: float = trained(0.5)
    truth_thresh: float = trained(1.0)
    iou_thresh: float = trained(1.0)
    iou_thresh_kind: Overlap = trained("iou")
    iou_loss: Overlap = trained("mse")
    iou_normalizer: float = trained(0.75)
    obj_normalizer: float = trained(1.0)
    cls_normalizer: float = trained(1.0)
    delta_normalizer: float = trained(1.0)
    max_delta: float = trained(math.inf, above=0)
    objectness_smooth: bool = trained(False)
    label_smooth_eps: float = trained(0.0, minimum=0, maximum=1)
    counters_per_class: tuple[int, ...] = trained(())

    @property
    def slots(self) -> tuple[int, ...]:
        return self.mask or super().slots

    @property
    def delta_scale(self) -> float:
        return self.delta_normalizer

    def rules(self) -> ops.YoloRules:
        return ops.YoloRules(
            classes=self.classes,
            iou_loss=_OVERLAPS[self.iou_loss],
            iou_thresh_kind=_OVERLAPS[self.iou_thresh_kind],
            objectness_smooth=int(self.objectness_smooth),
            ignore_thresh=self.ignore_thresh,
            truth_thresh=self.truth_thresh,
            iou_thresh=self.iou_thresh,
            iou_normalizer=self.iou_normalizer,
            obj_normalizer=self.obj_normalizer,
            max_delta=self.max_delta,
            label_smooth_eps=self.label_smooth_eps,
        )

    def check_training(self) -> None:
        super().check_training()
        if len(set(self.mask)) < len(self.mask):
            raise OptionError("mask", "names an anchor twice. Give each once.")
        if self.counters_per_class and len(self.counters_per_class) != self.classes:
            raise OptionError(
                "counters_per_class", f"needs one count for each of the {self.classes} classes."
            )

    def loss(self, ctx: LayerContext, truth: Tensor, delta: Tensor, totals: Tensor) -> ops.Op:
        multipliers = first_step = np.ones(self.classes)
        if self.counters_per_class:
            counts = np.maximum(self.counters_per_class, 1)
            multipliers = np.minimum(counts.max() / counts, self.max_delta)
            first_step = multipliers * self.cls_normalizer  # Darknet ignores cls_normalizer without counters.
        anchors = Tensor.constant("anchors", relative(self.anchor_sizes, ctx.net.width, ctx.net.height))
        mask = Tensor.constant("mask", np.array(self.slots))
        classes = Tensor.constant("classes", np.array([self.renumbering(), multipliers, first_step]))
        return ops.YoloLoss(ctx.y, truth, anchors, mask, classes, delta, totals, self.rules())

    def _decoding(self, logistic: bool) -> np.ndarray:
        table, step = np.array([[logistic], [1.0], [0.0]]).repeat(self.entries, 1), self.box_entries // 4
        table[0, [2 * step, 3 * step]] = 0
        table[1:, [0, step]] = [[self.scale_x_y], [(1 - self.scale_x_y) / 2]]
        return table

    def _located(self, slots: Slots, size: tuple[int, int]) -> tuple[np.ndarray, ...]:
        """The slots' entries, their points, and their anchors, all relative."""
        entries = slots.entries.astype(np.float32, copy=False)
        points = relative(slots.cells + entries[:, [0, self.box_entries // 4]], *slots.grid)
        return entries, points, relative(self.anchor_sizes[list(self.slots)][slots.places[:, 2]], *size)


class Yolo(_Anchored):
    """``[yolo]``: the head of YOLOv3, v4 and v7."""

    section = "yolo"

    new_coords: bool = False
    show_details: bool = trained(True)

    # Ours. A truth also trains the nearer cell across and the nearer one down, and a slot learns one truth.
    neighbors: bool = trained(False)
    iou_objectness: bool = trained(False)  # Ours. A slot's objectness learns its box's IoU, not 1.
    # Ours. A weight in the place of iou_normalizer, for steps that are alike for boxes of every size.
    iou_gradient: float = trained(0.0, minimum=0)

    # Darknet's own cfgs have the first two, which it does not read. The rest only steer its demo's tracker.
    ignored = frozenset(
        {"uc_normalizer", "beta1", "track_history_size", "sim_thresh", "dets_for_track", "dets_for_show"}
        | {"track_ciou_norm", "embedding_layer"}
    )

    def rules(self) -> ops.YoloRules:
        rules = super().rules()._replace(new_coords=int(self.new_coords), focal_loss=int(self.focal_loss))
        return rules._replace(
            neighbors=int(self.neighbors),
            iou_objectness=int(self.iou_objectness),
            iou_normalizer=self.iou_gradient or self.iou_normalizer,
            iou_gradient=int(self.iou_gradient > 0),
        )

    def check_training(self) -> None:
        super().check_training()
        if self.neighbors and self.scale_x_y < 2:
            raise OptionError("neighbors", "needs scale_x_y=2, so that a cell can reach into the next.")
        if self.iou_gradient and self.iou_loss == "mse":
            raise OptionError("iou_gradient", "needs an iou_loss other than mse, such as ciou.")

    def decoding(self) -> np.ndarray:
        return self._decoding(logistic=not self.new_coords)

    def decoded(self, slots: Slots, size: tuple[int, int], thresh: float) -> Candidates:
        entries, centres, anchors = self._located(slots, size)
        growth = 4 * entries[:, 2:4] ** 2 if self.new_coords else np.exp(entries[:, 2:4])
        scores = entries[:, 4:5] * entries[:, 5:]
        return Candidates(np.hstack([centres, growth * anchors]), entries[:, 4], scores * (scores > thresh))

    def cost(self, totals: np.ndarray) -> float:
        if self.iou_loss == "mse" or not self.show_details:
            return super().cost(totals)
        count = totals[ops.Total.COUNT]
        overlap = totals[ops.Total.GIOU if self.iou_loss == "giou" else ops.Total.IOU]
        misfit = 1 - overlap / count if count else 0.0
        return float(self.iou_normalizer * misfit + self.obj_normalizer * totals[ops.Total.CLASS_SQUARES])


class GaussianYolo(_Anchored):
    """``[Gaussian_yolo]``: a yolo head that also predicts how unsure each coordinate is."""

    section = "Gaussian_yolo"
    box_entries = 8

    yolo_point: Literal["center", "left_top", "right_bottom"] = "center"
    uc_normalizer: float = trained(1.0)

    unread = frozenset({"focal_loss"})

    @property
    def corner(self) -> float:
        """Where the predicted point lies from the box's centre, as a fraction of its size."""
        return _POINTS[self.yolo_point][1]

    def rules(self) -> ops.YoloRules:
        point, _ = _POINTS[self.yolo_point]
        return super().rules()._replace(gaussian=1, yolo_point=point, uc_normalizer=self.uc_normalizer)

    def decoding(self) -> np.ndarray:
        return self._decoding(logistic=True)

    def decoded(self, slots: Slots, size: tuple[int, int], thresh: float) -> Candidates:
        entries, points, anchors = self._located(slots, size)
        sizes = np.exp(entries[:, [4, 6]]) * anchors
        scores = entries[:, 8:9] * entries[:, 9:] * (1 - entries[:, 1:8:2].mean(1, keepdims=True))
        return Candidates(
            np.hstack([points - self.corner * sizes, sizes]), entries[:, 8], scores * (scores > thresh)
        )
