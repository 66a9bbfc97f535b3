"""Builds a project in a staging folder, and moves it into place only once it is whole.

The record says which files ``init`` wrote. No other file is ever deleted, or replaced without a copy.
"""

import filecmp
import logging
import os
import shutil
from collections.abc import Iterator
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


def move_in(project: Project, old: Record, new: Record) -> None:
    """The dataset goes in under names of its own, and then a few renames switch the project over to it."""
    stage, ours = project / STAGE, old.own_files()
    shutil.copy(stage / RECORD, stage / _NEW)
    old.write(stage / _REPLACED)
    (project / BACKUP).mkdir(exist_ok=True)
    dataset = [name for name in new.own_files() if name != DATA]
    dataset += [path.relative_to(stage).as_posix() for path in stage.glob(f"*/*/{LEDGER}")]
    for folder in {name.rpartition("/")[0] for name in dataset}:
        (project / folder).mkdir(parents=True, exist_ok=True)
    switches = [name for name in (CFG, NAMES, START, DATA) if (stage / name).exists()]
    for names, last in (dataset, []), (switches, [RECORD]):
        changed = [
            name
            for name in names
            if (project / name).is_file() and not _holds(project / name, ours.get(name))
        ]
        _keep_copies(
            [project / name for name in changed if not filecmp.cmp(project / name, stage / name, False)]
        )
        for name in *names, *last:
            (stage / name).replace(project / name)
    (project / OLD_RECORD).unlink(missing_ok=True)


def _keep_copies(paths: list[Path]) -> None:
    """Copy all of these files, or none of them."""
    with ExitStack() as undo:
        for path in paths:
            undo.callback((copy := keep_copy(path)).unlink)
            log.info("The earlier %s is kept as %s.", path, copy)
        undo.pop_all()


def _clear_stage(project: Project) -> None:
    """Remove the stage, with whichever dataset the project does not use: the old one, or a killed init's."""
    stage = project / STAGE
    if (stage / _REPLACED).is_file():
        old, new = Record.read(stage / _REPLACED), Record.read(stage / _NEW)
        unused, used = (new, old) if (stage / RECORD).exists() else (old, new)
        _remove_dataset(project, unused, used)
    for folder in stage, *project.folder.glob(f"{UNPACKED}*"):
        shutil.rmtree(folder, ignore_errors=True)


def _remove_dataset(project: Project, unused: Record, used: Record) -> None:
    """Mended labels stay with their images, and end up in a folder that no list names."""
    files, needed = unused.own_files(), used.own_files()
    carried = {image.digest for image in used.images}
    for image in unused.images:
        changed = (project / image.label_file).exists() and not _holds(
            project / image.label_file, image.labels
        )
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
