"""From what the user typed to the dataset's files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from darknet_py.dataset.findings import Findings
from darknet_py.errors import FileError
from darknet_py.formats.text import unreadable
from darknet_py.project.importers.archive import unpack
from darknet_py.project.importers.folder import scratch
from darknet_py.project.importers.recognise import DESCRIBING_SUFFIXES
from darknet_py.project.importers.tree import RECORD, Tree

_LABEL_FOLDER = re.compile("ann|label|json", re.IGNORECASE)
_KINDS = "Give a folder, a zip, or a dataset's .data, .yaml or COCO .json file."


@dataclass(frozen=True)
class Source:
    """A dataset's files, and the one that the user named."""

    tree: Tree
    typed: Path  # The tree's root, as the user knows it.
    given: Path | None = None  # The one file that was named.

    def as_typed(self, message: str) -> str:
        return re.sub(rf"{re.escape(str(self.tree.root))}(?![\w-])", lambda _: str(self.typed), message)


@contextmanager
def opened(source: Path, out: Path, findings: Findings) -> Iterator[Source]:
    try:
        source.stat()
    except OSError as error:
        raise unreadable(source, error) from None
    if source.is_dir():
        yield Source(_tree(source, out, findings), source)
    elif source.suffix.lower() in DESCRIBING_SUFFIXES:
        folder = source.parent
        given = folder.resolve() / source.name
        # COCO keeps its JSON in annotations/, beside the images' folders.
        apart = source.suffix.lower() == ".json" and _LABEL_FOLDER.search(given.parent.name)
        if apart and not Tree(given.parent, False, Findings()).images:
            folder = Path(os.path.normpath(folder / ".."))
        yield Source(_tree(folder, out, findings), folder, given)
    elif source.is_file() and (source.suffix.lower() == ".zip" or _starts_as_a_zip(source)):
        with scratch(out) as folder:
            unpack(source, folder)
            root = _only_folder(folder)
            yield Source(Tree(root, True, findings), source / root.relative_to(folder))
    else:
        raise FileError(source, f"this is no kind of dataset that is read. {_KINDS}")


def _tree(folder: Path, out: Path, findings: Findings) -> Tree:
    """A project may lie inside its dataset, which is then read without it. So it must hold none of that."""
    root, real = folder.resolve(), out.resolve()
    if real == root or (real.is_relative_to(root) and not (out / RECORD).exists() and any(out.iterdir())):
        problem = "this folder holds files of the dataset, which is never changed."
        raise FileError(out, f"{problem} Give a new folder with --out, such as {out / 'project'}.")
    return Tree(root, False, findings)


def _starts_as_a_zip(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PK\3\4"
    except OSError as error:
        raise unreadable(path, error) from None


def _only_folder(folder: Path) -> Path:
    """A zip's top folder, if it has one."""
    inside = [path for path in folder.iterdir() if path.name != ".DS_Store"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder
