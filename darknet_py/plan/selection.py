"""A plan that ends by thresholding the heads, and the slots that it finds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import cast

import numpy as np

from darknet_py import ops
from darknet_py.layers.head import Slots
from darknet_py.layers.nodes import Node
from darknet_py.ops.backend import Backend
from darknet_py.ops.heads import PLACE
from darknet_py.ops.tensor import Shape, Tensor, vector
from darknet_py.plan.build import Plan, Request


@dataclass(frozen=True)
class Search(Request):
    """Asks for the heads' outputs, with an ``ops.Select`` for each as the plan's last ops."""


def with_selection(plan: Plan, heads: Sequence[Node], thresh: Tensor) -> Plan:
    """Add the ops that threshold the heads. The plan's one result is then each head's count of slots."""
    counts, steps = Tensor.new("counts", vector(len(heads)), "uint32"), list(plan.ops)
    for number, (node, y) in enumerate(zip(heads, plan.results, strict=True)):
        head, count = node.head, counts.channels(number, 1)
        rows = Tensor.new("rows", Shape(1, 1, y.shape.size // head.entries, PLACE + head.entries))
        steps.append(ops.Select(y, thresh, rows, count, head.box_entries, head.by_class, layer=node.index))
    return replace(plan, ops=steps, backward_from=len(steps), results=[counts])


def passing_slots(backend: Backend, plan: Plan, counts: np.ndarray) -> list[list[Slots]]:
    """Read the slots that passed, for each head and image. Only the filled rows leave the device."""
    selects = cast(list[ops.Select], plan.ops[-counts.size :])
    return [_slots(backend, op, count) for op, count in zip(selects, counts.ravel().tolist(), strict=True)]


def _slots(backend: Backend, op: ops.Select, count: int) -> list[Slots]:
    (images, height, width, _), columns = op.x.shape, op.rows.shape.channels
    rows = backend.download(op.rows.buffer, op.rows.offset, count * columns).reshape(count, columns)
    places = rows[:, :PLACE].astype(int)
    starts = [0, *(places[:, 0].searchsorted(image) for image in range(1, images)), count]
    return [Slots((width, height), places[a:b, 1:], rows[a:b, PLACE:]) for a, b in pairwise(starts)]
