import numpy as np
import pytest

from darknet_py.inference.boxes import pairwise_iou, undo_letterbox
from darknet_py.inference.nms import suppress

POWERS = {"default": None, "cornersnms": None, "greedynms": 0.6, "diounms": 0.9}


def measure(a, b, power):
    spans = [sorted([a[k] - a[k + 2] / 2, b[k] - b[k + 2] / 2]) for k in (0, 1)]
    ends = [sorted([a[k] + a[k + 2] / 2, b[k] + b[k + 2] / 2]) for k in (0, 1)]
    shared = max(ends[0][0] - spans[0][1], 0) * max(ends[1][0] - spans[1][1], 0)
    iou = shared / (a[2] * a[3] + b[2] * b[3] - shared)
    diagonal = sum((end[1] - span[0]) ** 2 for span, end in zip(spans, ends, strict=True))
    return iou if power is None else iou - (((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2) / diagonal) ** power


def plain_nms(boxes, scores, thresh, power):
    """One list, sorted again for each class."""
    boxes, scores, order = boxes.tolist(), scores.copy(), list(range(len(boxes)))
    for class_id in range(scores.shape[1]):
        column = scores[:, class_id]
        order.sort(key=lambda index: -column[index])
        for place, best in enumerate(order):
            for other in order[place + 1 :] if column[best] else ():
                if measure(boxes[best], boxes[other], power) > thresh:
                    column[other] = 0
    return order, scores[order]


@pytest.mark.parametrize("count", [0, 1, 7, 250])
@pytest.mark.parametrize("kind", POWERS)
def test_scores_and_order_match_the_plain_algorithm(kind, count):
    rng = np.random.default_rng(count)
    boxes = rng.uniform([0.3, 0.3, 0.1, 0.1], [0.7, 0.7, 0.4, 0.4], (count, 4)).astype(np.float32)
    # Few different scores, since ties are where the order of earlier classes shows.
    scores = (rng.integers(1, 6, (count, 4)) * (rng.random((count, 4)) < 0.4) / 5).astype(np.float32)
    order, kept = suppress(boxes, scores, 0.45, kind, beta=0.9)
    expected_order, expected = plain_nms(boxes, scores, 0.45, POWERS[kind])
    assert order.tolist() == expected_order
    assert np.array_equal(kept, expected)


def test_greedynms_is_not_plain_iou():
    boxes, scores = np.float32([[0.5, 0.5, 0.3, 0.3], [0.6, 0.5, 0.3, 0.3]]), np.float32([[0.9], [0.8]])
    assert pairwise_iou(boxes, boxes)[0, 1] == pytest.approx(0.5)
    assert np.count_nonzero(suppress(boxes, scores, 0.45)[1]) == 1
    assert np.count_nonzero(suppress(boxes, scores, 0.45, "greedynms")[1]) == 2


@pytest.mark.filterwarnings("error")
def test_empty_and_infinite_boxes_overlap_nothing():
    boxes = np.float32([[0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0], [0.5, 0.5, np.inf, 1], [0.5, 0.5, np.inf, 1]])
    assert not pairwise_iou(boxes, boxes).any()
    assert suppress(boxes, np.ones((4, 1), np.float32), 0.45, "diounms")[1].all()


def test_the_letterboxed_content_maps_onto_the_whole_image():
    content = np.float32([[0.5, 0.5, 1, 15 / 32]])
    assert undo_letterbox(content, (64, 30), (32, 32)).tolist() == [[0.5, 0.5, 1, 1]]
