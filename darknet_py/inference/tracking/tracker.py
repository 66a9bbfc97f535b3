"""A tracker like ByteTrack (Zhang et al., 2022): strong boxes are matched first, then weak ones."""

from collections.abc import Iterable
from numbers import Real
from typing import NamedTuple

import lap
import numpy as np

from darknet_py.errors import DarknetError
from darknet_py.inference.arguments import as_count, as_fraction
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.results import Box, Detection, Track
from darknet_py.inference.tracking import kalman

WEAKEST = 0.1  # The confidence from which a box can still carry a track on.

_STRONG_IOU, _WEAK_IOU = 0.2, 0.5  # The least overlap of a match.
_OTHER_CLASS = 0.4  # What a change of class takes off an overlap, so that a car may be a truck for a frame.
_LOST_PENALTY = 0.1  # The most that is taken off for the time unseen.
_WIDER = 2.5  # Times their size, at which the boxes of fast objects are tried again.
_COVERED = 0.6  # A new box that overlaps a track by this much is a second box on the same object.
_ID, _CLASS, _VOTES, _HITS = range(4)


class Tracked(NamedTuple):
    """The tracks that one frame shows."""

    rows: np.ndarray  # Each one's place among the frame's boxes.
    ids: np.ndarray
    classes: np.ndarray
    boxes: np.ndarray  # Centre and size, as the filter has them.


