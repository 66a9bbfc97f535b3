"""Builds a project in a staging folder, and moves it into place only once it is whole.

The record says which files ``init`` wrote. No other file is ever deleted, or replaced without a copy.
"""

import filecmp
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from darknet_py.dataset.opening import UNPACKED
from darknet_py.errors import FileError, raise_all
from darknet_py.formats.project import BACKUP, CFG, DATA, LOCK, NAMES, OLD_RECORD, RECORD, START, Project
from darknet_py.formats.record import Record, digest_of
from darknet_py.formats.text import read_bytes
from darknet_py.formats.unchecked import LEDGER
from darknet_py.system.atomic import keep_copy

log = logging.getLogger(__name__)

STAGE = ".being-made"
_NEW, _REPLACED = "new.json", "replaced.json"  # In the stage: the records of the files that may be left over.
_SWITCHING = "switching"  # Once the stage has this file, the next init finishes what a kill cut short.
_FIX = "Move or delete it, or give another folder with --out."


@contextmanager
def staging(project: Project) -> Iterator[Project]:
    """Lock the project, and give an empty one to write. If the block fails, the folder is as it was."""
    made = [
        path
        for path in (project / LOCK, project.folder, *project.folder.parents)
        if not os.path.lexists(path)
    ]
    try:
        project.folder.mkdir(parents=True, exist_ok=True)
        with project.locked(alone=True):
            _clear_stage(project)
            try:
                (project / STAGE).mkdir()
                yield Project(project / STAGE)
            except BaseException:
                _clear_stage(project)
                for path in made:
                    with suppress(OSError):
                        path.rmdir() if path.is_dir() else path.unlink()
                raise
            _clear_stage(project)
    except OSError as error:
        problem = f"cannot be written: {error.strerror}. Give another folder with --out."
        raise FileError(error.filename or project.folder, problem) from None


def check_way(project: Project, old: Record, new: Record) -> None:
    """Refuse if a file that ``init`` did not write is in the way, or if a link would be written through."""
    ours, problems = old.own_files(), []
    planned = new.own_files() | dict.fromkeys((CFG, NAMES, START, RECORD), "")
    for name in sorted({*planned, *(name.rpartition("/")[0] for name in planned)} - {""}):
        path = project / name
        if path.is_symlink() or ("/" in name and (project / name.partition("/")[0]).is_symlink()):
            problems.append(FileError(path, f"this is a link, which is not written through. {_FIX}"))
        elif path.exists() and (name in planned) == path.is_dir():
            problems.append(FileError(path, f"this is in the way of the project's own files. {_FIX}"))
        elif path.is_file() and planned[name] and name not in ours and not _holds(path, planned[name]):
            problems.append(FileError(path, f"init did not write this, and it would be lost. {_FIX}"))
    raise_all(problems[:20])


def move_in(
    project: Project, old: Record, new: Record, before_switch: Callable[[], None] = lambda: None
) -> None:
    """Move the dataset in under names of its own, and then switch the project over to it.

    ``before_switch`` is called once nothing more needs room on the disk.
    """
    stage, ours = project / STAGE, old.own_files()
    shutil.copy(stage / RECORD, stage / _NEW)
    old.write(stage / _REPLACED)
    (project / BACKUP).mkdir(exist_ok=True)
    dataset = [name for name in new.own_files() if name != DATA]
    dataset += [path.relative_to(stage).as_posix() for path in stage.glob(f"*/*/{LEDGER}")]
    for folder in {name.rpartition("/")[0] for name in dataset}:
        (project / folder).mkdir(parents=True, exist_ok=True)
    _keep_copies(project, dataset, ours)
    for name in dataset:
        (stage / name).replace(project / name)
    _keep_copies(project, [name for name in (CFG, NAMES, START, DATA) if (stage / name).exists()], ours)
    before_switch()
    (stage / _SWITCHING).touch()
    _switch_over(project)


def _switch_over(project: Project) -> None:
    """Put the model's files, the .data file and the record in place."""
    for name in CFG, NAMES, START, DATA, RECORD:
        if (project / STAGE / name).exists():
            (project / STAGE / name).replace(project / name)
    (project / OLD_RECORD).unlink(missing_ok=True)


def _keep_copies(project: Project, names: list[str], ours: dict[str, str]) -> None:
    """Copy those of these files whose contents the stage's would destroy: all of them, or none."""
    with ExitStack() as undo:
        for name in names:
            if not (path := project / name).is_file() or _holds(path, ours.get(name)):
                continue
            if filecmp.cmp(path, project / STAGE / name, shallow=False):
                continue
            undo.callback((copy := keep_copy(path)).unlink)
            log.info("The earlier %s is kept as %s.", path, copy)
        undo.pop_all()


def _clear_stage(project: Project) -> None:
    """Remove the stage, with whichever dataset the project does not use: the old one, or a killed init's."""
    stage = project / STAGE
    if (stage / _REPLACED).is_file():
        if (stage / _SWITCHING).exists():
            _switch_over(project)
        old, new = Record.read(stage / _REPLACED), Record.read(stage / _NEW)
        unused, used = (new, old) if (stage / RECORD).exists() else (old, new)
        _remove_dataset(project, unused, used)
    for folder in stage, *project.folder.glob(f"{UNPACKED}*"):
        shutil.rmtree(folder, ignore_errors=True)


def _remove_dataset(project: Project, unused: Record, used: Record) -> None:
    """Remove a dataset's files. Mended labels and their images are kept in a folder that no list names."""
    files, needed = unused.own_files(), used.own_files()
    carried = {image.digest for image in used.images}
    for image in unused.images:
        labels = project / image.label_file
        changed = labels.exists() and not _holds(labels, image.labels)
        if changed or (image.mended and image.digest not in carried):
            del files[image.file], files[image.label_file]
    for name, digest in files.items():
        if name not in needed and not (project / name).parent.is_symlink() and _holds(project / name, digest):
            (project / name).unlink()
    folders = [
        {name.partition("/")[0] for name in each.own_files() if "/" in name} for each in (unused, used)
    ]
    for folder in (project / name for name in folders[0] - folders[1]):
        for path in *folder.glob("*"), folder:
            with suppress(OSError):
                if [each.name for each in path.iterdir()] == [LEDGER]:
                    (path / LEDGER).unlink()
                path.rmdir()
        if folder.is_dir():
            kept = next(
                path for n in count(1) if not os.path.lexists(path := project / f"earlier-labels-{n}")
            )
            log.info("The files that were changed in %s are kept in %s.", folder, folder.rename(kept))


def _holds(path: Path, digest: str | None) -> bool:
    return digest is not None and path.is_file() and digest_of(read_bytes(path)) == digest
