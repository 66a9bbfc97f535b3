"""Tells by their pixels whether two files hold the same photo."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.images import read_image
from darknet_py.errors import FileError

_SIDE, _BLUR = 256, 4
_SAME, _AUGMENTED = 12, 30  # The levels by which the blurred copies may differ at any place.
_LEAST_DETAIL, _LEAST_OVERLAP, _FEWEST_MATCHES = 4, 0.4, 12


def are_copies(first: Path, second: Path, augmented: bool = False) -> bool:
    """Whether one is the other, resized or compressed again.

    With ``augmented``, it may also have been mirrored, turned, cropped or brightened. Two frames of a fixed
    camera are not copies if anything in them has moved.
    """
    try:
        a, b = (
            cv2.resize(read_image(path, 3, (_SIDE, _SIDE)), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
            for path in (first, second)
        )
    except FileError:
        return False
    if not augmented:
        return a.std(axis=(0, 1)).max() > _LEAST_DETAIL and np.abs(_blurred(a) - _blurred(b)).max() < _SAME
    return any(_agree(_blurred(a)[shown], _blurred(other)[shown]) for other, shown in _alignments(b, a))


def _alignments(image: np.ndarray, target: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give ways to lay ``image`` over ``target``, each with the mask of the pixels that it covers."""
    whole, forms = np.ones((_SIDE, _SIDE), np.uint8), (image, np.fliplr(image).copy())
    yield from ((np.rot90(form, turns).copy(), whole > 0) for form in forms for turns in range(4))
    detector = cv2.ORB.create(edgeThreshold=15, fastThreshold=8)
    places, features = detector.detectAndCompute(target, whole)
    for form in forms:
        own_places, own = detector.detectAndCompute(form, whole)
        matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
        if own is None or features is None or len(matches := matcher.match(own, features)) < _FEWEST_MATCHES:
            continue
        pairs = np.array([(own_places[each.queryIdx].pt, places[each.trainIdx].pt) for each in matches])
        if (matrix := cv2.estimateAffine2D(pairs[:, 0].copy(), pairs[:, 1].copy())[0]) is not None:
            # A turn leaves black corners in either image.
            covered = cv2.warpAffine(_lit(form), matrix, whole.shape) & _lit(target)
            shown = cv2.erode(covered, np.ones((4 * _BLUR + 1,) * 2, np.uint8)) > 0
            if shown.mean() > _LEAST_OVERLAP:
                yield cv2.warpAffine(form, matrix, whole.shape), shown


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the values are the same, but for brightness and contrast."""
    a, b = first - first.mean(axis=0), second - second.mean(axis=0)
    if min(a.std(), b.std()) < _LEAST_DETAIL:
        return bool(np.abs(first - second).max() < _SAME)
    error = np.abs(a - b * a.std() / b.std())
    return bool(error.max() < _AUGMENTED and error.mean() < a.std() / 5)


def _lit(image: np.ndarray) -> np.ndarray:
    return (image.max(axis=2) > 3).astype(np.uint8)


def _blurred(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), _BLUR)