class Tracker:
    """Gives each object in a video a number that it keeps, also while it is hidden for a moment.

    A box starts a track if its confidence is above ``thresh``; weaker ones only carry a track on. A track is
    reported once it has been seen in ``confirm`` frames, and is dropped after ``patience`` frames unseen.
    """

    def __init__(self, thresh: float = 0.25, confirm: int = 3, patience: int = 30) -> None:
        self._thresh = as_fraction("thresh", thresh)
        self._confirm, self._patience = as_count("confirm", confirm), as_count("patience", patience)
        self._states = kalman.started(np.zeros((0, 4)))
        self._facts = np.zeros((0, 4), int)
        self._unseen = np.zeros(0)
        self._last_id, self._first = 0, True
        self._names: dict[int, str] = {}

    @property
    def live_ids(self) -> set[int]:
        """The ids of the tracks that may still be seen again."""
        return set(self._facts[:, _ID].tolist()) - {0}

    def update(self, detections: Iterable[Detection], frames: float = 1) -> list[Track]:
        """Return the tracks in the next frame. ``frames`` is how many have passed, if some were dropped."""
        if isinstance(frames, bool) or not isinstance(frames, Real) or not 0 < float(frames) < 1e9:
            raise DarknetError(f"frames must be a number above 0, not {frames!r}.")
        try:
            found = list(detections)
            table = np.array([(kind, score, *box) for kind, _, score, box in found], float).reshape(
                len(found), 6
            )
        except (TypeError, ValueError):
            raise DarknetError("update takes one frame's detections, as detect gives them.") from None
        self._names.update((int(each[0]), each[1]) for each in found)
        table[:, 2:4] += table[:, 4:] / 2
        rows, ids, classes, boxes = self.step(table[:, 2:], table[:, 1], table[:, 0].astype(int), frames)
        boxes[:, :2] -= boxes[:, 2:] / 2
        columns = ids.tolist(), classes.tolist(), table[rows, 1].tolist(), boxes.tolist()
        return [
            Track(number, kind, self._names[kind], score, Box(*box))
            for number, kind, score, box in zip(*columns, strict=True)
        ]

    def step(self, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, frames: float = 1) -> Tracked:
        """Do ``update``'s work on arrays. ``boxes`` are centres and sizes."""
        usable = np.isfinite(boxes).all(axis=1) & (boxes[:, 2] > 0) & (boxes[:, 3] > 0)
        strong = usable & (scores > self._thresh)
        kalman.predict(self._states, frames)
        iou = pairwise_iou(self._states[0], boxes)
        rows = self._matches(iou, boxes, classes, strong, usable & ~strong)
        seen = np.flatnonzero(rows >= 0)
        self._states[:, seen] = kalman.corrected(self._states[:, seen], boxes[rows[seen]])
        self._unseen += frames
        self._unseen[seen] = 0
        self._note_classes(seen, classes[rows[seen]])
        strong[rows[seen]] = False
        if strong.any():
            rows = np.append(
                rows, self._start(boxes, scores, classes, strong & ~(iou[seen] > _COVERED).any(axis=0))
            )
        facts = self._facts
        due = np.flatnonzero((facts[:, _ID] == 0) & ((facts[:, _HITS] >= self._confirm) | self._first))
        facts[due, _ID], self._last_id = self._last_id + 1 + np.arange(len(due)), self._last_id + len(due)
        shown, self._first = (rows >= 0) & (facts[:, _ID] > 0), False
        result = Tracked(rows[shown], facts[shown, _ID], facts[shown, _CLASS], self._states[0, shown])
        if not (alive := self._unseen <= np.where(facts[:, _ID] > 0, self._patience, frames)).all():
            self._states = self._states[:, alive]
            self._facts = facts[alive]
            self._unseen = self._unseen[alive]
        return result

    def _matches(
        self, iou: np.ndarray, boxes: np.ndarray, classes: np.ndarray, strong: np.ndarray, weak: np.ndarray
    ) -> np.ndarray:
        """Return the index of each track's box, or -1 if it has none."""
        rows, free, known = np.full(len(iou), -1), np.ones(len(boxes), bool), self._facts[:, _ID] > 0
        penalty = _OTHER_CLASS * (self._facts[:, _CLASS, None] != classes)
        penalty += _LOST_PENALTY / self._patience * self._unseen[:, None]
        likeness = iou - penalty

        def match(tracks: np.ndarray, chosen: np.ndarray, least: float, widened: bool = False) -> None:
            a, b = np.flatnonzero(tracks & (rows < 0)), np.flatnonzero(chosen & free)
            if len(a) and len(b):
                table = (
                    _widened_iou(self._states[0, a], boxes[b]) - penalty[a][:, b]
                    if widened
                    else likeness[a][:, b]
                )
                partners = lap.lapjv(-np.maximum(table - least, 0), extend_cost=True)[1]
                good = (partners >= 0) & (table[np.arange(len(a)), partners] > least)
                rows[a[good]], free[b[partners[good]]] = b[partners[good]], False

        match(known, strong, _STRONG_IOU)
        if (rows < 0).any():
            match(known, weak, _WEAK_IOU)
            match(~known, strong, _STRONG_IOU)
            match(
                self._facts[:, _HITS] < 2, strong, _STRONG_IOU, widened=True
            )  # Their speed is not yet known.
        return rows

    def _note_classes(self, seen: np.ndarray, classes: np.ndarray) -> None:
        """Give each track the class that most of its boxes had, by Boyer and Moore's majority vote."""
        facts = self._facts
        facts[seen, _HITS] += 1
        facts[seen, _VOTES] += 2 * (facts[seen, _CLASS] == classes) - 1
        if (outvoted := facts[seen, _VOTES] < 0).any():
            facts[seen[outvoted], _CLASS], facts[seen[outvoted], _VOTES] = classes[outvoted], 1

    def _start(
        self, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, chosen: np.ndarray
    ) -> np.ndarray:
        """Start tracks, and return the indices of the boxes that became one."""
        new = np.flatnonzero(chosen)
        new = new[np.argsort(-scores[new], kind="stable")]
        new = new[~np.tril(pairwise_iou(boxes[new], boxes[new]) > _COVERED, -1).any(axis=1)]
        facts = np.ones((len(new), 4), int)
        facts[:, _ID], facts[:, _CLASS] = 0, classes[new]
        self._states = np.concatenate([self._states, kalman.started(boxes[new].astype(float))], axis=1)
        self._facts = np.vstack([self._facts, facts])
        self._unseen = np.append(self._unseen, np.zeros(len(new)))
        return new


def _widened_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    factors = np.array([1, 1, _WIDER, _WIDER])
    return pairwise_iou(first * factors, second * factors)
