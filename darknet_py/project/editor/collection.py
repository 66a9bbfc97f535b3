"""The images that the page shows, with the places of their labels and their class list."""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.readers.lists import label_file_of
from darknet_py.dataset.readers.named_rows import has_named_rows
from darknet_py.dataset.readers.naming import SPLITS
from darknet_py.dataset.surroundings import has_other_labels
from darknet_py.errors import FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.lists import ImageList, Locator
from darknet_py.formats.names import read_names
from darknet_py.formats.project import DATA, NAMES, RECORD, Project
from darknet_py.formats.record import Record, digest_of
from darknet_py.formats.text import read_bytes
from darknet_py.inference.feeds import is_video
from darknet_py.project.editor.listing import images_under, layout_of, natural_order
from darknet_py.project.labelling.editing import with_new_classes
from darknet_py.project.labelling.folder import LabelFolder
from darknet_py.system.atomic import synced_writer, written_together
from darknet_py.system.commands import command_line


class Collection(ABC):
    """A folder or a project. Its images are known by their index in ``names``."""

    folder: Path  # The page's own state is kept here.
    root: Path  # The top of the dataset.
    names: list[str]
    classes: ClassList
    project: Project | None = None

    @staticmethod
    def open(path: Path) -> "Collection":
        if not os.path.isdir(path):  # noqa: PTH112  (pathlib's raises on a long name)
            raise _no_folder(path)
        folder = Path(os.path.abspath(path))  # noqa: PTH100  (images/ is often a link)
        if project := Project.owning(folder):
            return ProjectCopies(project)
        for above in folder.parents[:2]:
            if (project := Project.owning(above)) and project.made_by_init:
                inner = folder.relative_to(above).as_posix()
                if inner.startswith("dataset-"):
                    return ProjectCopies(project, f"{inner}/")
        return ImageFolder(folder, path)

    @abstractmethod
    def image(self, index: int) -> Path: ...

    @abstractmethod
    def label_file(self, index: int) -> Path:
        """Return the image's label file, or the place for one."""

    @abstractmethod
    def add_classes(self, names: Sequence[str]) -> None:
        """Put these at the end of the class list, and save it."""


class ImageFolder(Collection):
    """The images in a folder and its subfolders."""

    def __init__(self, folder: Path, typed: Path) -> None:
        self.folder, self.names = folder, images_under(folder)
        if not self.names:
            raise FileError(typed, "this folder has no images. Give a folder of images, or a project.")
        self._dataset = dataset = layout_of(folder)
        own = [sample for sample in dataset.samples if sample.image.is_relative_to(folder)]
        texts = [sample.label_file for sample in own if sample.label_file]
        if any(map(has_other_labels, own)) or has_named_rows(texts):
            source = typed if dataset.source == folder else dataset.source
            raise _other_format(source, f"its labels are {dataset.kind}")
        self.root, self.classes = dataset.source, dataset.classes
        if not self.classes.files:  # The ids that a sample of the labels uses may not be all.
            self.classes.names = []
        self._samples = defaultdict(list)
        for sample in own:
            self._samples[sample.image.parent].append(sample)
        self._folders: dict[Path, LabelFolder] = {}
        self._top = LabelFolder(folder, dataset, own)
        self._top.choose_lists()
        self._listed = self._list_contents()

    def image(self, index: int) -> Path:
        return self.folder / self.names[index]

    def label_file(self, index: int) -> Path:
        image = self.image(index)
        if (parent := image.parent) not in self._folders:
            self._folders[parent] = LabelFolder(parent, self._dataset, self._samples[parent])
        return self._folders[parent].label_file(image)

    def add_classes(self, names: Sequence[str]) -> None:
        if not self._top.lists:
            raise _fixed_list(self.classes.files[0])
        for path, content in self._list_contents().items():
            if content != self._listed[path]:
                raise _changed_list(path)
        count = len(self.classes)
        self.classes.names += names
        try:
            self._top.save_classes()
        except FileError:
            del self.classes.names[count:]
            raise
        self._listed = self._list_contents()

    def _list_contents(self) -> dict[Path, bytes]:
        return {path: read_bytes(path) if path.is_file() else b"" for path in self._top.lists}


class ProjectCopies(Collection):
    """The images in a project's lists, or those of them whose lines begin with ``start``."""

    project: Project

    def __init__(self, project: Project, start: str = "") -> None:
        self.project, self.folder, self.root = project, project.folder, project.folder
        data = read_data(project.data)
        self._names_file = data.path_of("names")
        self.classes = ClassList(read_names(self._names_file), [self._names_file])
        lists = [ImageList(data.path_of(split), [self.folder]) for split in SPLITS if data.has(split)]
        self._lines = {line.text: (each, line) for each in lists for line in each.lines}
        # By their own names, so that a video's frames are in order whatever their splits.
        self.names = [name for name in self._lines if name.startswith(start)]
        self.names.sort(key=lambda name: natural_order(name.rpartition("/")[2]))
        if not self.names:
            raise FileError(self.folder / start, "the project's lists have no image here. Give the project.")
        self._locator = Locator()

    def image(self, index: int) -> Path:
        # Another project in the current folder may have a copy of the same name.
        if (own := self.folder / self.names[index]).is_file():
            return own
        listed, line = self._lines[self.names[index]]
        return listed.find(line).path.absolute()

    def label_file(self, index: int) -> Path:
        image = self.image(index)
        return label_file_of(image, self._locator) or image.with_suffix(".txt")

    def add_classes(self, names: Sequence[str]) -> None:
        """Extend the dataset's list. The model's stays, since the network has no room for another class."""
        if not (self.project / RECORD).is_file() or self._names_file.name == NAMES:
            raise _fixed_list(self._names_file)
        if read_names(self._names_file) != self.classes.names:
            raise _changed_list(self._names_file)
        record, every = Record.read(self.project / RECORD), [*self.classes, *names]
        paths, digests = [self._names_file, self.project / DATA], dict(record.files)
        with written_together(paths) as partials:
            for path, partial in zip(paths, partials, strict=True):
                with synced_writer(partial) as file:
                    file.write(content := with_new_classes(path, every))
                if digests.get(path.name) == digest_of(
                    read_bytes(path)
                ):  # A later init may still replace it.
                    digests[path.name] = digest_of(content)
        self.classes.names = every
        replace(record, files=digests).write(self.project / RECORD)


def _no_folder(path: Path) -> FileError:
    if not os.path.lexists(path):
        return FileError(path, "no such folder. Give a folder of images, or a project.")
    if is_video(path):
        frames = command_line("detect", "yolox-nano", path, "--save-labels")
        return FileError(path, f"this is a video. Save its frames, and then label their folder:\n{frames}")
    return _other_format(path, "this is a file")


def _other_format(path: Path, found: str) -> FileError:
    problem = (
        f"{found}, but label edits a folder with YOLO text labels, or a project. Make one, and label it:"
    )
    out = Path(f"{path.absolute().stem or 'my'}-project")
    commands = command_line("init", path, "--out", out), command_line("label", out)
    return FileError(path, "\n".join([problem, *commands]))


def _fixed_list(path: Path) -> FileError:
    problem = "a cfg counts on the length of this class list, so it cannot grow."
    return FileError(path, f"{problem} Make a project of the dataset with init, and add the class there.")


def _changed_list(path: Path) -> FileError:
    return FileError(path, "another program has changed this class list. Start label again to read it.")
