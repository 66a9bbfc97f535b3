"""Cases for thresholding a head's output."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from darknet_py import ops
from darknet_py.ops.selection import PLACE
from darknet_py.selftest.rig import Case, Rig


def select(
    slots: tuple[int, ...],
    thresh: float,
    rig: Rig,
    objectness: int = 4,
    by_class: bool = False,
    whole: bool = False,
) -> ops.Op:
    """Build a selection from (images, height, width, anchors, entries). ``whole`` numbers tie with thresh."""
    values = rig.normal(slots)
    if whole:
        values = rig.rng.choice([-2, 0, 1, 2, np.nan, np.inf], slots)
    x = rig.input(values.reshape(*slots[:3], -1))
    rows = rig.output([int(np.prod(slots[:4])), PLACE + slots[4]], packed=True)
    count = rig.input(np.array([12345]), "uint32")
    return ops.Select(x, rig.table(np.array([thresh])), rows, count, objectness, by_class)


def cases() -> Iterator[Case]:
    yield Case("select", partial(select, (2, 5, 7, 3, 7), 0.8), quick=True, rerun=True)
    yield Case("select-many-blocks", partial(select, (3, 19, 13, 3, 85), 1.5), "contiguous")
    yield Case("select-gaussian", partial(select, (1, 3, 4, 2, 11), 0.25, objectness=8), "aligned")
    yield Case("select-by-class", partial(select, (2, 4, 3, 5, 9), 0.6, by_class=True), rerun=True)
    yield Case("select-all", partial(select, (2, 9, 11, 3, 6), -9))
    yield Case("select-none", partial(select, (2, 3, 3, 2, 6), 9))
    yield Case("select-one-slot", partial(select, (1, 1, 1, 1, 6), -9))
    yield Case("select-ties-nan", partial(select, (1, 6, 5, 2, 6), 1, whole=True))
    yield Case("select-by-class-ties-nan", partial(select, (1, 6, 5, 2, 7), 2, by_class=True, whole=True))
