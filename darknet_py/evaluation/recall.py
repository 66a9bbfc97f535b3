"""``detector recall``: how many labels some box covers, whatever its class."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from darknet_py.dataset.samples import Sample
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.nms import suppress
from darknet_py.inference.predictor import Predictor
from darknet_py.runtime.model import Model

_LOWEST_OBJECTNESS, _NMS, _FOUND_IOU = 0.001, 0.4, 0.5


class Totals(NamedTuple):
    """The running sums that ``detector recall`` prints."""

    found: int
    truths: int
    proposals: int
    iou_sum: float


def running_recall(model: Model, samples: Sequence[Sample]) -> Iterator[Totals]:
    """Yield the totals so far, after each image."""
    found, truths, proposals, iou_sum = 0, 0, 0, 0.0
    predictor = Predictor(model, _LOWEST_OBJECTNESS, nms=0, letterbox=False)
    for sample, result in zip(samples, predictor.find_all(each.image for each in samples), strict=True):
        order, objectness = suppress(result.boxes, result.objectness[:, None], _NMS)
        boxes = result.boxes[order[objectness[:, 0] > 0]]
        best = pairwise_iou(sample.boxes[:, 1:], boxes).max(axis=1, initial=0)
        found += int((best > _FOUND_IOU).sum())
        truths += len(best)
        proposals += len(boxes)
        iou_sum += float(best.sum())
        yield Totals(found, truths, proposals, iou_sum)
