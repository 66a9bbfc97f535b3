"""Finds the labels that one model disagrees with, and how strongly.

The kinds of fault follow ObjectLab (Tkachenko et al., 2023). Most labels are right, so the model is first
measured against all of them. Its vote against a label then counts only as far as it was right elsewhere.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from darknet_py.dataset.samples import Sample
from darknet_py.evaluation.curves import Curve, average_precision
from darknet_py.evaluation.metrics import Tally
from darknet_py.evaluation.votes import LOWEST_SCORE, SAME_OBJECT, Kind, Vote
from darknet_py.inference.boxes import corners, pairwise_iou
from darknet_py.inference.results import Result

LOWEST_CONFIDENCE = 0.02
_MOST_BOXES = 100  # The detections that are kept of an image, beyond one for each label.
_NEAR, _SEEN = 0.1, 0.3  # The IoUs above which a box may be meant for a label, and shows something there.
_LOOSE, _TIGHT = 0.4, 0.7  # Between these IoUs a label goes from wholly off to right.
_OWN_BOX = 0.25  # A label has a box of its own if that has this share of a rival box's confidence.
_LEAST_USUAL = 0.5  # A class's usual confidence is taken to be at least this.
_BEYOND_USUAL = 0.3  # The power by which a confidence above the usual still adds a little.
_PEERS = 20  # This many labels, of one class and nearest in size, show what the model can find.
_BELIEVED = 3  # About this many of a class's surest boxes count even if no label agrees with any.
_ONE_SIDED = 0.7  # A label with no box, or a box with no label, says less than a box against a label.
_FAULTY, _FEW = 0.001, 8  # A vote counts half after this share of a class's labels, and this many more.


class _Record(NamedTuple):
    """How often a model's boxes of one class agree with the labels."""

    ap: float
    negated_scores: np.ndarray  # They rise, as a search needs.
    precisions: np.ndarray  # At each of those scores.


def _record(curve: Curve) -> _Record:
    return _Record(average_precision(curve), -curve.scores, curve.envelope)


