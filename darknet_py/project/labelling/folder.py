"""Where the labels of one folder's images go, and which ids they have."""

import logging
from collections.abc import Sequence
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.readers.class_lists import is_published_list
from darknet_py.dataset.readers.named_rows import has_named_rows
from darknet_py.dataset.readers.recognise import describes_a_dataset
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.surroundings import has_other_labels
from darknet_py.errors import FileError
from darknet_py.formats.labels import label_paths
from darknet_py.formats.lists import existing_file
from darknet_py.formats.names import is_placeholder, read_names_file
from darknet_py.formats.project import CFG
from darknet_py.project.labelling.editing import with_new_classes
from darknet_py.system.atomic import keep_copy, make_folder, synced_writer, written_together

log = logging.getLogger(__name__)


class LabelFolder:
    """A folder of images, with the dataset around it and that dataset's samples in the folder."""

    def __init__(self, path: Path, dataset: Dataset, samples: Sequence[Sample]) -> None:
        self.path, self.dataset, self._listed = path, dataset, {sample.image for sample in samples}
        labels = {sample.image: sample.label_file for sample in samples if sample.label_file}
        self._labels = {
            each.image: labels[each.image]
            for each in samples
            if each.label_file and not has_other_labels(each)
        }
        self._other_labels = {image: path for image, path in labels.items() if image not in self._labels}
        self.labels_folder = self._usual_place(next(iter(self._labels), path / "image.jpg")).parent
        self.classes = dataset.classes  # All the dataset's folders share it, so that their ids agree.
        self.lists: list[Path] = []  # The files that a new class is added to.
        self._saved = 0  # How many names those have.
        self._copied: set[Path] = set()
        self._described = any(map(describes_a_dataset, self.classes.files))
        self._has_lists = self._described and any("train" in sample.splits for sample in dataset.samples)

    def label_file(self, image: Path) -> Path:
        """Return the image's label file, or the place for one, which is among the other images'."""
        known = self._labels.get(image) or next(filter(None, map(existing_file, label_paths(image))), None)
        return known or self.labels_folder / f"{image.stem}.txt"

    def _usual_place(self, image: Path) -> Path:
        places = label_paths(image)
        apart = (place for place in places if place.parent != self.path and place.parent.is_dir())
        return self._labels.get(image) or next(apart, places[0])

    def is_unlisted(self, image: Path) -> bool:
        """Whether the dataset lists its training images, and this image is in none of its lists."""
        return self._has_lists and image not in self._listed

    def other_labels(self, image: Path) -> Path | None:
        """Return the file that labels this image in another format, which a text file would compete with."""
        return self._other_labels.get(image) or (
            None if image in self._labels else existing_file(image.with_suffix(".xml"))
        )

    def check_format(self) -> None:
        """Refuse text labels in another form, such as KITTI's, since ``init`` reads only one form of them."""
        files = [each.label_file for each in self.dataset.samples if not has_other_labels(each)]
        if has_named_rows(texts := list(filter(None, files))):
            problem = "these labels are not YOLO text, so a model's cannot join them."
            fix = f"Move the new images out of {self.dataset.source}, and give both folders to init."
            raise FileError(texts[0], f"{problem} {fix}")

    def choose_lists(self) -> None:
        """Choose the files that new classes are added to. Where none is the folder's, it gets its own."""
        files, self._saved = self.classes.files, len(self.classes)
        if not self._described:
            self.lists = list(filter(self._is_own_list, files))
        elif self._listed or not self._has_lists:
            if not any(map(_is_fixed, files)):
                self.lists = [path for path in files if path.suffix.lower() != ".json"]
                for path in self.lists:  # A labelling program may have added to its own list.
                    if not describes_a_dataset(path):
                        known = sum(not is_placeholder(name) for name in self.classes)
                        self.classes.names += read_names_file(path).names[known:]
            return
        if not self.lists:
            self.lists = [self.labels_folder / "classes.txt"]
        self._saved = 0  # These may be shorter than the dataset's longest list.

    def _is_own_list(self, path: Path) -> bool:
        if path.suffix.lower() == ".json" or _is_fixed(path):
            return False
        if path.parent in (self.path, self.labels_folder):
            return True
        # Above the folder, a .names file may be any model's, and so may a list that no label uses.
        used = any(sample.label_file for sample in self.dataset.samples)
        return used and path.suffix.lower() != ".names" and self.path.is_relative_to(path.parent)

    def class_id(self, name: str) -> int | None:
        """Return a class's id, adding the class if need be. It is None if the list cannot grow."""
        known = ClassList([name]).ids_in(self.classes).get(0)
        if known is None and self.lists:
            log.info("%s is added to the classes in %s.", name, self.lists[0])
            self.classes.names.append(name)
            return len(self.classes) - 1
        return known if self.lists or known in range(self._saved) else None

    def save_classes(self) -> None:
        """Update the lists. This comes before a label, so that a kill leaves no id without a name."""
        if self._saved == len(self.classes) or not self.lists:
            return
        contents = {path: with_new_classes(path, self.classes.names) for path in self.lists}
        make_folder(self.labels_folder)
        changed = [path for path in contents if _differs(path, contents[path])]
        with written_together(changed) as partials:
            for path, partial in zip(changed, partials, strict=True):
                with synced_writer(partial) as file:
                    file.write(contents[path])
                if path.is_file() and path not in self._copied:
                    keep_copy(path)
                self._copied.add(path)
        self._saved = len(self.classes)


def _is_fixed(path: Path) -> bool:
    """Whether a list belongs to a model or a project, whose cfg counts on its length."""
    beside_cfg = path.with_suffix(".cfg").exists() or path.with_name(CFG).exists()
    return path.suffix.lower() == ".names" and (beside_cfg or is_published_list(path))


def _differs(path: Path, content: bytes) -> bool:
    return not path.is_file() or path.read_bytes() != content
