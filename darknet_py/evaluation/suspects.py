"""The labels that are probably wrong, by how firmly a model disagrees with them.

The kinds follow ObjectLab (Tkachenko et al., 2023). A confidence counts against those that the model reaches
for its class, and silence counts only where the model finds most objects of that class and size.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from darknet_py.dataset.samples import Sample
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.results import Result

Kind = Literal["missing", "wrong_class", "off", "nothing"]

LOWEST_CONFIDENCE = 0.02
_LOWEST_SCORE = 0.1
_MOST_BOXES = 300  # Kept of an image, beyond one for each label.
_SAME, _NEAR, _TIGHT = 0.5, 0.1, 0.7  # IoUs: of one object, of touching ones, and of a label that is right.
_SURE = 0.5  # The least that a class's usual confidence is taken to be.
_FAULTY, _FEW = 0.01, 10  # A doubt counts half after this share of a class's labels, and this many more.
_BEYOND_USUAL = 0.3  # The power by which a confidence above the usual still adds a little.
_PEERS = 20  # The labels, of a class and nearest in size, that show what the model can find.


class Suspect(NamedTuple):
    """One doubt. A box is a class, and a centre and size in fractions; the model's also has a confidence."""

    sample: Sample
    kind: Kind
    score: float
    label: np.ndarray | None
    found: np.ndarray | None


def rows_of(result: Result, labels: int) -> np.ndarray:
    """(n, 6), best first: all that ``find_suspects`` needs of a result."""
    places, classes = result.scores.nonzero()
    rows = np.column_stack([classes, result.boxes[places], result.scores[places, classes]]).astype(np.float32)
    return rows[np.argsort(-rows[:, 5], kind="stable")[: labels + _MOST_BOXES]]


def find_suspects(samples: Sequence[Sample], found: Sequence[np.ndarray], classes: int) -> list[Suspect]:
    """Likeliest first. ``found`` has the ``rows_of`` each sample's result."""
    labels = np.concatenate([sample.boxes for sample in samples])
    support = np.concatenate([_support(s.boxes, rows, _SAME) for s, rows in zip(samples, found, strict=True)])
    usual, findable = np.full(classes, _SURE), np.zeros(len(labels))
    for kind in np.unique(labels[:, 0]).astype(int):
        members = np.flatnonzero(labels[:, 0] == kind)
        members = members[labels[members, 3:].prod(axis=1).argsort()]
        usual[kind] = max(np.percentile(support[members], 90), _SURE)
        window = np.ones(min(_PEERS, len(members)))
        shares = np.minimum(2 * support[members] / usual[kind], 1)
        findable[members] = np.convolve(shares, window, "same") / np.convolve(shares**0, window, "same")
    each_image = np.split(findable, np.cumsum([len(sample.boxes) for sample in samples])[:-1])
    suspects = (
        each for image in zip(samples, found, each_image, strict=True) for each in _in_image(*image, usual)
    )
    likely = [each for each in suspects if each.score >= _LOWEST_SCORE]
    counts = np.bincount(labels[:, 0].astype(int), minlength=classes)
    return sorted(_discounted(likely, counts), key=lambda each: -each.score)


def averaged(opinions: Sequence[Sequence[Suspect]]) -> list[Suspect]:
    """Several models' suspects as one list, by their mean score. The surest model says what is wrong."""
    images: dict[Path, list[list[Suspect]]] = defaultdict(list)
    for suspects in opinions:
        unmatched = {image: list(groups) for image, groups in images.items()}
        for each in suspects:
            earlier = unmatched.get(each.sample.image, [])
            place = next((place for place, group in enumerate(earlier) if _alike(group[0], each)), None)
            if place is None:
                images[each.sample.image].append([each])
            else:
                earlier.pop(place).append(each)
    means = [
        max(group, key=lambda each: each.score)._replace(score=sum(s.score for s in group) / len(opinions))
        for group in chain(*images.values())
    ]
    return sorted(means, key=lambda each: -each.score)


