from dataclasses import asdict

import numpy as np
import pytest

from darknet_py.evaluation.errors import ErrorTally, mean_errors
from darknet_py.evaluation.matching import Matching
from darknet_py.inference.results import Result

LABELS = np.float32(
    [(n % 2, 0.1 + 0.2 * (n % 4), 0.2 + 0.3 * (n // 4), *[0.02 if n < 4 else 0.12] * 2) for n in range(8)]
)

# Each spoils the detection of the first label, which is small and of class 0. A row is a label and a score.
FAULTS = {
    "missed": lambda row: [],
    "loose_box": lambda row: [row + np.array([0, 0.012, 0, 0, 0, 0])],
    "wrong_class": lambda row: [row + np.array([1, 0, 0, 0, 0, 0])],
    "duplicate": lambda row: [row, row + np.array([0, 0.002, 0, 0, 0, -0.01])],
    "background": lambda row: [row, row + np.array([0, 0, 0.7, 0, 0, 0])],
}


def tally_with(fault):
    rows = np.column_stack([LABELS, np.linspace(0.9, 0.5, len(LABELS))])
    rows = np.float32([*fault(rows[0]), *rows[1:]])
    scores = rows[:, 5:] * (rows[:, :1] == [0, 1])
    tally = ErrorTally(2, 0)
    for _ in range(3):
        tally.add(Matching(Result(400, 400, rows[:, 1:5], rows[:, 5], scores), LABELS), (400, 400))
    return tally


@pytest.mark.parametrize("cause", FAULTS)
def test_a_planted_fault_is_put_under_its_cause_its_class_and_its_size(cause):
    tally = tally_with(FAULTS[cause])
    lost = asdict(mean_errors(tally.by_class()))
    assert lost.pop(cause) > 0.05 and not any(lost.values())
    first, second = (getattr(each, cause) for each in tally.by_class())
    assert first > 0.1 and (second == 0 or cause == "wrong_class")
    assert [tally.by_class(size) == tally.by_class() for size in range(3)] == [True, False, False]


def test_mending_the_only_fault_gives_back_all_that_was_lost():
    assert tally_with(FAULTS["missed"]).by_class()[0].missed == pytest.approx(1 / 4)
    assert not any(asdict(mean_errors(tally_with(lambda row: [row]).by_class())).values())


def test_a_class_that_is_never_found_has_lost_everything_to_misses():
    tally = ErrorTally(3, 0)
    tally.add(Matching(Result.empty(3), LABELS), (400, 400))
    assert [each.missed for each in tally.by_class()] == [1, 1, 0]
