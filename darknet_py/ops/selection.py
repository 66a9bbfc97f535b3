"""Thresholding a head's output where it lies, so that only the boxes that pass are read back."""

from dataclasses import dataclass

from darknet_py.ops.base import Op
from darknet_py.ops.tensor import Tensor

PLACE = 4  # A row starts with its slot's image, row, column and anchor.


@dataclass(frozen=True)
class Select(Op):
    """List the slots of ``x`` whose entry number ``objectness`` is above ``thresh``, in the order of ``x``.

    With ``by_class``, its float32 product with any later entry must be above instead. NaN is never above.
    ``rows`` is contiguous, (1, 1, slots, PLACE + entries), with room for every slot: the first ``count``
    rows get a place and its entries, and the rest are left as they were. ``count`` is one uint32.
    """

    outputs = ("rows", "count")
    x: Tensor
    thresh: Tensor
    rows: Tensor
    count: Tensor
    objectness: int
    by_class: bool = False

    @property
    def entries(self) -> int:
        return self.rows.shape.channels - PLACE

    @property
    def anchors(self) -> int:
        return self.x.shape.channels // self.entries
