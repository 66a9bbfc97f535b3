"""The detection heads. Their deltas are Darknet's own, and are not the gradient of any loss.

A head's channels are [anchor][entry]. ``truth`` is contiguous, (N, 1, boxes, 5), as class, x, y, w, h: it
ends at the first x of 0, and a class out of range is skipped. A box whose cell would lie outside the grid
goes to the nearest cell. ``anchors`` is (1, 1, num, 2), relative to the network's input.
"""

from enum import IntEnum
from typing import NamedTuple

from darknet_py.ops.base import Clock, Op
from darknet_py.ops.tensor import Tensor

MSE, IOU, GIOU, DIOU, CIOU = range(5)
CENTER, LEFT_TOP, RIGHT_BOTTOM = range(3)
PRIOR_IMAGES = 12800  # A region head pulls every box towards its anchor until it has seen this many.
PLACE = 4  # A row starts with its slot's image, row, column and anchor.


class Total(IntEnum):
    """Sums over a mini-batch, from which the host works out the loss and Darknet's log lines."""

    BOX_SQUARES = 0  # Squared box deltas.
    CLASS_SQUARES = 1  # Squared objectness and class deltas.
    ANY_OBJECTNESS = 2  # Over all cells and anchors.
    BOX_STEPS = 3  # Box steps towards a truth.
    REWRITTEN = 4  # Those that landed on a box delta that was not zero.
    COUNT = 5  # Assignments of a truth to an anchor. The rest are sums over these.
    IOU = 6
    GIOU = 7
    OBJECTNESS = 8
    CLASS = 9  # The score of the truth's class.
    RECALLED = 10  # Those with an IoU above 0.5.


class Decode(Op):
    """``y = (logistic(x) if table[0] else x) * table[1] + table[2]``, with a (1, 1, 3, C) ``table``."""

    outputs = ("y",)
    x: Tensor
    table: Tensor
    y: Tensor


class YoloRules(NamedTuple):
    """The options of ``[yolo]`` and ``[Gaussian_yolo]``, as numbers that a kernel can take."""

    classes: int
    gaussian: int = 0
    yolo_point: int = CENTER
    new_coords: int = 0
    iou_loss: int = MSE
    iou_thresh_kind: int = IOU
    objectness_smooth: int = 0
    focal_loss: int = 0
    ignore_thresh: float = 0.5
    truth_thresh: float = 1.0
    iou_thresh: float = 1.0
    iou_normalizer: float = 0.75
    obj_normalizer: float = 1.0
    uc_normalizer: float = 1.0
    max_delta: float = float("inf")
    label_smooth_eps: float = 0.0
    # Darknet lacks these. ``layers.yolo.Yolo`` says what they do.
    neighbors: int = 0
    iou_objectness: int = 0
    iou_gradient: int = 0


class YoloLoss(Op):
    """Computes a head's ``delta`` and ``totals`` from its decoded ``output``, which is shaped like
    ``delta``.

    ``mask`` lists this head's anchors, each once. ``classes`` is (1, 1, 3, K). Row 0 renumbers a label's
    class; rows 1 and 2, indexed by the new number, hold the class's multiplier, and the factor of its
    delta in a first class step.
    """

    outputs = ("delta", "totals")
    output: Tensor
    truth: Tensor
    anchors: Tensor
    mask: Tensor
    classes: Tensor
    delta: Tensor
    totals: Tensor
    rules: YoloRules


class RegionRules(NamedTuple):
    """The options of ``[region]``, as numbers that a kernel can take."""

    classes: int
    bias_match: int = 0
    rescore: int = 0
    classfix: int = 0
    focal_loss: int = 0
    thresh: float = 0.5
    coord_scale: float = 1.0
    object_scale: float = 1.0
    noobject_scale: float = 1.0
    class_scale: float = 1.0


class RegionLoss(Op):
    """Does the work of ``YoloLoss`` for ``[region]``.

    ``output`` has raw boxes, and ``classes`` only row 0.
    """

    outputs = ("delta", "totals")
    output: Tensor
    truth: Tensor
    anchors: Tensor
    classes: Tensor
    delta: Tensor
    totals: Tensor
    rules: RegionRules
    clock: Clock


class Select(Op):
    """List the slots of ``x`` whose entry number ``objectness`` is above ``thresh``, in the order of ``x``.

    It runs where the head's output lies, so that only the boxes that pass are read back.
    With ``by_class``, its float32 product with any later entry must be above instead. NaN is never above.
    ``rows`` is contiguous, (1, 1, slots, PLACE + entries), with room for every slot: the first ``count``
    rows get a place and its entries, and the rest are left as they were. ``count`` is one uint32.
    """

    outputs = ("rows", "count")
    x: Tensor
    thresh: Tensor
    rows: Tensor
    count: Tensor
    objectness: int
    by_class: bool = False

    @property
    def entries(self) -> int:
        return self.rows.shape.channels - PLACE

    @property
    def anchors(self) -> int:
        return self.x.shape.channels // self.entries
