"""The deltas of ``[region]``, in Darknet's two passes."""

import numpy as np

from darknet_py import ops
from darknet_py.ops.base import Counter
from darknet_py.ops.heads import PRIOR_IMAGES
from darknet_py.reference.activations import logistic
from darknet_py.reference.boxes import at_origin, overlap
from darknet_py.reference.head import HeadImage, Slot, Truth, focal_factor, run_loss, slots
from darknet_py.reference.memory import Memory, kernel

PRIOR_WEIGHT = 0.01


class RegionImage(HeadImage):
    """One image of a ``[region]`` head."""

    def __init__(self, op: ops.RegionLoss, memory: Memory, image: int) -> None:
        super().__init__(op, memory, image, box_entries=4)
        self.rules = op.rules
        self.seen = memory.vector(op.clock.counters)[Counter.SEEN]
        offsets, log_sizes = logistic(self.coordinates[..., :2]), self.coordinates[..., 2:]
        self.values = np.concatenate([offsets, log_sizes], axis=-1)
        self.slopes = np.concatenate([offsets * (1 - offsets), np.ones_like(log_sizes)], axis=-1)
        self.boxes = np.concatenate(
            [(self.cells + offsets) / self.grid, np.exp(log_sizes) * self.anchors], -1
        )
        self.objectness_slopes = self.objectness * (1 - self.objectness)

    def run_passes(self) -> None:
        self.judge_predictions()
        for truth in self.truths:
            row, column = self.cell_of(truth)
            sizes = self.anchors if self.rules.bias_match else self.boxes[row, column, :, 2:]
            anchor = overlap(at_origin(sizes), at_origin(truth.box[2:])).argmax()
            self.assign((row, column, int(anchor)), truth)

    def judge_predictions(self) -> None:
        rules = self.rules
        best, which = self.best_truths(self.boxes)
        close = best > rules.thresh
        target = best if rules.classfix == -1 else np.where(close, self.objectness, 0)
        self.objectness_delta[...] = (
            rules.noobject_scale * (target - self.objectness) * self.objectness_slopes
        )
        if rules.classfix > 0 and self.truths:
            for slot in slots(close):
                weight = self.objectness[slot] if rules.classfix == 2 else 1.0
                self.class_step(slot, self.truths[which[slot]].label, weight)
        if self.seen < PRIOR_IMAGES:
            self.box_delta[...] = PRIOR_WEIGHT * (np.array([0.5, 0.5, 0, 0]) - self.values) * self.slopes

    def assign(self, slot: Slot, truth: Truth) -> None:
        rules, box = self.rules, truth.box
        self.count_box_step(slot)
        targets = np.append(box[:2] * self.grid - self.cells[slot], np.log(box[2:] / self.anchors[slot[2]]))
        self.box_delta[slot] = rules.coord_scale * (targets - self.values[slot]) * self.slopes[slot]
        error = (overlap(self.boxes[slot], box) if rules.rescore else 1) - self.objectness[slot]
        self.objectness_delta[slot] = rules.object_scale * error * self.objectness_slopes[slot]
        self.class_step(slot, truth.label, 1.0)
        self.count_assignment(slot, self.boxes[slot], truth)

    def class_step(self, slot: Slot, label: int, weight: float) -> None:
        if self.rules.focal_loss:
            weight *= focal_factor(self.scores[slot][label])
        self.class_delta[slot] = self.rules.class_scale * weight * (self.one_hot(label) - self.scores[slot])


@kernel
def region_loss(op: ops.RegionLoss, memory: Memory) -> None:
    run_loss(op, memory, [RegionImage(op, memory, image) for image in range(op.output.shape.batch)])
