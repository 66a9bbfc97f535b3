"""Writes a model's boxes as labels, in the places and the ids of the dataset that they join."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from darknet_py.dataset.classes import ClassList, some_of
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.surroundings import dataset_around, has_other_labels
from darknet_py.errors import FileError, raise_all
from darknet_py.formats import unchecked
from darknet_py.formats.labels import read_labels
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.feeds import Input, is_video
from darknet_py.inference.records import label_rows
from darknet_py.inference.results import Result
from darknet_py.inference.sources import drawing_paths
from darknet_py.project.labelling.editing import TextFile
from darknet_py.project.labelling.folder import LabelFolder
from darknet_py.project.labelling.frames import FrameSaver
from darknet_py.system.atomic import keep_copy, make_folder, write_bytes

log = logging.getLogger(__name__)

_TAKEN_BY_ANY, _TAKEN_BY_OWN = 0.5, 0.3  # The IoU with a label, of any class and of the box's own.


class LabelWriter:
    """Writes the labels of one command.

    ``mode`` says what happens where an image has labels: keep, overwrite or append. ``classes`` are the only
    ones that are detected. With ``as_darknet``, rows are not clipped, and no class list is started.
    """

    def __init__(
        self, names: Sequence[str], classes: Sequence[int] | None, mode: str, as_darknet: bool = False
    ) -> None:
        self._model, self._mode, self._as_darknet = ClassList(list(names)), mode, as_darknet
        self._detected = names if classes is None else [names[each] for each in sorted(set(classes))]
        self._datasets: dict[tuple[Path, bool], Dataset] = {}
        self._folder, self._ledger = cache(self._open_folder), cache(unchecked.read_ledger)
        self._samples = cache(_by_folder)
        self._by_name: set[LabelFolder] = set()  # The others keep the model's ids.
        self._owners: dict[str, Path] = {}
        self._frames: dict[Input, Path] = {}
        self._left_out: Counter[str] = Counter()
        self._unlisted: list[Path] = []
        self._in_other_formats: list[Path] = []
        self.written: set[Path] = set()
        self.kept: list[Path] = []

    def prepare(self, inputs: Sequence[Input], out: Path | None) -> list[Path]:
        """Return each image's label file. What would stop the labelling is raised here, before it starts."""
        findings, paths = Findings(), []
        for source, own in zip(inputs, drawing_paths(inputs, Path()), strict=True):
            if is_video(source):
                self._frames[source] = (out or Path(str(source)).parent) / f"{own.stem}_frames"
                self._check_frames(self._folder(_absolute(self._frames[source])), source)
            else:
                self._folder(_absolute(image := Path(str(source))).parent)
                with findings.gathering():
                    paths.append(self._reserve(image))
        findings.report()
        return paths

    def frame_saver(self, video: Input) -> Callable[[int, Result], None]:
        return FrameSaver(self._frames[video], video.stem, self.write).add

    def write(self, image: Path, result: Result) -> None:
        if (path := self._reserve(image)) in self.written:
            return
        folder = self._folder(_absolute(image).parent)
        if other := folder.other_labels(_absolute(image)):
            self._in_other_formats.append(other)
            return
        if path.is_file() and self._mode == "keep":
            self.kept.append(path)
            return
        file = TextFile(path)
        rows, first_line = label_rows(result, clipped=not self._as_darknet), 1
        if append := path.is_file() and self._mode == "append":
            rows = self._unlabelled(rows, path, folder)
            earlier = unchecked.first_line_in(self._ledger(path.parent).get(path.name, {}), file.data)
            first_line = earlier or len(file.text.splitlines()) + 1
        lines = self._lines(rows, folder)
        if append and not lines:
            return
        make_folder(path.parent)
        if folder in self._by_name:
            folder.save_classes()
        content = file.with_lines(lines, keep=append)
        if not path.is_file() or content != file.data:  # A person may have checked these very rows.
            if path.is_file():
                keep_copy(path)
            unchecked.mark_unchecked(path, content, first_line)
            write_bytes(path, content)
        self.written.add(path)
        self._unlisted += [image] * folder.is_unlisted(_absolute(image))

    def close(self) -> None:
        if self._unlisted:
            message = "Images that are in none of the dataset's lists, and so are not trained on (%d): %s"
            log.warning(message, len(self._unlisted), self._unlisted[0])
        if self._left_out:
            message = "%d boxes were not saved, as a cfg counts on the dataset's class list, which lacks: %s."
            log.warning(message, self._left_out.total(), some_of(self._left_out))
        if count := len(self.written):
            log.info("Wrote %d label file%s, such as %s", count, "s" * (count != 1), min(self.written))
        elif not self.kept:
            log.info("No label file was written.")

    def kept_problems(self) -> Iterator[FileError]:
        flags = "Add --overwrite to replace them" + ", or --append" * (not self._as_darknet)
        convert = "They are not YOLO text: to add boxes, run init, and label the project's copies"
        for files, fix in (self.kept, flags), (self._in_other_formats, convert):
            if files:
                which = "these labels" + f", and {len(files) - 1} more," * (len(files) > 1)
                yield FileError(files[0], f"{which} already exist, and are kept. {fix}.")

    def _reserve(self, image: Path) -> Path:
        """Return the image's label file, which no other image may share."""
        path = self._folder(_absolute(image).parent).label_file(_absolute(image))
        owner = self._owners.setdefault(os.path.normcase(path.resolve()), image)
        if not owner.samefile(image):
            raise FileError(path, f"this would hold the labels of both {owner} and {image}. Rename one.")
        return path

    def _open_folder(self, path: Path) -> LabelFolder:
        try:
            dataset = dataset_around(path, self._datasets)
        except FileError:
            if not self._as_darknet:  # Darknet's own data/ folder has many lists that disagree.
                raise
            dataset = Dataset(path, "no labels")
        folder = LabelFolder(path, dataset, self._samples(dataset)[path])
        if self._samples(dataset)[path] or not self._as_darknet:
            folder.check_format()
        classes = dataset.classes
        if not self._model.named:
            if classes.named and self._mode == "append":
                raise FileError(
                    path, "the model has no class names to match with these labels'. Give --names."
                )
        elif classes.named or not (self._as_darknet or _uses_ids(folder)):
            if not classes.named:
                classes.names = list(self._detected)
            folder.choose_lists()
            self._by_name.add(folder)
        elif not self._as_darknet:
            problem = "no class list says what the ids of the labels here stand for."
            if self._mode == "append":
                raise FileError(path, f"{problem} Name them in a classes.txt in this folder, class 0 first.")
            log.warning("%s: %s The new labels have the model's ids.", path, problem)
        return folder

    def _check_frames(self, folder: LabelFolder, video: Input) -> None:
        labels = [path for path in folder.labels_folder.glob("*_*.txt") if path.stem.startswith(video.stem)]
        if self._mode == "keep" and len(unchecked.first_unchecked_lines(labels)) < len(labels):
            problem = f"this folder has corrected frames of {video}, which new ones would be mixed with."
            raise FileError(folder.path, f"{problem} Give --out another folder, or add --append.")

    def _unlabelled(self, rows: np.ndarray, path: Path, folder: LabelFolder) -> np.ndarray:
        """Return the rows that lie where the file has no label yet."""
        labels = read_labels(path, MOST_CHANNELS)
        raise_all(labels.problems)
        ids = self._model.ids_in(folder.classes if folder in self._by_name else self._model)
        same = np.array([ids.get(int(each), -1) for each in rows[:, 0]]).reshape(-1, 1) == labels.boxes[:, 0]
        iou = pairwise_iou(rows[:, 1:], labels.boxes[:, 1:])
        return rows[~(iou > np.where(same, _TAKEN_BY_OWN, _TAKEN_BY_ANY)).any(axis=1)]

    def _lines(self, rows: np.ndarray, folder: LabelFolder) -> list[str]:
        lines, digits = [], 4 if self._as_darknet else 6
        for model_id, *box in rows.tolist():
            name = self._model.names[int(model_id)]
            if (class_id := folder.class_id(name) if folder in self._by_name else int(model_id)) is None:
                self._left_out[name] += 1
            else:
                lines.append(" ".join([str(class_id), *(f"{value:.{digits}f}" for value in box)]))
        return lines


def _absolute(path: Path) -> Path:
    """Links are not followed, since a dataset's images/ is often one."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _by_folder(dataset: Dataset) -> dict[Path, list[Sample]]:
    folders = defaultdict(list)
    for sample in dataset.samples:
        folders[sample.image.parent].append(sample)
    return folders


def _uses_ids(folder: LabelFolder) -> bool:
    """Whether a dataset with no class names already gives its ids a meaning."""
    apart = folder.labels_folder != folder.path and any(folder.labels_folder.glob("*.txt"))
    samples = folder.dataset.samples
    return (
        len(folder.classes) > 1
        or any(len(each.boxes) for each in samples if len(folder.classes) or not has_other_labels(each))
        or (apart and not samples)
    )
