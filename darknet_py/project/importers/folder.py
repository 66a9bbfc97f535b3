"""The project's folder. Its record says which files were written here, and no other is ever touched."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.opening import UNPACKED
from darknet_py.dataset.readers.tree import RECORD
from darknet_py.dataset.samples import digest_of
from darknet_py.errors import FileError
from darknet_py.formats.project import BACKUP, DATA
from darknet_py.formats.text import read_bytes
from darknet_py.project.importers.copies import content_of
from darknet_py.system.atomic import remove_partials, write_text, written_together
from darknet_py.system.progress import report

_HEADING = "darknet-py init wrote these files, and may replace them.\n"
# A record may have come from anywhere, so it is believed only about names that init gives.
_ROW = re.compile(r"([0-9a-f]{32}) ([\w.-]+\.(?:data|names|txt)|dataset-\w+/(?:train|valid|test)/[^/\\:\0]+)")
_FIX = "Move or delete it, or give another folder with --out."


class Planned(NamedTuple):
    """A file that the project is to have."""

    content: bytes | Path  # Or the image to copy.
    digest: str
    length: int

    @classmethod
    def text(cls, text: str) -> "Planned":
        content = text.encode()
        return cls(content, digest_of(content), len(content))


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Make the folder, and take it away again if the block fails."""
    new = [folder for folder in (out, *out.parents) if not os.path.lexists(folder)]
    try:
        try:
            out.mkdir(parents=True, exist_ok=True)
            for left_by_a_kill in out.glob(f"{UNPACKED}*"):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
            yield
        except OSError as error:
            problem = f"cannot be written: {error.strerror}. Give another folder with --out."
            raise FileError(error.filename or out, problem) from None
    except BaseException:
        for folder in new:
            with suppress(OSError):
                folder.rmdir()
        raise


@contextmanager
def written(out: Path, files: dict[str, Planned]) -> Iterator[None]:
    """Write all but the .data file before the block, and that after it. Then remove those of an earlier run.

    No other file changes under its old name, so the project is whole at every moment, and as it was if the
    block fails.
    """
    record = out / RECORD
    before = read_bytes(record).decode(errors="replace") if record.is_file() else None
    recorded = {(row[2], row[1]) for row in map(_ROW.fullmatch, (before or "").splitlines()) if row}
    planned = {(name, each.digest) for name, each in files.items()}
    present = _present(out, recorded, planned)
    stale = [name for name in present if name not in files]
    sources = {each.content.resolve() for each in files.values() if isinstance(each.content, Path)}
    if sources & set(map(out.resolve().joinpath, stale)):
        raise FileError(out, "the dataset is this project's own copy. Give another folder with --out.")
    wanted = {name: each for name, each in files.items() if present.get(name) != each.digest}
    needed, free = sum(each.length for each in wanted.values()), shutil.disk_usage(out).free
    if needed > free:
        sizes = f"the images' copies need {needed / 2**20:,.0f} MiB, and {free / 2**20:,.0f} MiB is free."
        raise FileError(out, f"{sizes} Make room, or give another folder with --out.")
    new_backup = not (out / BACKUP).exists()
    try:
        _write_record(record, recorded | planned)  # First, so that what a kill leaves is known to be ours.
        (out / BACKUP).mkdir(exist_ok=True)
        for done, (name, each) in enumerate(wanted.items(), 1):
            report("Writing", done, len(wanted))
            if name != DATA:
                _write(out / name, each)
        yield
        if DATA in wanted:
            _write(out / DATA, wanted[DATA])
    except BaseException:
        _remove(out, [name for name in wanted if name not in present])
        with suppress(OSError, FileError):
            record.unlink() if before is None else write_text(record, before)
        if new_backup:
            with suppress(OSError):
                (out / BACKUP).rmdir()
        raise
    _remove(out, stale)
    _write_record(record, planned)


def recorded_splits(project: Path) -> dict[str, str]:
    """The split of each of a project's images, by its digest."""
    text = read_bytes(project / RECORD).decode(errors="replace") if (project / RECORD).is_file() else ""
    rows = (row for row in map(_ROW.fullmatch, text.splitlines()) if row and not row[2].endswith(".txt"))
    return {row[1]: row[2].split("/")[1] for row in rows if "/" in row[2]}


def _present(out: Path, recorded: set[tuple[str, str]], planned: set[tuple[str, str]]) -> dict[str, str]:
    """The digests of our files that are there. Raises if any of their names is now somebody else's."""
    findings, present, ours = Findings(), {}, {name for name, _ in recorded}
    real = out.resolve()
    if (out / RECORD).is_symlink():
        raise FileError(out / RECORD, f"this is a link, which is not written through. {_FIX}")
    for name in sorted({name for name, _ in recorded | planned}):
        path = out / name
        if Path(os.path.realpath(path)) != real / name:
            findings.problems.append(
                FileError(path, f"this lies behind a link, which is not written through. {_FIX}")
            )
        elif path.exists():
            found = name, digest_of(read_bytes(path))
            if found in recorded or found in planned:
                present[name] = found[1]
            else:
                cause = "this was changed after init wrote it" if name in ours else "init did not write this"
                findings.problems.append(FileError(path, f"{cause}, and it would be lost. {_FIX}"))
    findings.report()
    return present


def _write_record(path: Path, rows: set[tuple[str, str]]) -> None:
    write_text(path, _HEADING + "".join(f"{digest} {name}\n" for name, digest in sorted(rows)))


def _write(path: Path, planned: Planned) -> None:
    """Without waiting for the disk, which for each of many thousand files would take minutes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = planned.content
    with written_together([path]) as (partial,):
        partial.write_bytes(content_of(content) if isinstance(content, Path) else content)


def _remove(out: Path, names: list[str]) -> None:
    for name in names:
        with suppress(OSError):
            (out / name).unlink()
    for folder in sorted({above for name in names for above in Path(name).parents[:-1]}, reverse=True):
        remove_partials(out / folder, "")
        with suppress(OSError):
            (out / folder).rmdir()
