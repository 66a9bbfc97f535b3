"""Near-duplicates: images of one scene, though slightly shifted, dimmed or recompressed."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.images import read_image

_SIDE = 32
_SHIFT = 2  # The most, in pixels of a thumbnail.
_ALIKE = 0.88  # The correlation of two thumbnails' detail, at their best shift.
_FLAT = 0.25  # Grey levels. Less detail than this tells nothing.
_FREQUENCIES, _CANDIDATE = 7, 0.72  # A descriptor's, each way; and the cosine from which a pair is tried.
_TREES, _LEAF, _DEEPEST, _NEIGHBOURS = 12, 512, 32, 3


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Shrink (H, W, C) pixels to a small square of uint8 grey."""
    small = np.atleast_3d(cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))
    return small[..., :3].mean(axis=2).round().astype(np.uint8)


def read_thumbnail(image: Path) -> np.ndarray:
    return thumbnail(read_image(image, 1, at_least=(2 * _SIDE, 2 * _SIDE)))


def are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two thumbnails show the same scene."""
    a, b = _detail(first), _detail(second)
    if min(a.std(), b.std()) < _FLAT:
        return np.array_equal(first, second)
    inner = np.s_[_SHIFT:-_SHIFT, _SHIFT:-_SHIFT]
    return all(
        cv2.matchTemplate(x, y[inner], cv2.TM_CCOEFF_NORMED).max() > _ALIKE for x, y in ((a, b), (b, a))
    )


def similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Correlate two thumbnails' detail, allowing for the movement between two frames of a video."""
    a, b, inner = _detail(first), _detail(second), slice(2 * _SHIFT, -2 * _SHIFT)
    if min(a.std(), b[inner, inner].std()) < _FLAT:
        return 0.0
    return float(cv2.matchTemplate(a, b[inner, inner], cv2.TM_CCOEFF_NORMED).max())


def likely_pairs(thumbnails: np.ndarray) -> Iterator[tuple[int, int]]:
    """Find the few pairs that are worth giving to ``are_alike``, with a forest of random projections."""
    vectors = np.array([_descriptor(each) for each in thumbnails], np.float32)
    detailed, rng = np.flatnonzero(vectors.any(axis=1)), np.random.default_rng(0)
    found = [np.zeros((0, 2), np.intp)]
    for _ in range(_TREES if len(detailed) > _LEAF else 1):
        sides = vectors @ rng.standard_normal((vectors.shape[1], _DEEPEST), np.float32) > 0
        found += [_nearest(vectors, leaf) for leaf in _leaves(detailed, sides)]
    yield from map(tuple, np.unique(np.sort(np.concatenate(found)), axis=0).tolist())


def _detail(small: np.ndarray) -> np.ndarray:
    """Filter out the lighting, and what a shift of half a pixel would change."""
    values = small.astype(np.float32)
    return cv2.GaussianBlur(values, (0, 0), 0.8) - cv2.GaussianBlur(values, (0, 0), 3)


def _descriptor(small: np.ndarray) -> np.ndarray:
    detail = _detail(small)
    low = cv2.dct(detail)[:_FREQUENCIES, :_FREQUENCIES].ravel()[1:]
    return low / (np.linalg.norm(low) or 1) * (detail.std() >= _FLAT)


def _leaves(members: np.ndarray, sides: np.ndarray, depth: int = 0) -> Iterator[np.ndarray]:
    if len(members) > _LEAF and depth < _DEEPEST:
        for side in False, True:
            yield from _leaves(members[sides[members, depth] == side], sides, depth + 1)
    else:  # A crowd that no plane parts is cut into pieces that overlap, so that it still joins up.
        yield from (members[start : start + _LEAF + 1] for start in range(0, len(members) - 1, _LEAF))


def _nearest(vectors: np.ndarray, leaf: np.ndarray) -> np.ndarray:
    """Pair each member with its nearest earlier ones, which links any set of alike images into one."""
    cosines = np.tril(vectors[leaf] @ vectors[leaf].T, -1)
    rows = np.flatnonzero(cosines.max(axis=1) > _CANDIDATE)
    count = min(_NEIGHBOURS, len(leaf) - 1)
    columns = np.argpartition(-cosines[rows], count)[:, :count]
    places, picks = np.nonzero(cosines[rows[:, None], columns] > _CANDIDATE)
    return np.column_stack([leaf[rows[places]], leaf[columns[places, picks]]])
