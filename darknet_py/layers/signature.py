"""What a detector takes and gives, whether it runs from a cfg or from an exported file."""

from typing import NamedTuple


class Signature(NamedTuple):
    """All that the work before and after a network needs to know of it."""

    width: int
    height: int
    channels: int
    classes: int
    letterbox: bool
    nms_kind: str
    beta_nms: float
    tile: bool
    largest_object: int
    suppressed: bool = False  # Its boxes have been through NMS already.

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height
