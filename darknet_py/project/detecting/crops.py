"""Saves each object that ``detect`` finds as a picture of its own."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2

from darknet_py.dataset.images import write_image
from darknet_py.errors import FileError
from darknet_py.inference.feeds import Input
from darknet_py.inference.results import Detection, FrameResult, Track
from darknet_py.inference.sources import drawing_paths
from darknet_py.system.atomic import make_folder

_LONGEST_NAME = 50  # Characters, of up to four bytes.
_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # Windows has no folders of these names.


class CropWriter:
    """Writes crops into a folder for each class. ``protected`` are the files that the search reads."""

    def __init__(self, folder: Path, inputs: Sequence[Input], protected: Sequence[Path]) -> None:
        self.folder, self.count = folder, 0
        unique = drawing_paths([Path(f"{each.stem[:_LONGEST_NAME]}.jpg") for each in inputs], Path())
        self._stems = {source: path.stem for source, path in zip(inputs, unique, strict=True)}
        self._protected = {path.resolve() for path in protected}
        make_folder(folder)

    def write(self, found: FrameResult) -> None:
        if not found.detections:
            return
        result, stem = found.result.in_true_shape(), self._stems[found.source]  # type: ignore[index]
        stem += f"_frame{found.frame_id:06}" * (found.seconds is not None)
        assert result.pixels is not None
        objects: Sequence[Track | Detection] = (
            result.tracks(found.names) if found.tracks else result.detections(found.names)
        )
        for number, each in enumerate(objects, 1):
            if not (pixels := each.box.crop(result.pixels[..., :3])).size:  # The box lies outside the image.
                continue
            mark = f"track{each.track_id}" if isinstance(each, Track) else number
            path = self.folder / _folder_name(each.name) / f"{stem}_{mark}.jpg"
            if path.resolve() in self._protected:
                raise FileError(
                    path, "this input would be overwritten by a crop. Give --crops another folder."
                )
            make_folder(path.parent)
            write_image(path, cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.shape[2] == 1 else pixels)
            self.count += 1


def _folder_name(name: str) -> str:
    safe = re.sub(r'[\x00-\x1f<>:"/\\|?*.]', "_", name)[:_LONGEST_NAME].strip()
    return f"_{safe}" if not safe or _DEVICES.fullmatch(safe) else safe
