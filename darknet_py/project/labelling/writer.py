"""Writes a model's boxes as labels, in the ids of the dataset that they join."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.surroundings import dataset_around
from darknet_py.errors import FileError, raise_all
from darknet_py.formats.labels import read_labels
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.text import read_text
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.feeds import Input, is_video
from darknet_py.inference.labelling import LabelTargets, write_labels
from darknet_py.inference.records import clipped_labels
from darknet_py.inference.results import Result
from darknet_py.inference.sources import drawing_paths
from darknet_py.project.labelling.class_list import GrowingList
from darknet_py.project.labelling.frames import FrameSaver
from darknet_py.system.atomic import write_text

log = logging.getLogger(__name__)

Mode = Literal["keep", "overwrite", "append"]  # What happens where an image has labels.

_TAKEN_BY_ANY, _TAKEN_BY_OWN = 0.5, 0.3  # The IoU with a label, of any class and of the box's own.


class LabelWriter:
    """The labels of one ``detect``."""

    def __init__(self, names: Sequence[str], classes: Sequence[int] | None, mode: str) -> None:
        self._names, self._mode, self._targets = names, mode, LabelTargets()
        self._lists: dict[Path, GrowingList | None] = {}
        self._shared: dict[tuple[Path, ...], GrowingList] = {}
        self.written: set[Path] = set()
        self.kept: list[Path] = []

    def prepare(self, inputs: Sequence[Input], out: Path | None) -> list[Path]:
        """Return the label file of each image, and raise if any cannot be written."""
        findings, paths = Findings(), []
        self._frames: dict[Input, Path] = {}
        for source, own in zip(inputs, drawing_paths(inputs, Path()), strict=True):
            if is_video(source):
                self._frames[source] = (out or Path(str(source)).parent) / f"{own.stem}_frames"
            else:
                with findings.gathering():
                    paths.append(self.reserve(Path(str(source))))
        findings.report()
        return paths

    def frame_saver(self, video: Input) -> Callable[[int, Result], None]:
        return FrameSaver(self._frames[video], video.stem, self.write).add

    def close(self) -> None:
        if count := len(self.written):
            log.info("Wrote %d label file%s, such as %s", count, "s" * (count != 1), min(self.written))
        elif not self.kept:
            log.info("No label file was written.")

    def kept_problems(self) -> list[FileError]:
        which = "these labels" + f", and {len(self.kept) - 1} more," * (len(self.kept) > 1)
        problem = f"{which} already exist, and are kept. Add --overwrite to replace them, or --append."
        return [FileError(first, problem) for first in self.kept[:1]]

    def reserve(self, image: Path) -> Path:
        """The image's label file. Raises, before anything is written, if the ids there are in doubt."""
        path = self._targets.reserve(image)
        if path.parent not in self._lists:
            self._lists[path.parent] = self._class_list(path.parent, image.parent)
        return path

    def write(self, image: Path, result: Result) -> None:
        if (path := self.reserve(image)) in self.written:
            return
        existing, rows = self._targets.existing(image), clipped_labels(result)
        if existing and self._mode == "keep":
            self.kept.append(existing)
        elif existing and self._mode == "append":
            self._append(existing, path, rows)
        else:
            write_labels(path, self._text(path, rows))
            self.written.add(path)

    def _append(self, existing: Path, path: Path, rows: np.ndarray) -> None:
        if not (path.is_file() and path.samefile(existing)):
            problem = "boxes can be added only to YOLO text labels that lie where training reads them."
            raise FileError(
                existing, f"{problem} Convert the dataset with darknet-py init, and add to its copy."
            )
        labels, _, problems, _ = read_labels(path, MOST_CHANNELS)
        raise_all(problems)
        listed = self._lists[path.parent]
        ids = (
            ClassList(list(self._names)).ids_in(listed.names)
            if listed
            else dict(enumerate(range(len(self._names))))
        )
        same = np.array([ids.get(int(each), -1) for each in rows[:, 0]]).reshape(-1, 1) == labels[:, 0]
        iou = pairwise_iou(rows[:, 1:], labels[:, 1:])
        if len(new := rows[~(iou > np.where(same, _TAKEN_BY_OWN, _TAKEN_BY_ANY)).any(axis=1)]):
            text = read_text(path)
            ending = "\r\n" if "\r\n" in text else "\n"
            start = text + ending * (text[-1:] not in ("", "\n"))
            write_text(path, start + self._text(path, new).replace("\n", ending))
            self.written.add(path)

    def _text(self, path: Path, rows: np.ndarray) -> str:
        listed = self._lists[path.parent]
        if listed:
            listed.ensure_saved()
        return "".join(
            "{} {:f} {:f} {:f} {:f}\n".format(
                listed.id_of(self._names[int(kind)]) if listed else int(kind), *box
            )
            for kind, *box in rows.tolist()
        )

    def _class_list(self, folder: Path, images: Path) -> GrowingList | None:
        """None keeps the model's ids."""
        unnamed = not ClassList(list(self._names)).named
        if (found := dataset_around(images, Findings()).classes).files:
            if unnamed and self._mode == "append" and found.named:
                raise FileError(
                    folder, "the model has no class names to match with these labels'. Give --names."
                )
            return (
                None
                if unnamed
                else self._shared.setdefault(tuple(found.files[-1:]), GrowingList(found.names, found.files))
            )
        if unnamed:
            return None
        if not any(map(_has_boxes, folder.glob("*.txt"))):
            return GrowingList(list(self._names), [folder / "classes.txt"])
        problem = "no class list says what the ids of the labels here stand for."
        if self._mode == "append":
            raise FileError(folder, f"{problem} Name them in a classes.txt in this folder, class 0 first.")
        log.warning("%s: %s The new labels have the model's ids.", folder, problem)
        return None


def _has_boxes(path: Path) -> bool:
    try:
        return bool(len(read_labels(path, MOST_CHANNELS).boxes))
    except FileError:
        return False
