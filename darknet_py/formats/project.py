"""A project's folder, which stands for its cfg, its .data file and its weights."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from darknet_py.errors import FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.shipped import find_cfg
from darknet_py.formats.text import read_lines

# Detection finds a cfg's class names in the file of the same name.
CFG, NAMES, START, DATA, BACKUP = "model.cfg", "model.names", "start.weights", "dataset.data", "backup"

_PUBLISHED_START = re.compile(r"# Start: the COCO weights of (\S+), which train downloads\.")


def published_start(name: str) -> str:
    """The words at the top of the cfg that also tell ``train`` where to start."""
    return f"the COCO weights of {name}, which train downloads"


@dataclass(frozen=True)
class Project:
    """A folder that ``init`` wrote."""

    folder: Path

    @classmethod
    def at(cls, folder: Path) -> "Project":
        if not (folder / CFG).is_file():
            found = f"this folder has no {CFG}" if folder.is_dir() else "this is no folder"
            raise FileError(folder, f"{found}, so it is no project. Make one with darknet-py init.")
        return cls(folder)

    @classmethod
    def named_by(cls, path: Path) -> "Project | None":
        """For an argument that is otherwise a file, or the name of a shipped cfg."""
        if not os.path.isdir(path):  # noqa: PTH112  (pathlib's raises on a long name)
            return None
        return cls.at(path) if (path / CFG).is_file() or find_cfg(path) == path else None

    @property
    def cfg(self) -> Path:
        return self.folder / CFG

    @property
    def data(self) -> Path:
        return self.folder / DATA

    def run_file(self, ending: str) -> Path:
        """A file of the project's training run, such as that which ends in ``best.weights``."""
        moved = self.data.is_file() and read_data(self.data).folder_of("backup", BACKUP)
        return (moved or self.folder / BACKUP) / f"{self.cfg.stem}_{ending}"

    def starting_weights(self) -> Path:
        """A file, or a published model's name."""
        for _, text in read_lines(self.cfg):
            if found := _PUBLISHED_START.fullmatch(text):
                return Path(found[1])
        if not (self.folder / START).is_file():
            problem = f"this project has no {START}, and the comments in its {CFG} name no published model."
            raise FileError(self.folder, f"{problem} Give the weights to start from after the folder.")
        return self.folder / START

    def trained_weights(self) -> Path:
        for suffix in "best", "final", "last":
            if (path := self.run_file(f"{suffix}.weights")).is_file():
                return path
        problem = f"this project has no trained weights in {path.parent}."
        raise FileError(self.folder, f"{problem} Train it first, or give the weights too.")


def cfg_of(path: Path) -> Path:
    return project.cfg if (project := Project.named_by(path)) else path


def data_of(path: Path) -> Path:
    return path / DATA if os.path.isfile(path / DATA) else path  # noqa: PTH113


def weights_of(path: Path) -> Path:
    return Project(path).trained_weights() if os.path.isfile(path / CFG) else path  # noqa: PTH113
