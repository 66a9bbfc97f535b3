"""The deltas of ``[yolo]`` and ``[Gaussian_yolo]``, in Darknet's three passes."""

import numpy as np

from darknet_py import ops
from darknet_py.ops.heads import CENTER, LEFT_TOP, MSE, RIGHT_BOTTOM
from darknet_py.reference.boxes import at_origin, overlap, overlap_push
from darknet_py.reference.head import HeadImage, Slot, Truth, focal_factor, run_loss, slots
from darknet_py.reference.memory import Memory, kernel

POINT_SHIFTS = {CENTER: 0.0, LEFT_TOP: -0.5, RIGHT_BOTTOM: 0.5}  # From the centre, in box sizes.
CONFIDENT_SCORE = 0.25
SIGMA_FLOOR = 0.3


class YoloImage(HeadImage):
    """One image of a ``[yolo]`` or ``[Gaussian_yolo]`` head."""

    def __init__(self, op: ops.YoloLoss, memory: Memory, image: int) -> None:
        self.rules = rules = op.rules
        super().__init__(op, memory, image, box_entries=8 if rules.gaussian else 4)
        self.mask = memory.vector(op.mask).astype(int).tolist()
        _, self.multipliers, self.first_factors = memory[op.classes][0, 0]
        self.shift = POINT_SHIFTS[rules.yolo_point]
        self.values = self.coordinates[..., ::2] if rules.gaussian else self.coordinates
        raw_sizes = self.values[..., 2:]
        sizes = self.anchors[self.mask] * (4 * raw_sizes**2 if rules.new_coords else np.exp(raw_sizes))
        centers = (self.cells + self.values[..., :2]) / self.grid
        self.boxes = np.concatenate([centers - self.shift * sizes if self.shift else centers, sizes], axis=-1)

    def run_passes(self) -> None:
        self.judge_predictions()
        pairs = [
            ((row, column, self.mask.index(anchor)), truth)
            for truth in self.truths
            for row, column in self.cells_for(truth)
            for anchor in self.anchors_for(truth)
        ]
        if self.rules.neighbors:  # Each slot keeps the first truth of those that it fits best.
            ranked = sorted(pairs, key=lambda pair: -overlap(self.boxes[pair[0]], pair[1].box))
            pairs = list(dict(reversed(ranked)).items())
        for slot, truth in pairs:
            self.assign(slot, truth)
        self.average_shared_boxes()

    def cells_for(self, truth: Truth) -> list[tuple[int, int]]:
        row, column = self.cell_of(truth, self.shift)
        if not self.rules.neighbors:
            return [(row, column)]
        within = truth.box[:2].astype(np.float32) * self.grid.astype(np.float32) - (column, row)
        across, down = np.where(within < 0.5, -1, 1).tolist()
        cells = (row, column), (row, column + across), (row + down, column)
        return [(y, x) for y, x in cells if 0 <= x < self.grid[0] and 0 <= y < self.grid[1]]

    def judge_predictions(self) -> None:
        rules, smooth = self.rules, self.rules.objectness_smooth
        best, which = self.best_truths(self.boxes)
        ignored = (best > rules.ignore_thresh) & (self.scores > CONFIDENT_SCORE).any(-1)
        promoted = best > rules.truth_thresh
        target = np.zeros_like(best)
        target[ignored] = (best ** (2 if rules.gaussian else 1) if smooth else self.objectness)[ignored]
        target[promoted] = best[promoted] ** 2 if smooth else 1
        self.objectness_delta[...] = rules.obj_normalizer * (target - self.objectness)
        if not self.truths:
            return
        if rules.gaussian and smooth:
            for slot in slots(ignored):
                self.class_step(slot, self.truths[which[slot]].label)
        for slot in slots(promoted):
            truth = self.truths[which[slot]]
            self.class_step(slot, truth.label)
            if smooth:
                self.pull_class(slot, truth.label, best[slot] ** 2)
            self.box_step(slot, truth)

    def anchors_for(self, truth: Truth) -> list[int]:
        """List this head's anchors that the truth is assigned to, the best first."""
        anchors, shape = at_origin(self.anchors), at_origin(truth.box[2:])
        chosen = [int(overlap(anchors, shape).argmax())]
        if self.rules.iou_thresh < 1:
            close = overlap(anchors, shape, self.rules.iou_thresh_kind) > self.rules.iou_thresh
            chosen += [anchor for anchor in np.flatnonzero(close).tolist() if anchor != chosen[0]]
        return [anchor for anchor in chosen if anchor in self.mask]

    def assign(self, slot: Slot, truth: Truth) -> None:
        rules = self.rules
        self.box_step(slot, truth)
        if rules.gaussian or not rules.objectness_smooth or self.objectness_delta[slot] == 0:
            weight = self.multipliers[truth.label] * rules.obj_normalizer
            target = overlap(self.boxes[slot], truth.box) if rules.iou_objectness else 1
            self.objectness_delta[slot] = weight * (target - self.objectness[slot])
        self.class_step(slot, truth.label)
        self.count_assignment(slot, self.boxes[slot], truth)

    def average_shared_boxes(self) -> None:
        if self.rules.gaussian or self.rules.iou_thresh < 1:
            labels = np.maximum((self.class_delta > 0).sum(-1), 1)
            averaged = (self.objectness_delta != 0) | bool(self.rules.gaussian)
            self.box_delta[averaged] /= labels[averaged][:, None]

    def pull_class(self, slot: Slot, label: int, target: float) -> None:
        self.class_delta[slot][label] = self.multipliers[label] * (target - self.scores[slot][label])

    def class_step(self, slot: Slot, label: int) -> None:
        delta, scores, smoothing = self.class_delta[slot], self.scores[slot], self.rules.label_smooth_eps
        targets = self.one_hot(label) * (1 - smoothing) + smoothing / 2
        if delta[0 if self.rules.gaussian else label] != 0:
            self.pull_class(slot, label, targets[label])
        elif self.rules.focal_loss:
            delta[:] = focal_factor(scores[label]) * (self.one_hot(label) - scores)
        else:
            delta[:] = targets - scores
            delta[label] *= self.first_factors[label]

    def box_step(self, slot: Slot, truth: Truth) -> None:
        rules, box = self.rules, truth.box
        self.count_box_step(slot)
        weight = rules.iou_normalizer * self.multipliers[truth.label]
        size_bonus = 2 - box[2] * box[3]
        ratios = box[2:] / self.anchors[self.mask[slot[2]]]
        offsets = (box[:2] + self.shift * box[2:]) * self.grid - self.cells[slot]
        errors = np.append(offsets, np.sqrt(ratios / 4) if rules.new_coords else np.log(ratios))
        errors -= self.values[slot]
        if rules.gaussian:
            push, sigma_push = _gaussian_pushes(errors, self.coordinates[slot][1::2], size_bonus)
            if rules.iou_loss != MSE:
                push = self.iou_push(slot, truth)
            self.box_delta[slot][::2] += self.limited(weight * push)
            self.box_delta[slot][1::2] += self.limited(rules.uc_normalizer * sigma_push)
        elif rules.iou_loss == MSE:
            self.box_delta[slot] += weight * size_bonus * errors
        else:
            self.box_delta[slot] += self.limited(weight * self.iou_push(slot, truth))

    def iou_push(self, slot: Slot, truth: Truth) -> np.ndarray:
        push = overlap_push(self.boxes[slot], truth.box, self.rules.iou_loss)
        if self.shift:
            push[:2] += self.shift * push[2:]
        if self.rules.iou_gradient:
            anchor, raw = self.anchors[self.mask[slot[2]]], self.values[slot][2:]
            push *= np.append(1 / self.grid, anchor * (8 * raw if self.rules.new_coords else np.exp(raw)))
        elif not self.rules.new_coords:
            push[2:] *= np.exp(self.values[slot][2:])
        return push

    def limited(self, push: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(push), np.clip(push, -self.rules.max_delta, self.rules.max_delta), 0)


def _gaussian_pushes(
    errors: np.ndarray, sigmas: np.ndarray, size_bonus: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the deltas of a box's four values, and those of their four deviations."""
    z = errors / sigmas
    density = np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * (sigmas + SIGMA_FLOOR))
    strength = size_bonus / 2 * density / (density + 1e-9)
    return strength * z / sigmas, strength * (z**2 / sigmas - 1 / (sigmas + SIGMA_FLOOR))


@kernel
def yolo_loss(op: ops.YoloLoss, memory: Memory) -> None:
    run_loss(op, memory, [YoloImage(op, memory, image) for image in range(op.output.shape.batch)])
