"""Mosaic: four full-size images, of which one corner each is cut out for the canvas."""

from dataclasses import dataclass

import numpy as np

from darknet_py.dataset.window import Boxes, Size, Windows

_CORNERS = np.array([[False, False], [True, False], [False, True], [True, True]])


@dataclass(frozen=True)
class Tiles:
    """Where each window goes on its canvas. One that is no part of a mosaic covers all of it."""

    tiled: np.ndarray
    after_cut: np.ndarray  # Whether it is on the right, and whether at the bottom.
    place: np.ndarray
    count: np.ndarray

    @classmethod
    def drawn(cls, uniforms: np.ndarray, tiled: np.ndarray, corner: np.ndarray, size: Size) -> "Tiles":
        """Draw the tiles.

        The four of one canvas share their two ``uniforms``, and have the corners 0 to 3.
        """
        least, most = (np.multiply(share, size).astype(int) for share in (0.2, 0.8))
        cut = np.where(tiled[:, None], least + (uniforms * (most - least + 1)).astype(int), size)
        after_cut = _CORNERS[corner] & tiled[:, None]
        return cls(tiled, after_cut, cut * after_cut, np.where(after_cut, size - cut, cut))

    def first(self, windows: Windows, size: Size) -> np.ndarray:
        """Return each tile's start in its resized window: the side facing the cut, less the padding there."""
        margin = np.where(self.after_cut != windows.flip, windows.near, windows.far)
        spare = size - self.count
        padding = (-margin * size // windows.source).clip(0, spare)
        return np.where(self.after_cut, padding, spare - padding)

    def moved(self, boxes: Boxes, first: np.ndarray, size: Size, bound: bool) -> Boxes:
        """The windows' boxes on their canvases. Unless ``bound``, they may spill over other tiles."""
        owner = boxes.owner
        place, count, shift = self.place[owner], self.count[owner], (self.place - first)[owner]
        low, high = boxes.low * size + shift, boxes.high * size + shift
        if bound:
            low, high = np.maximum(np.trunc(low), place), np.minimum(np.trunc(high), place + count)
        else:
            # Darknet takes off whole pixels only, so a box can stick out by less than one.
            low, high = low - np.minimum(np.trunc(low), 0), high - np.maximum(np.trunc(high) - size, 0)
        centre, side, tiled = (low + high) / 2, high - low, self.tiled[owner, None]
        shown = (count > 0) & (centre > 0) & (centre < size) & (side > 1) & (side < size)
        low, high = np.where(tiled, low / size, boxes.low), np.where(tiled, high / size, boxes.high)
        return Boxes(owner, boxes.kind, low, high)[(shown | ~tiled).all(1)]
