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
    nms_inside: float | None = None  # The IoU threshold of the NMS that an exported file applies itself.
    thresh_inside: float = 0.0  # Such a file also drops the boxes up to this confidence.
    max_objects_inside: int | None = None  # It may also keep only this many in an image.

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height
