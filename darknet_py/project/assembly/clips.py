"""Finds the frames of videos among a dataset's images, and holds them out in stretches.

Neighbouring frames are nearly the same picture, so a frame that validates beside one that trains says nothing
about new footage. Each stretch therefore has a gap of unused frames at both ends.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import median

import numpy as np

from darknet_py.dataset.likeness import similarity
from darknet_py.dataset.samples import Sample

SHORTEST_CLIP = 20  # A shorter one stays whole, as a scene does.
LEAST_GAP = 2  # Frames.

_FOLLOWS = 0.6  # The similarity of neighbouring frames. 99 in 100 pairs of unrelated photos are below 0.55.
_STEADY, _WINDOW = 0.8, 4
_MOST_NAMESAKES = 8
_FIRST_START, _FIRST_LENGTH = 16, 6
_LOW_SHARE, _HIGH_SHARE = 0.155, 0.29  # Of all frames so far, and of those that are used.
_TIME_OF_DAY = re.compile(r"(\d\d)[-_:.](\d\d)[-_:.](\d\d)")
_NUMBERED = re.compile(r"(.*\D|)(\d{1,20})(\D*)", re.DOTALL)


def shots(samples: Sequence[Sample], thumbnails: Mapping[str, np.ndarray]) -> Iterator[list[Sample]]:
    """The runs of images whose names count up and whose pictures follow from each other, in their order."""
    series = defaultdict(list)
    for sample in samples:
        name = sample.image.name.rpartition(".rf.")[0] or sample.image.stem
        if found := _NUMBERED.fullmatch(_TIME_OF_DAY.sub(r"\1\2\3", name)):
            series[sample.image.parent, found[1], found[3]].append((int(found[2]), sample))
    for numbered in series.values():
        for frames in _videos(sorted(numbered, key=lambda each: each[0]), thumbnails):
            scores = [similarity(thumbnails[a.digest], thumbnails[b.digest]) for a, b in pairwise(frames)]
            cuts = [index + 1 for index in range(len(scores)) if _is_cut(scores, index)]
            yield from (frames[start:end] for start, end in pairwise([0, *cuts, len(frames)]))


def stretches(count: int, lot: float) -> Iterator[tuple[range, range]]:
    """The frames that validate, each run with the wider one that is kept from training.

    A stretch begins whenever the share that validates would fall to 15%, and ends before it passes 30%. So
    the stretches and their gaps grow along a clip, and frames that are added at its end move none of them.
    """
    start, length, held, unused = _FIRST_START + (lot < 0.5), _FIRST_LENGTH, 0, 0
    while start < count:
        gap = max(LEAST_GAP, length // 3)
        yield range(start, min(start + length, count)), range(start - gap, min(start + length + gap, count))
        held, unused = held + length, unused + 2 * gap
        start = int(held / (_LOW_SHARE + lot / 200))
        length = int((_HIGH_SHARE * (start - unused - max(gap, start // 20)) - held) / (1 - _HIGH_SHARE))


def _videos(numbered: list[tuple[int, Sample]], thumbnails: Mapping[str, np.ndarray]) -> list[list[Sample]]:
    """Part the videos whose frames Roboflow has given the same names, by what each frame looks most like."""
    videos: list[list[Sample]] = []
    for _, namesakes in groupby(numbered, key=lambda each: each[0]):
        frames = [sample for _, sample in namesakes]
        if len(frames) > _MOST_NAMESAKES:
            continue
        videos += [[] for _ in range(len(frames) - len(videos))]
        if len(videos) == 1:
            videos[0] += frames
            continue
        scores = np.array(
            [
                [
                    similarity(thumbnails[each[-1].digest], thumbnails[frame.digest]) if each else 0
                    for each in videos
                ]
                for frame in frames
            ],
            float,
        )
        for _ in frames:
            row, column = np.unravel_index(scores.argmax(), scores.shape)
            videos[column].append(frames[row])
            scores[row], scores[:, column] = -np.inf, -np.inf
    return videos


def _is_cut(scores: list[float], index: int) -> bool:
    """A fast movement makes several pairs in a row unlike, while a cut parts two steady shots."""
    if scores[index] > _FOLLOWS:
        return False
    in_video = median(scores[max(index - _WINDOW, 0) : index + _WINDOW + 1]) > _FOLLOWS
    beside = [scores[each] for each in (index - 1, index + 1) if 0 <= each < len(scores)]
    return not in_video or min(beside) > _STEADY
