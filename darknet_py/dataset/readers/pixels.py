"""From corners in pixels, of an image that may since have been turned or resized, to Darknet's fractions."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import stored_shape
from darknet_py.dataset.readers.annotations import Annotation
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.labels import Oddity

Size = tuple[float, float]

_SLACK = 1.05  # Boxes that reach no further than this were drawn on an image of that size.
_TELLING_COUNT = 10  # So many boxes do not all keep to the top left by chance.
_LARGEST = 1e9
# A comma before three digits might group thousands, so that one is read only after a lone zero.
_DECIMAL_COMMA = re.compile(r"(?<=^0),|,(?!\d{3}\s*$)")


def number(value: object) -> float:
    """Read a number of pixels, or raise ``ValueError`` with the cause."""
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            read = float(_DECIMAL_COMMA.sub(".", value) if isinstance(value, str) else value)
            if abs(read) < _LARGEST:
                return read
    shown = repr(value)[:40] if isinstance(value, str | float | None) else "a value"
    raise ValueError(f"{shown} is not a number of pixels")


def declared_size(width: object, height: object) -> Size | None:
    with suppress(ValueError):
        if min(size := (number(width), number(height))) > 1:
            return size
    return None


def turned_corners(left: float, top: float, right: float, bottom: float, degrees: float) -> tuple[float, ...]:
    """Enclose a box turned about its centre. CVAT gives the box before the turn."""
    if not degrees:
        return left, top, right, bottom
    cos, sin = (abs(function(math.radians(degrees))) for function in (math.cos, math.sin))
    x, y, across, down = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
    across, down = across * cos + down * sin, across * sin + down * cos
    return x - across, y - down, x + across, y + down


def to_fractions(drawn: Mapping[Sample, Annotation], findings: Findings) -> None:
    """Replace each sample's boxes, which are corners in pixels until now."""
    if drawn and max(sample.boxes[:, 1:].max() for sample in drawn) <= _SLACK:
        problem = "the boxes look like fractions of the image, but this format gives pixels. Export it again."
        raise FileError(next(iter(drawn.values())).file, problem)
    groups = defaultdict(list)
    for sample, annotation in drawn.items():
        size = sample.size
        declared = annotation.size or size
        sideways = (declared[0] - declared[1]) * (size[0] - size[1]) < 0
        if sideways and (orientation := stored_shape(sample.image)[2]) in (5, 6, 7, 8):
            corners = sample.boxes[:, 1:].reshape(-1, 2)
            # Some programs give the stored size, but draw on the upright image.
            if not annotation.upright and (corners <= np.multiply(declared, _SLACK)).all():
                findings.warn(
                    "Images labelled before their EXIF rotation, whose boxes are turned too", sample.image
                )
                sample.boxes[:, 1:] = _upright(sample.boxes[:, 1:], declared, orientation)
            declared = declared[1], declared[0]
        groups[declared, size].append(sample)
    for (declared, size), group in groups.items():
        with findings.gathering():
            frame = size if declared == size else _frame(group, declared, size, findings)
            for sample in group:
                _convert(sample, frame, findings)


def _upright(corners: np.ndarray, stored: Size, orientation: int) -> np.ndarray:
    corners = corners[:, [1, 0, 3, 2]]
    if orientation in (6, 7):
        corners[:, [0, 2]] = stored[1] - corners[:, [2, 0]]
    if orientation in (7, 8):
        corners[:, [1, 3]] = stored[0] - corners[:, [3, 1]]
    return corners


def _frame(group: list[Sample], declared: Size, size: Size, findings: Findings) -> Size:
    """Choose the size that the boxes were drawn on: the labels are wrong, or the images were resized."""
    corners = np.concatenate([sample.boxes[:, 1:] for sample in group]).reshape(-1, 2)
    fits_declared, fits_image = (
        bool((corners <= np.multiply(each, _SLACK)).all()) for each in (declared, size)
    )
    sizes = "{:g}x{:g} in the labels, but {:g}x{:g}".format(*declared, *size)
    if declared == size[::-1] and fits_declared and not fits_image:
        problem = f"{group[0].image} is {sizes}: it was turned after it was labelled. Turn it back."
        raise FileError(group[0].label_file or group[0].image, problem)
    if fits_declared != fits_image:
        resized = fits_declared
    elif fits_image and len(corners) >= 2 * _TELLING_COUNT:
        resized = math.prod(declared) < math.prod(size)
    else:
        resized = math.isclose(declared[0] / declared[1], size[0] / size[1], rel_tol=0.02)
    done = (
        "taken as resized, with the boxes scaled" if resized else "with the boxes taken as the image's pixels"
    )
    for sample in group:
        findings.warn(f"Images of another size than their labels say, {done}", f"{sample.image} is {sizes}")
    return declared if resized else size


def _convert(sample: Sample, frame: Size, findings: Findings) -> None:
    corners = sample.boxes[:, 1:].reshape(-1, 2, 2)
    low, high = corners.min(axis=1), corners.max(axis=1)
    outside = ((low > frame) | (high < 0)).any(axis=1)
    over = ((low < -0.5) | (high > np.add(frame, 0.5))).any(axis=1) & ~outside
    low, high = ((each / frame).clip(0, 1) for each in (low, high))
    boxes = np.column_stack([sample.boxes[:, 0], (low + high) / 2, high - low])
    empty, repeated = (low == high).any(axis=1) & ~outside, np.ones(len(boxes), bool)
    repeated[np.unique(boxes, axis=0, return_index=True)[1]] = False
    for kind, chosen in (
        (
            "Boxes with their corners the wrong way round, put in order",
            (corners[:, 0] > corners[:, 1]).any(axis=1),
        ),
        ("Boxes wholly outside their image, left out", outside),
        ("Boxes that reach over the edge, clipped", over),
        (Oddity.ZERO_SIZE.value, empty),
        (Oddity.DUPLICATE.value, repeated & ~outside),
    ):
        for index in np.flatnonzero(chosen):
            findings.warn(kind, f"{sample.image}, box {index + 1}")
    sample.boxes = boxes.astype(np.float32)
    sample.keep(~(outside | empty | repeated))
