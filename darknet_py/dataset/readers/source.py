"""From what the user typed to a dataset's files."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.archive import is_zip, unpack
from darknet_py.dataset.readers.catalogue import format_of, holds_its_image
from darknet_py.dataset.readers.recognise import DESCRIBING_SUFFIXES, POINTERS, readers_of
from darknet_py.dataset.readers.refusals import of_an_unread_kind
from darknet_py.dataset.readers.tree import Tree, is_project
from darknet_py.errors import FileError
from darknet_py.formats.project import data_of
from darknet_py.formats.text import unreadable

_LABEL_FOLDER = re.compile("ann|label|json|^gt$", re.IGNORECASE)
_KINDS = "Give a folder, a zip, or a dataset's .data, .yaml, .json, .xml or .csv file."


class Source(NamedTuple):
    """One argument of a command, and the files that it stands for."""

    typed: Path
    tree: Tree
    given: Path | None = None  # The one file that was named, if it was not a folder or a zip.

    @property
    def is_a_label_file(self) -> bool:
        return bool(self.given and self.given.suffix.lower() not in POINTERS)

    @property
    def may_hold_images(self) -> bool:
        """Whether it may find its images by itself, though it has no image file."""
        return bool(self.tree.ending(*POINTERS)) or any(map(holds_its_image, self.tree.ending(".json")))


def find_source(typed: Path, out: Path | None, findings: Findings, new_folder: Callable[[], Path]) -> Source:
    """List a source's files. ``new_folder`` makes a temporary folder to unpack a zip in."""
    path = data_of(typed)
    try:
        path.stat()
    except OSError as error:
        raise unreadable(path, error) from None
    if path.is_dir():
        return Source(typed, _tree(path, out, findings))
    if path.suffix.lower() in DESCRIBING_SUFFIXES or format_of(path):
        folder = path.parent
        given = folder.resolve() / path.name
        # COCO keeps its JSON in annotations/, beside the images' folders.
        apart = path.suffix.lower() not in POINTERS and _LABEL_FOLDER.search(given.parent.name)
        if apart and not Tree(given.parent, False, Findings()).images:
            folder = Path(os.path.normpath(folder / ".."))
        return Source(typed, _tree(folder, out, findings), given)
    if path.suffix.lower() != ".zip" and (refusal := of_an_unread_kind(path)):
        raise refusal
    if not is_zip(path):
        raise FileError(path, f"this is no kind of dataset that is read. {_KINDS}")
    unpack(path, folder := new_folder())
    root = _only_folder(folder)
    return Source(typed, Tree(root, True, findings, path / root.relative_to(folder)))


def lend_images(sources: list[Source]) -> list[Source]:
    """Give the sources that are only labels the images of the others. Return those that are only images."""
    borrowers = [each for each in sources if not each.tree.images or each.is_a_label_file]
    others = [each for each in sources if each not in borrowers]
    photos = [
        each for each in others if borrowers and not each.given and not readers_of(each.tree.on_trial())
    ]
    for source in borrowers:
        if photos:
            source.tree.borrow([each.tree for each in photos], everything=True)
        elif others and not (source.tree.images or source.may_hold_images):
            source.tree.borrow([each.tree for each in others], everything=False)
    return photos


def _tree(folder: Path, out: Path | None, findings: Findings) -> Tree:
    """List a folder. A project may lie inside it and is skipped, so it must hold none of the dataset."""
    root = folder.resolve()
    if out and out.resolve().is_relative_to(root):
        names = [path.name for path in out.iterdir()]
        visible = any(not name.startswith(".") for name in names)
        if out.resolve() == root or (visible and not is_project(names)):
            problem = "this folder holds files of the dataset, which is never changed."
            raise FileError(out, f"{problem} Give a new folder with --out, such as {out / 'project'}.")
    return Tree(root, False, findings, folder)


def _only_folder(folder: Path) -> Path:
    """Return a zip's top folder, if it has one."""
    inside = [path for path in folder.iterdir() if path.name != ".DS_Store"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder
