"""Joins several models' votes against a dataset's labels into one list."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from darknet_py.inference.boxes import pairwise_iou

Kind = Literal["missing", "wrong_class", "off", "nothing"]

LOWEST_SCORE = 0.05
SAME_OBJECT = 0.5  # The IoU above which two boxes show one object.


class Vote(NamedTuple):
    """A model's claim that one label is wrong or missing."""

    image: int  # The index of the sample.
    kind: Kind
    score: float
    class_id: int  # The detection's class, or the label's if there is no detection.
    label: int | None  # The label's row, or None if it is missing.
    detection: np.ndarray | None  # A class, a box and a confidence.


def combined(models: Iterable[tuple[list[Vote], np.ndarray]]) -> list[Vote]:
    """Return one vote for each fault, likeliest first. Each model gives its votes and its classes' weights.

    A fault's score is the weighted mean over all the models, in which one that did not vote counts as 0.
    """
    faults: dict[int, list[dict[int, Vote]]] = defaultdict(list)  # By image; each holds its votes by model.
    weights = []
    for model, (votes, weight) in enumerate(models):
        weights.append(weight + 1e-6)  # Models that are all ignorant of a class are equal.
        for vote in votes:
            for fault in faults[vote.image]:
                if model not in fault and any(_agree(each, vote) for each in fault.values()):
                    fault[model] = vote
                    break
            else:
                faults[vote.image].append({model: vote})
    shares = np.array(weights) / np.sum(weights, axis=0)
    merged = (_merged(fault, shares) for in_image in faults.values() for fault in in_image)
    return sorted((each for each in merged if each.score >= LOWEST_SCORE), key=lambda each: -each.score)


def _agree(first: Vote, second: Vote) -> bool:
    """Whether two votes are about one label, or about one object that no label fits."""
    if first.label is not None and second.label is not None:
        return first.label == second.label
    if first.detection is None or second.detection is None:
        return False
    return bool(pairwise_iou(first.detection[None, 1:5], second.detection[None, 1:5])[0, 0] > SAME_OBJECT)


def _merged(fault: dict[int, Vote], shares: np.ndarray) -> Vote:
    """Return the strongest vote of the kind with most support, with the score of all the votes."""
    votes = [
        each._replace(score=each.score * float(shares[model, each.class_id])) for model, each in fault.items()
    ]
    kinds: dict[Kind, float] = defaultdict(float)
    for each in votes:
        kinds[each.kind] += each.score
    return max(votes, key=lambda each: (kinds[each.kind], each.score))._replace(score=sum(kinds.values()))
