"""Thresholding a head, and what the yolo and region losses share: an image's truths, its grid, the totals."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from darknet_py import ops
from darknet_py.ops import Total
from darknet_py.ops.heads import GIOU
from darknet_py.reference.boxes import overlap
from darknet_py.reference.memory import Memory, kernel

Slot = tuple[int, int, int]  # Row, column, and anchor within the head.


class Truth(NamedTuple):
    label: int  # After renumbering.
    box: np.ndarray


class HeadImage(ABC):
    """One image of a head. ``output`` and ``delta`` are (row, column, anchor, entry)."""

    def __init__(
        self, op: ops.YoloLoss | ops.RegionLoss, memory: Memory, image: int, box_entries: int
    ) -> None:
        _, height, width, _ = op.output.shape
        self.grid = np.array([width, height])
        self.anchors = memory[op.anchors][0, 0]
        self.output = memory[op.output][image].reshape(height, width, -1, box_entries + 1 + op.rules.classes)
        self.delta = np.zeros_like(self.output)
        # Views of the three kinds of entry.
        parts = (np.s_[..., :box_entries], np.s_[..., box_entries], np.s_[..., box_entries + 1 :])
        self.coordinates, self.objectness, self.scores = (self.output[part] for part in parts)
        self.box_delta, self.objectness_delta, self.class_delta = (self.delta[part] for part in parts)
        row, column, _ = np.indices(self.objectness.shape)
        self.cells = np.stack([column, row], axis=-1)
        self.totals = np.zeros(len(Total))

        self.truths: list[Truth] = []
        for record in memory[op.truth][image, 0]:
            if record[1] == 0:
                break
            if 0 <= np.trunc(record[0]) < op.rules.classes:
                self.truths.append(Truth(int(memory[op.classes][0, 0, 0, int(record[0])]), record[1:]))

    def cell_of(self, truth: Truth, shift: float = 0.0) -> tuple[int, int]:
        """The row and column under the centre, moved by ``shift`` times the size. Rounded as in float32."""
        box = truth.box.astype(np.float32)
        place = (box[:2] + np.float32(shift) * box[2:]) * self.grid.astype(np.float32)
        column, row = np.clip(place, 0, self.grid - 1).astype(int)
        return int(row), int(column)

    def best_truths(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each box's highest IoU with a truth, and the first truth that has it."""
        best, which = np.zeros(boxes.shape[:-1]), np.zeros(boxes.shape[:-1], int)
        for index, truth in enumerate(self.truths):
            iou = overlap(boxes, truth.box)
            better = iou > best
            best[better], which[better] = iou[better], index
        return best, which

    def one_hot(self, label: int) -> np.ndarray:
        return np.where(np.arange(self.scores.shape[-1]) == label, 1.0, 0.0)

    def count_box_step(self, slot: Slot) -> None:
        self.totals[Total.BOX_STEPS] += 1
        self.totals[Total.REWRITTEN] += self.box_delta[slot].any()

    def count_assignment(self, slot: Slot, box: np.ndarray, truth: Truth) -> None:
        iou = overlap(box, truth.box)
        self.totals[Total.COUNT] += 1
        self.totals[Total.IOU] += iou
        self.totals[Total.GIOU] += overlap(box, truth.box, GIOU)
        self.totals[Total.OBJECTNESS] += self.objectness[slot]
        self.totals[Total.CLASS] += self.scores[slot][truth.label]
        self.totals[Total.RECALLED] += iou > 0.5

    @abstractmethod
    def run_passes(self) -> None:
        """Fill ``delta``, and count the box steps and the assignments."""


def slots(chosen: np.ndarray) -> list[Slot]:
    return [(row, column, anchor) for row, column, anchor in np.argwhere(chosen).tolist()]


def focal_factor(score: float) -> float:
    score += 1e-15
    return (1 - score) * (1 - score - 2 * score * np.log(score)) / 2


def run_loss(op: ops.YoloLoss | ops.RegionLoss, memory: Memory, images: list[HeadImage]) -> None:
    for image in images:
        image.run_passes()
        image.totals[Total.BOX_SQUARES] = (image.box_delta**2).sum()
        image.totals[Total.CLASS_SQUARES] = (image.objectness_delta**2).sum() + (image.class_delta**2).sum()
        image.totals[Total.ANY_OBJECTNESS] = image.objectness.sum()
    memory.store(op.delta, np.reshape([image.delta for image in images], op.delta.shape))
    memory.vector(op.totals)[:] = np.sum([image.totals for image in images], axis=0)


@kernel
def select(op: ops.Select, memory: Memory) -> None:
    slots = memory[op.x].reshape(*op.x.shape[:3], op.anchors, op.entries)
    rounded = slots[..., op.objectness :].astype(np.float32)
    scores = rounded[..., :1] * rounded[..., 1:] if op.by_class else rounded[..., :1]
    above = (scores > np.float32(memory.vector(op.thresh)[0])).any(-1)
    memory.vector(op.count)[0] = count = above.sum()
    memory[op.rows][0, 0, :count] = np.hstack([np.argwhere(above), slots[above]])
