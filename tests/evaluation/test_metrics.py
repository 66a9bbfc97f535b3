import numpy as np
import pytest

from darknet_py.evaluation.curves import Curve, average_precision
from darknet_py.evaluation.metrics import Tally
from darknet_py.inference.results import Result

A, B, FAR = (0.2, 0.2, 0.2, 0.2), (0.22, 0.2, 0.2, 0.2), (0.8, 0.8, 0.2, 0.2)


def scored(detections, truths, difficult=(), **options):
    """Detections are (class, score, box) in list order; truths are (class, box)."""
    scores = np.zeros((len(detections), 2), np.float32)
    for row, (class_id, score, _) in enumerate(detections):
        scores[row, class_id] = score
    boxes = np.float32([box for *_, box in detections]).reshape(-1, 4)
    tally = Tally(["cat", "dog"], **{"iou_thresh": 0.5, "points": 0, "thresh": 0.25, **options})
    labels = (
        np.float32([(class_id, *box) for class_id, box in each]).reshape(-1, 5)
        for each in (truths, difficult)
    )
    tally.add(Result(100, 100, boxes, scores.max(axis=1), scores), *labels)
    return tally.evaluation()


def test_average_precision_uses_the_best_later_precision():
    hits = np.array([True, False, False, True, True])  # Precision 1, 1/2 and 3/5 at the hits.
    curve = Curve(np.linspace(1, 0, 5), hits, 4)
    assert average_precision(curve) == pytest.approx((1 + 0.6 + 0.6) / 4)
    assert average_precision(curve, points=11) == pytest.approx((3 * 1 + 5 * 0.6) / 11)


def test_recall_points_round_as_in_darknet():
    # 35 * 0.01 is just above 7 / 20, so only the points from 0 to 0.34 are reached.
    assert average_precision(Curve(np.ones(7), np.ones(7, bool), 20), points=101) == pytest.approx(35 / 101)


def test_a_class_with_no_labels_counts_as_zero():
    result = scored([(0, 0.9, A)], [(0, A)])
    assert (result.map, result.map_present) == (0.5, 1)


def test_labelled_only_leaves_such_a_class_out_of_the_map_and_says_so():
    result = scored([(0, 0.9, A)], [(0, A)], labelled_only=True)
    assert result.map == result.map_present == 1
    assert "mAP@0.5 = 1.0000 over the 1 class that has labels" in result.lines() and "dog" not in str(result)


def test_a_detection_gets_no_second_choice_of_truth():
    result = scored([(0, 0.9, A), (0, 0.8, A)], [(0, A), (0, B)])
    assert (result.classes[0].ap, result.tp, result.fp, result.fn) == (0.5, 1, 1, 1)
    assert result.average_iou == pytest.approx(0.5)


@pytest.mark.parametrize(("as_darknet", "counts"), [(False, (1, 0)), (True, (0, 1))])
def test_only_in_darknets_counts_does_a_weak_box_take_a_label(as_darknet, counts):
    result = scored([(0, 0.1, A), (0, 0.9, B)], [(0, A)], as_darknet=as_darknet)
    assert (result.classes[0].ap, result.tp, result.fp) == (1, *counts)


def test_a_match_needs_the_class_and_the_overlap():
    assert scored([(1, 0.9, A)], [(0, A)]).map == 0
    assert scored([(0, 0.9, B)], [(0, A)], iou_thresh=0.8).classes[0].ap == 1  # Their IoU is 9/11.
    assert scored([(0, 0.9, B)], [(0, A)], iou_thresh=0.85).map == 0


def test_a_difficult_box_costs_no_precision_but_is_a_false_positive_in_the_counts():
    detections = [(0, 0.9, FAR), (0, 0.8, A)]
    assert scored(detections, [(0, A)]).classes[0].ap == 0.5
    result = scored(detections, [(0, A)], difficult=[(0, FAR)])
    assert (result.classes[0].ap, result.detections, result.truths, result.fp) == (1, 1, 1, 1)


@pytest.mark.parametrize("points", [0, 101])
def test_no_detection_at_all_scores_zero(points):
    result = scored([], [(0, A)], points=points)
    assert (result.map, result.precision, result.recall, result.f1, result.fn) == (0, 0, 0, 0, 1)
    assert (result.best_thresh, result.best_f1) == (None, 0)


@pytest.mark.parametrize("seed", range(8))
def test_the_best_threshold_gives_its_f1_and_no_other_gives_more(seed):
    rng = np.random.default_rng(seed)
    spots = [(x / 10, 0.5, 0.08, 0.08) for x in range(1, 9)]
    levels = np.float32([0.1, 0.25, 0.25001, 0.5, np.nextafter(np.float32(0.5), 1), 0.9, 1])
    detections = [(rng.integers(2), rng.choice(levels), spots[rng.integers(8)]) for _ in range(20)]
    truths = [(index % 2, spot) for index, spot in enumerate(spots[:6])]

    def f1_of_detecting_above(thresh):
        return scored([each for each in detections if each[1] > thresh], truths, thresh=0).f1

    result = scored(detections, truths)
    assert f1_of_detecting_above(result.best_thresh) == result.best_f1
    assert max(map(f1_of_detecting_above, [0, *levels])) == result.best_f1
