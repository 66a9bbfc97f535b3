"""Saves the frames of a video that show something new, each with its labels."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.likeness import are_alike, thumbnail
from darknet_py.errors import FileError
from darknet_py.formats.text import read_bytes
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.results import Result
from darknet_py.system.atomic import make_folder, write_bytes

_REMEMBERED = 8  # Saved frames.
# A box this confident has moved if it overlaps none of a saved frame's by this much.
_SURE, _MOVED = 0.5, 0.3


class FrameSaver:
    """Saves a frame if it looks new, or if an object has moved, since a fixed camera's all look alike."""

    def __init__(self, folder: Path, stem: str, write_labels: Callable[[Path, Result], None]) -> None:
        self.folder, self._stem, self._write_labels = folder, stem, write_labels
        self._recent: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, number: int, result: Result) -> None:
        assert result.pixels is not None
        small, confidence = thumbnail(result.pixels), result.scores.max(axis=1)
        for earlier, boxes in reversed(self._recent):
            known = (pairwise_iou(result.boxes[confidence > _SURE], boxes) > _MOVED).any(axis=1).all()
            if known and are_alike(small, earlier):
                return
        self._recent = [*self._recent[1 - _REMEMBERED :], (small, result.boxes[confidence > 0])]
        path = self.folder / f"{self._stem}_{number:06}.jpg"
        data = cv2.imencode(".jpg", result.pixels[..., 2::-1])[1].tobytes()
        if not path.exists():
            make_folder(self.folder)
            write_bytes(path, data)
        elif read_bytes(path) != data:
            raise FileError(
                path, "this is not that frame of the video, so it is kept. Give --out another folder."
            )
        self._write_labels(path, result)