class Reviewer:
    """One model's detections in all the images, and how well they agree with the labels."""

    def __init__(self, found: Iterable[tuple[Sample, Result]], names: Sequence[str]) -> None:
        self._images: list[tuple[np.ndarray, np.ndarray]] = []  # The labels and the detections of each.
        tally, support = Tally(names, SAME_OBJECT, points=0, thresh=1), []
        for sample, result in found:
            labels = np.column_stack([sample.boxes[:, 0], _clipped(sample.boxes[:, 1:])])
            matching = tally.add(replace(result, boxes=_clipped(result.boxes)), labels, sample.difficult)
            rows = np.column_stack([matching.classes, matching.boxes, matching.scores])
            rows = rows[matching.counted & matching.boxes[:, 2:].all(axis=1)]
            self._images.append((labels, rows[: len(labels) + _MOST_BOXES].astype(np.float32)))
            support.append(np.zeros(len(labels)))
            support[-1][matching.claimed[matching.hits]] = matching.scores[matching.hits]
        overall = _record(tally.overall())  # It stands in for a class that has no label to be measured on.
        self._records = [_record(curve) if curve.truths else overall for curve in tally.curves()]
        # The model's weight among others, for each class. One that has not learnt a class has no say in it.
        self.trust = np.square([each.ap for each in self._records])
        self._counts = tally.truths
        self._usual, self._findable = self._measure(np.concatenate(support))

    def _measure(self, support: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return each class's usual confidence, and for each label the share of its peers that are found.

        ``support`` has the confidence with which each label of the dataset was found.
        """
        labels = np.concatenate([own for own, _ in self._images])
        usual, findable = np.full(len(self._counts), _LEAST_USUAL), np.zeros(len(labels))
        for class_id in np.flatnonzero(self._counts):
            members = np.flatnonzero(labels[:, 0] == class_id)
            members = members[labels[members, 3:].prod(axis=1).argsort()]
            usual[class_id] = max(np.percentile(support[members], 90), _LEAST_USUAL)
            found = np.minimum(2 * support[members] / usual[class_id], 1)
            window = np.ones(min(_PEERS, len(members)))
            peers = np.convolve(np.ones(len(members)), window, "same")
            findable[members] = np.convolve(found, window, "same") / peers
        return usual, np.split(findable, np.cumsum([len(own) for own, _ in self._images])[:-1])

    def votes(self) -> list[Vote]:
        """Return the votes. Faults are rare, so a vote that a class gets often counts for less."""
        every = (vote for image in range(len(self._images)) for vote in self._votes_in(image))
        earlier, votes = Counter[tuple[Kind, int]](), []
        for vote in sorted(
            (each for each in every if each.score >= LOWEST_SCORE), key=lambda each: -each.score
        ):
            half_after = _FAULTY * int(self._counts[vote.class_id]) + _FEW
            votes.append(
                vote._replace(score=vote.score / (1 + earlier[vote.kind, vote.class_id] / half_after))
            )
            earlier[vote.kind, vote.class_id] += 1
        return votes

    def _strength(self, detections: np.ndarray) -> np.ndarray:
        """Return each confidence against the class's usual one, times the model's precision at it."""
        classes, confidence = detections[:, 0].astype(int), detections[:, 5]
        strength = confidence / np.maximum(self._usual[classes], confidence**_BEYOND_USUAL)
        for class_id in set(classes.tolist()):
            own, record = classes == class_id, self._records[class_id]
            ranks = np.searchsorted(record.negated_scores, -confidence[own])
            strength[own] *= np.maximum(record.precisions[ranks], _BELIEVED / (_BELIEVED + ranks))
        return strength

    def _votes_in(self, image: int) -> Iterator[Vote]:
        """Yield a vote for each label and for each box that no label accounts for.

        The matrices have a row for each label and a column for each detection.
        """
        labels, detections = self._images[image]
        classes, confidence, strength = labels[:, 0].astype(int), detections[:, 5], self._strength(detections)
        iou, same = pairwise_iou(labels[:, 1:], detections[:, 1:5]), labels[:, :1] == detections[:, 0]
        own_iou = iou * same
        best_iou = own_iou.max(axis=0, initial=0)
        seen, matched, fitted = (
            ((own_iou > least) * confidence).max(axis=1, initial=0, keepdims=True)
            for least in (_SEEN, SAME_OBJECT, _TIGHT)
        )
        on_label = iou > SAME_OBJECT
        # A box beside a label that has a box of its own shows another object, and the label is not off.
        beside = ~on_label & (matched > _OWN_BOX * confidence)
        aimed = (own_iou == best_iou) & (own_iou > _NEAR) & ~beside
        looseness = np.clip((_TIGHT - iou) / (_TIGHT - _LOOSE), 0, 1)
        other_class = on_label & (best_iou <= SAME_OBJECT)
        # The roots let an unsure box count: it is unsure partly because the wrong label was trained on.
        scores: dict[Kind, np.ndarray] = {
            "wrong_class": other_class * np.sqrt(strength * (1 - matched / confidence).clip(0)),
            "off": aimed * np.sqrt(strength) * looseness * (1 - fitted / confidence),
        }
        silence = 1 - np.minimum(2 * seen[:, 0] / self._usual[classes], 1)
        nothing = _ONE_SIDED * self._findable[image] ** 2 * silence

        unexplained = on_label.sum(axis=0) == 0
        for label, class_id in enumerate(classes.tolist()):
            vote = Vote(image, "nothing", float(nothing[label]), class_id, label, None)
            score, kind = max((float(table[label].max(initial=0)), kind) for kind, table in scores.items())
            if 2 * score > vote.score:  # What the model sees there says more than that it sees nothing.
                best = scores[kind][label].argmax()
                either = score + vote.score - score * vote.score
                vote = Vote(image, kind, either, int(detections[best, 0]), label, detections[best])
                unexplained[best] = False
            yield vote
        missing = _ONE_SIDED * unexplained * strength * (1 - _nesting(labels, detections, own_iou) ** 2)
        for row in np.flatnonzero(missing >= LOWEST_SCORE):
            yield Vote(image, "missing", float(missing[row]), int(detections[row, 0]), None, detections[row])


def _nesting(labels: np.ndarray, detections: np.ndarray, iou: np.ndarray) -> np.ndarray:
    """Return how far each detection lies inside a label, or around one. Such a box is seldom a new object."""
    areas = labels[:, 3:5].prod(axis=1, keepdims=True), detections[:, 3:5].prod(axis=1)
    shared = (areas[0] + areas[1]) * iou / (1 + iou)
    return (shared / np.minimum(*areas).clip(1e-12)).max(axis=0, initial=0)


def _clipped(boxes: np.ndarray) -> np.ndarray:
    """Cut boxes down to the part that lies in the image."""
    low, high = np.split(np.nan_to_num(corners(boxes)).clip(0, 1), 2)
    return np.concatenate([(low + high) / 2, high - low]).T
