"""SimOTA, as YOLOX does it: each truth sorts its candidates, and takes the cheapest."""

import numpy as np

from darknet_py import ops
from darknet_py.ops.heads import BEST_FITS, MISFIT_COST, NEARBY, UNFIT
from darknet_py.reference.boxes import overlap
from darknet_py.reference.head import Slot, Truth, run_loss
from darknet_py.reference.memory import Memory, kernel
from darknet_py.reference.yolo import YoloImage

LEAST = 1e-6


def _candidates(image: YoloImage, truth: Truth) -> dict[int, Slot]:
    """Return the slots near a truth, by their place in the head's ratings."""
    top, left = np.subtract(image.cell_of(truth), NEARBY // 2).tolist()
    places = enumerate(np.ndindex(len(image.mask), NEARBY, NEARBY))
    slots = {place: (top + down, left + across, anchor) for place, (anchor, down, across) in places}
    width, height = image.grid
    return {place: slot for place, slot in slots.items() if 0 <= slot[0] < height and 0 <= slot[1] < width}


@kernel
def rate_slots(op: ops.RateSlots, memory: Memory) -> None:
    ratings = np.full((*op.ratings.shape[:3], op.ratings.shape.channels // 2, 2), (0, UNFIT))
    for number in range(op.output.shape.batch):
        image = YoloImage(op, memory, number)
        for truth in image.truths:
            for place, slot in _candidates(image, truth).items():
                fit = overlap(image.boxes[slot], truth.box)
                scores = np.sqrt(image.objectness[slot] * image.scores[slot])
                chances = np.where(image.one_hot(truth.label), scores, 1 - scores).clip(LEAST)
                cost = -np.log(chances).sum() - MISFIT_COST * np.log(np.maximum(fit, LEAST))
                ratings[number, 0, truth.row, place] = fit, cost
    memory.store(op.ratings, ratings.reshape(op.ratings.shape))


class SimOtaImage(YoloImage):
    """One image of a ``[yolo]`` head with ``simota=1``."""

    def __init__(self, op: ops.SimOtaLoss, memory: Memory, image: int) -> None:
        super().__init__(op, memory, image)
        self.first, self.ratings = op.first, memory[op.ratings][image, 0]

    def run_passes(self) -> None:
        self.objectness_delta[...] = -self.rules.obj_normalizer * self.objectness
        claims: dict[Slot, tuple[float, Truth]] = {}
        for truth in self.truths:
            fits, costs = self.ratings[truth.row].reshape(-1, 2).T
            count = max(int(np.sort(fits)[-BEST_FITS:].sum()), 1)
            candidates = _candidates(self, truth)
            for place in np.argsort(costs, kind="stable")[:count].tolist():
                slot = candidates.get(place - self.first)
                if slot and (slot not in claims or costs[place] < claims[slot][0]):
                    claims[slot] = costs[place], truth
        for slot, (_, truth) in claims.items():
            self.assign(slot, truth)


@kernel
def simota_loss(op: ops.SimOtaLoss, memory: Memory) -> None:
    run_loss(op, memory, [SimOtaImage(op, memory, image) for image in range(op.output.shape.batch)])
