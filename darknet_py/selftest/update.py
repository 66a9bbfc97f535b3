"""Cases for the optimiser's step."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from darknet_py import ops
from darknet_py.ops import Segment
from darknet_py.selftest.rig import Case, Rig

ITERATION = 7
# What lies between the segments and after the last is frozen.
SEGMENTS = (
    Segment(0, 37),
    Segment(37, 1, rate=3),
    Segment(38, 50, rate=0.5, decay=0.05),
    Segment(95, 20, decay=0.05, wait=ITERATION + 1),
    Segment(115, 20, wait=ITERATION),
    Segment(135, 41, step_limit=0.6),
    Segment(176, 33, decay=0.02, weight_limit=0.8),
    Segment(211, 1100, rate=2, decay=0.01, step_limit=1.5, weight_limit=1.2),
)
WITH_ADAM = tuple(segment._replace(adam=int(index not in (1, 5))) for index, segment in enumerate(SEGMENTS))
MANY_SEGMENTS = tuple(Segment(4 * index, 1 + index % 4, rate=1 + index % 3) for index in range(300))


def update(
    segments: tuple[Segment, ...], rig: Rig, nesterov: bool = False, with_nan: bool = False, size: int = 1320
) -> ops.Op:
    parameters, gradients, velocity = rig.normal((3, size))
    if with_nan:
        gradients[::9] = np.nan
    adam = any(segment.adam for segment in segments)
    return ops.Update(
        rig.updated(parameters),
        rig.updated(gradients),
        rig.updated(velocity),
        segments,
        rig.clock(iteration=ITERATION, rate=rig.rng.uniform(0.5, 1), adam_first=1.7, adam_second=2.3),
        batch=4,
        momentum=0.85,
        nesterov=nesterov,
        squares=rig.updated(rig.rng.uniform(0, 2, parameters.size)) if adam else None,
        beta1=0.8,
        beta2=0.95,
        epsilon=0.01,
    )


def cases() -> Iterator[Case]:
    yield Case("update-sgd", partial(update, SEGMENTS), quick=True, rerun=True)
    yield Case("update-sgd-aligned", partial(update, SEGMENTS), "aligned")
    yield Case("update-sgd-nan", partial(update, SEGMENTS, with_nan=True))
    yield Case("update-nesterov", partial(update, SEGMENTS, nesterov=True))
    yield Case("update-adam", partial(update, WITH_ADAM))
    yield Case("update-adam-nan", partial(update, WITH_ADAM, with_nan=True))
    yield Case("update-many-segments", partial(update, MANY_SEGMENTS))
    yield Case("update-all-frozen", partial(update, ()))
