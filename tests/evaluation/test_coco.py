from dataclasses import astuple

import numpy as np
import pytest

from darknet_py.evaluation.coco import CocoTally
from darknet_py.inference.results import Result
from tests.evaluation.peer import pycocotools_figures

WIDTH, HEIGHT = 512, 256


def fractions(boxes):
    return (np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]]) / ([WIDTH, HEIGHT] * 2)).astype(
        np.float32
    )


@pytest.mark.parametrize("seed", range(25))
def test_generated_boxes_score_as_in_pycocotools(seed):
    """Whole pixels and few scores, for ties of every kind and areas right on the limits."""
    rng = np.random.default_rng(seed)
    tally, labels, detections = CocoTally(3), [], []
    sides = [0, 24, 32, 40, 80, 96, 112][: rng.integers(3, 8)]
    for image in range(4):
        count = rng.choice([0, 1, 12])
        shown = 330 if (image, seed % 5) == (0, 0) else rng.integers(image == 0, 30)
        spots = np.hstack([8 * rng.integers(0, 3, (12, 2)), rng.choice(sides, (12, 2))])
        boxes = (spots[rng.integers(12, size=shown)] + 4 * rng.integers(-1, 2, (shown, 4))).clip(0)
        scores = (rng.integers(1, 9, (shown, 3)) / 8 * (rng.random((shown, 3)) < 0.5)).astype(np.float32)
        kinds = rng.integers(2, size=count)
        truth = np.column_stack([kinds, fractions(spots[:count])]).astype(np.float32)
        tally.add(Result(WIDTH, HEIGHT, fractions(boxes), scores.max(axis=1), scores), truth)
        labels += [(image, kind, box) for kind, box in zip(kinds.tolist(), spots.tolist(), strict=False)]
        detections += [
            (image, kind, boxes[row].tolist(), float(scores[row, kind]))
            for row, kind in np.argwhere(scores).tolist()
        ]
    assert list(astuple(tally.scores())) == pytest.approx(pycocotools_figures(labels, detections), abs=1e-9)


def test_no_detection_scores_zero_and_a_size_with_no_label_has_no_score():
    tally = CocoTally(2)
    tally.add(Result(50, 50, *astuple(Result.empty(2))[2:]), np.float32([[1, 0.5, 0.5, 0.2, 0.2]]))
    assert astuple(tally.scores()) == (0, 0, 0, 0, None, None) * 2


@pytest.mark.parametrize(("difficult", "ap"), [(None, 0.5), (np.float32([[0, 0.2, 0.2, 0.2, 0.2]]), 1)])
def test_a_difficult_box_counts_neither_way(difficult, ap):
    boxes, scores = np.float32([[0.2] * 4, [0.7, 0.7, 0.2, 0.2]]), np.float32([[0.9], [0.8]])
    tally = CocoTally(1)
    tally.add(Result(99, 99, boxes, scores[:, 0], scores), np.float32([[0, *boxes[1]]]), difficult)
    assert (tally.scores().ap, tally.scores().ar100) == (ap, 1)