def _alike(first: Suspect, second: Suspect) -> bool:
    """Whether they doubt one label, or miss one object."""
    match first.label, second.label, first.found, second.found:
        case None, None, np.ndarray() as one, np.ndarray() as other:
            return bool(pairwise_iou(one[None, 1:5], other[None, 1:5])[0, 0] > _SAME)
    return np.array_equal(first.label, second.label)  # type: ignore[arg-type]


def _discounted(suspects: list[Suspect], counts: np.ndarray) -> Iterator[Suspect]:
    """Faults are rare. So a doubt that a class gets often is more likely the model's own weakness."""
    groups: dict[tuple[Kind, int], list[Suspect]] = defaultdict(list)
    for each in sorted(suspects, key=lambda each: -each.score):
        groups[each.kind, int((each.label if each.found is None else each.found)[0])].append(each)  # type: ignore[index]
    for (_, class_id), members in groups.items():
        for place, each in enumerate(members):
            yield each._replace(score=each.score / (1 + place / (_FAULTY * counts[class_id] + _FEW)))


def _support(labels: np.ndarray, rows: np.ndarray, iou: float) -> np.ndarray:
    """For each label, the best confidence of a box of its class that overlaps it this much."""
    close = (pairwise_iou(labels[:, 1:], rows[:, 1:5]) > iou) & (labels[:, :1] == rows[:, 0])
    return (close * rows[:, 5]).max(axis=1, initial=0)


def _in_image(sample: Sample, rows: np.ndarray, findable: np.ndarray, usual: np.ndarray) -> Iterator[Suspect]:
    labels, confidence = sample.boxes, rows[:, 5]
    iou, same = pairwise_iou(labels[:, 1:], rows[:, 1:5]), labels[:, :1] == rows[:, 0]
    firmness = confidence / np.maximum(usual[rows[:, 0].astype(int)], confidence**_BEYOND_USUAL)
    explained = (iou * same).max(0, initial=0)

    def unrivalled(overlap: float) -> np.ndarray:
        return np.maximum(1 - _support(labels, rows, overlap)[:, None] / confidence, 0)

    own = same & (iou >= explained) & (iou > _NEAR)
    scores: dict[Kind, np.ndarray] = {
        "wrong_class": (~same & (iou > _SAME) & (explained <= _SAME)) * firmness * unrivalled(_SAME),
        "off": own * firmness * unrivalled(_TIGHT) * np.clip((_TIGHT - iou) / (_TIGHT - 0.4), 0, 1),
    }
    silence = 1 - np.minimum(2 * _support(labels, rows, 0.3) / usual[labels[:, 0].astype(int)], 1)
    spoken_for = (iou > _SAME).any(axis=0) | (explained > _NEAR)
    for index, label in enumerate(labels):
        options = [
            Suspect(sample, "nothing", float(0.8 * findable[index] ** 2 * silence[index]), label, None)
        ]
        for kind, table in scores.items() if len(rows) else ():
            best = table[index].argmax()
            options.append(Suspect(sample, kind, float(table[index, best]), label, rows[best]))
        # What the model sees there says more than that it sees nothing of this class.
        telling = max(options[1:], key=lambda each: each.score, default=options[0])
        top = max(options, key=lambda each: each.score)
        yield telling._replace(score=top.score) if 2 * telling.score > top.score else top
    # A box beside a label that has a tight box of its own is another object.
    answered = _support(labels, rows, _SAME)[:, None] > confidence / 2
    spoken_for &= (iou > 0.3).any(axis=0) | (own & ~answered).any(axis=0)
    for index in np.flatnonzero(~spoken_for & (firmness >= _LOWEST_SCORE)).tolist():
        yield Suspect(sample, "missing", float(firmness[index] * (1 - explained[index])), None, rows[index])
