"""A project's folder, which stands for its cfg, its .data file and its weights."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from darknet_py.errors import FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.formats.shipped import find_cfg
from darknet_py.system.commands import quoted
from darknet_py.system.display import Block, Displayed, Table

log = logging.getLogger(__name__)

# Detection finds a cfg's class names in the file of the same name.
CFG, NAMES, START, DATA, BACKUP = "model.cfg", "model.names", "start.weights", "dataset.data", "backup"
RECORD, LOCK = "project.json", ".project.lock"
LABEL_STATE = ".darknet-py-label"  # The folder in which label keeps its place, its copies and dismissals.
OLD_RECORD = ".made-by-init"  # The list of its own files that a project of an earlier release has.


@dataclass(frozen=True, repr=False)
class Project(Displayed):
    """A folder that ``init`` wrote. It is a path, and stands for its files wherever they are asked for."""

    folder: Path
    choices: dict[str, str] = field(default_factory=dict, compare=False)  # What init chose, and why.
    command: list[str] = field(default_factory=list, compare=False)  # The words that train it.

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", as_path("folder", self.folder))

    def __fspath__(self) -> str:
        return str(self.folder)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    def __truediv__(self, name: PathLike) -> Path:
        return self.folder / name

    def _blocks(self) -> Iterator[Block]:
        yield Table(list((self.choices or {"Project": str(self)}).items()), "<<", heading=False)
        if self.command:
            yield from ("", "To train:", f"  {quoted(self.command)}")

    def as_dict(self) -> dict[str, Any]:
        return {"cfg": str(self.cfg), "data": str(self.data), "command": self.command}

    @classmethod
    def at(cls, folder: Path) -> "Project":
        if not (folder / CFG).is_file():
            found = f"this folder has no {CFG}" if folder.is_dir() else "this is no folder"
            raise FileError(folder, f"{found}, so it is no project. Make one with darknet-py init.")
        return cls(folder)

    @classmethod
    def named_by(cls, path: Path) -> "Project | None":
        """The project that an argument names, or None if it names a file or a shipped cfg."""
        if not os.path.isdir(path):  # noqa: PTH112  (pathlib's raises on a long name)
            return None
        return cls.at(path) if (path / CFG).is_file() or find_cfg(path) == path else None

    @classmethod
    def owning(cls, path: Path) -> "Project | None":
        """The project that ``path`` is, or whose cfg, .data file or starting weights it is."""
        folder = path.parent if path.name in (CFG, DATA, START) else path
        return cls(folder) if all(map(os.path.isfile, (folder / CFG, folder / DATA))) else None

    @property
    def made_by_init(self) -> bool:
        return (self / RECORD).is_file() or (self / OLD_RECORD).is_file()

    @property
    def cfg(self) -> Path:
        return self / CFG

    @property
    def data(self) -> Path:
        return self / DATA

    def run_file(self, ending: str) -> Path:
        """A file of the project's training run, such as the one that ends in ``best.weights``."""
        moved = self.data.is_file() and read_data(self.data).folder_of("backup", BACKUP)
        return (moved or self / BACKUP) / f"{self.cfg.stem}_{ending}"

    def trained_weights(self) -> Path:
        for suffix in "best", "final", "last":
            if (path := self.run_file(f"{suffix}.weights")).is_file():
                return path
        problem = f"this project has no trained weights in {path.parent}."
        raise FileError(self.folder, f"{problem} Train it first, or give the weights too.")

    @contextmanager
    def locked(self, alone: bool) -> Iterator[None]:
        """Hold the project's lock, which runs share and ``init`` takes alone. A kill frees it."""
        import sqlite3

        from filelock import ReadWriteLock, Timeout  # Late, because it is slow to import.

        with ExitStack() as held:
            try:
                lock = ReadWriteLock(self / LOCK, blocking=False, is_singleton=False)
                held.callback(lock.close)
                held.enter_context(lock.write_lock() if alone else lock.read_lock())
            except Timeout:
                other = "another init, a train or a label is using" if alone else "init is writing"
                raise FileError(self.folder, f"{other} this project. Wait for it, or stop it.") from None
            except (OSError, ValueError, sqlite3.Error) as error:
                if os.access(self, os.W_OK):  # Otherwise no init can change it.
                    log.warning("%s cannot be locked (%s). Run one command on it at a time.", self, error)
            yield


def cfg_of(path: Path) -> Path:
    return project.cfg if (project := Project.named_by(path)) else path


def data_of(path: Path) -> Path:
    return path / DATA if os.path.isfile(path / DATA) else path  # noqa: PTH113


def weights_of(path: Path) -> Path:
    return Project(path).trained_weights() if os.path.isfile(path / CFG) else path  # noqa: PTH113
