"""Thresholding a head's output."""

import numpy as np

from darknet_py import ops
from darknet_py.reference.memory import Memory, kernel


@kernel
def select(op: ops.Select, memory: Memory) -> None:
    slots = memory[op.x].reshape(*op.x.shape[:3], op.anchors, op.entries)
    rounded = slots[..., op.objectness :].astype(np.float32)
    scores = rounded[..., :1] * rounded[..., 1:] if op.by_class else rounded[..., :1]
    above = (scores > np.float32(memory.vector(op.thresh)[0])).any(-1)
    memory.vector(op.count)[0] = count = above.sum()
    memory[op.rows][0, 0, :count] = np.hstack([np.argwhere(above), slots[above]])
