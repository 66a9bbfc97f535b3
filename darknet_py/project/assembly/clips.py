"""Finds the frames of videos among a dataset's images, and holds them out in stretches.

Neighbouring frames are nearly the same picture, so a frame that validates beside one that trains says nothing
about new footage. Each stretch therefore has a gap of unused frames at both ends.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise, product
from statistics import median

import numpy as np

from darknet_py.dataset.likeness import similarity
from darknet_py.dataset.readers.namesakes import first_stem
from darknet_py.dataset.samples import Sample

SHORTEST_CLIP = 20  # A shorter shot stays whole where it can, as a scene does.
SHORTEST_DIVISIBLE = 9  # With fewer frames, a gap and a share of 15 to 30% do not both fit.
SHORTEST_SHOT = 4  # Fewer images may follow from each other by chance.
LEAST_GAP = 2  # Frames.

_FOLLOWS = 0.6  # The similarity of neighbouring frames. 99 in 100 pairs of unrelated photos are below 0.55.
_STEADY = 0.8  # The similarity of neighbouring frames in which little moves.
_WINDOW = 4  # The pairs of frames on each side that tell whether a pair is in a video.
_PASSING = 16  # The frames for which something may hide a steady picture.
_NO_NEARER = 0.85  # The difference between neighbours, as a share of that between distant images.
_STILL = 24  # Grey levels. Neighbours that differ nowhere by more are the same picture.
_MOST_NAMESAKES = 24
_MOST_NUMBERS = 8  # In one name.
_FIRST_START, _FIRST_LENGTH = 16, 6
_LOW_SHARE, _HIGH_SHARE = 0.155, 0.29  # Of all frames so far, and of those that are used.
_TIME_OF_DAY = re.compile(r"(\d\d)[-_:.](\d\d)[-_:.](\d\d)(?:[-_.](\d{3}|\d{6})(?!\d))?")
_NUMBER = re.compile(r"((?<![^\W_])\d+\.\d+|\d+)")  # The dot in clip1.10 is no decimal point.

Numbered = list[tuple[float, Sample]]


def shots(samples: Sequence[Sample], thumbnails: Mapping[str, np.ndarray]) -> Iterator[list[Sample]]:
    """Give the runs of images whose names count up and whose pictures follow from each other."""
    for numbered in _series(samples):
        for frames in _videos(sorted(numbered, key=lambda each: each[0]), thumbnails):
            pictures = [thumbnails[frame.digest] for frame in frames]
            scores = [similarity(a, b) for a, b in pairwise(pictures)]
            cuts = [
                index + 1
                for index in range(len(scores))
                if _is_cut(scores, index) and not _view_returns(pictures, scores, index)
            ]
            yield from (frames[start:end] for start, end in pairwise([0, *cuts, len(frames)]))


def needs_gaps(thumbnails: Sequence[np.ndarray]) -> bool:
    """Whether neighbours are more alike than distant images, as in a video but not among product photos."""
    pixels = np.array(thumbnails, np.int16)
    steps = np.abs(np.diff(pixels, axis=0))
    lags = (len(pixels) // parts for parts in (2, 3, 4))
    distant = np.mean([np.abs(pixels - np.roll(pixels, lag, axis=0)).mean() for lag in lags])
    return bool(steps.mean() < _NO_NEARER * distant or np.median(steps.max(axis=(1, 2))) < _STILL)


def stretches(count: int, lot: float) -> Iterator[tuple[range, range]]:
    """Give each run of frames that validates, with the wider run that is kept from training.

    A stretch begins whenever the share that validates would fall to 15%, and ends before it passes 30%. So
    the stretches and their gaps grow along a clip, and frames that are added at its end move none of them.
    """
    if count < SHORTEST_CLIP:
        first = count - math.ceil(_LOW_SHARE * count)
        yield range(first, count), range(first - LEAST_GAP, count)
        return
    start, length, held, unused = _FIRST_START + (lot < 0.5), _FIRST_LENGTH, 0, 0
    while start < count:
        gap = max(LEAST_GAP, length // 3)
        yield range(start, min(start + length, count)), range(start - gap, min(start + length + gap, count))
        held, unused = held + length, unused + 2 * gap
        start = int(held / (_LOW_SHARE + lot / 200))
        length = int((_HIGH_SHARE * (start - unused - max(gap, start // 20)) - held) / (1 - _HIGH_SHARE))


def _series(samples: Sequence[Sample]) -> Iterator[Numbered]:
    """Group the images of a folder whose names differ in a number, each image with that number.

    The last number in a name is tried first. In names such as frame12_cam2, an earlier one counts the frames.
    """
    names = {
        each: _NUMBER.split(_TIME_OF_DAY.sub(r"_\1\2\3.\4", first_stem(each.image.stem))) for each in samples
    }
    for place in range(-2, -2 * _MOST_NUMBERS - 1, -2):
        series: dict[object, Numbered] = defaultdict(list)
        for sample, parts in names.items():
            if len(parts) > -place:
                words_after = parts[place + 1 :: 2]
                series[sample.image.parent, *parts[:place], *words_after].append(
                    (float(parts[place]), sample)
                )
        for numbered in series.values():
            if len({number for number, _ in numbered}) >= SHORTEST_SHOT:
                yield numbered
                for _, sample in numbered:
                    del names[sample]


def _videos(numbered: Numbered, thumbnails: Mapping[str, np.ndarray]) -> list[list[Sample]]:
    """Separate the videos whose frames have the same numbers, by what each frame looks most like."""
    videos: list[list[Sample]] = []
    for _, namesakes in groupby(numbered, key=lambda each: each[0]):
        frames = [sample for _, sample in namesakes]
        if len(frames) > _MOST_NAMESAKES:
            continue
        videos += [[] for _ in range(len(frames) - len(videos))]
        if len(videos) == 1:
            videos[0] += frames
            continue
        scores = np.zeros((len(frames), len(videos)))
        for (row, frame), (column, video) in product(enumerate(frames), enumerate(videos)):
            if video:
                scores[row, column] = similarity(thumbnails[video[-1].digest], thumbnails[frame.digest])
        for _ in frames:
            row, column = divmod(int(scores.argmax()), len(videos))
            videos[column].append(frames[row])
            scores[row], scores[:, column] = -np.inf, -np.inf
    return videos


def _view_returns(pictures: list[np.ndarray], scores: list[float], index: int) -> bool:
    """Whether a steady picture comes back soon after this pair, as when a car passes a fixed camera."""
    earlier = range(max(index - _PASSING, 0), index)
    later = pictures[index + 1 : index + 1 + _PASSING]
    steady = (pictures[each] for each in earlier if scores[each] > _STEADY)
    return any(similarity(before, after) > _STEADY for before in steady for after in later)


def _is_cut(scores: list[float], index: int) -> bool:
    """Whether a shot ends at a pair of frames. A fast movement makes several pairs unlike, and a cut one."""
    if scores[index] > _FOLLOWS:
        return False
    in_video = median(scores[max(index - _WINDOW, 0) : index + _WINDOW + 1]) > _FOLLOWS
    beside = [scores[each] for each in (index - 1, index + 1) if 0 <= each < len(scores)]
    return not in_video or min(beside) > _STEADY
