"""Opens a dataset of any kind, from what the user typed."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.archive import is_zip, unpack
from darknet_py.dataset.readers.layout import without_unlabelled_splits
from darknet_py.dataset.readers.lists import read_data_file
from darknet_py.dataset.readers.naming import SPLITS
from darknet_py.dataset.readers.recognise import DESCRIBING_SUFFIXES, read_dataset
from darknet_py.dataset.readers.tree import Tree, is_project
from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.project import data_of
from darknet_py.formats.text import unreadable
from darknet_py.formats.unchecked import first_unchecked_lines

UNPACKED = ".unpacked-by-init-"  # The start of the name of the folder that a zip is unpacked in.
_LABEL_FOLDER = re.compile("ann|label|json", re.IGNORECASE)
_KINDS = "Give a folder, a zip, or a dataset's .data, .yaml or COCO .json file."


@contextmanager
def open_dataset(
    source: Path,
    *,
    findings: Findings | None = None,
    skip_bad: bool | None = None,
    scratch: Path | None = None,
    search: bool = False,
    model: ClassList | None = None,
    splits: Sequence[str] = SPLITS,
    list_file: Path | None = None,
    as_darknet: bool = False,
) -> Iterator[Dataset]:
    """Read and check a folder, a zip, a project, or a .data, YAML or JSON file.

    The images can be read until the block ends. All problems are raised together, with any that ``findings``
    holds already. Warnings are logged, or left in ``findings`` if that is given.

    ``skip_bad`` is None for a command that has no such flag. Zips are unpacked in ``scratch``, or else in the
    system's temporary folder. With ``model``, the result is that of ``Dataset.for_model``.

    A .data file is read as training reads it: those lists of ``splits`` that it has, or ``list_file`` as the
    valid list. With ``search`` it is read like the other formats, whose paths may be another machine's.
    """
    found, path = Findings() if findings is None else findings, data_of(source)
    with ExitStack() as stack:
        if search or not is_data_file(path):
            if list_file:
                raise DarknetError(
                    "--list goes with a .data file or a project, whose classes its labels have."
                )
            tree, given = stack.enter_context(_files_of(path, scratch, found))
            dataset = _read(source, tree, given, skip_bad, model)
        else:
            with found.gathering():
                data = read_data(path, as_darknet)
                wanted = [*filter(data.has, splits)] or splits[:1]
                dataset = read_data_file(data, wanted, found, model, skip_bad, list_file)
            if found.problems:
                found.report()
        if findings is None:
            found.log_warnings()
        unchecked = first_unchecked_lines(filter(None, (sample.label_file for sample in dataset.samples)))
        for sample in dataset.samples:
            sample.checked = sample.label_file not in unchecked
        yield dataset


def is_data_file(path: Path) -> bool:
    """Whether a path is taken for a .data file, which may have any name that no other kind has."""
    others = {*DESCRIBING_SUFFIXES, ".zip"} - {".data"}
    return not (os.path.isdir(path) or path.suffix.lower() in others or is_zip(path))  # noqa: PTH112


def _read(
    source: Path, tree: Tree, given: Path | None, skip_bad: bool | None, model: ClassList | None
) -> Dataset:
    findings, dataset = tree.findings, Dataset(source, "", roots={tree.root: tree.typed})
    with findings.gathering():
        dataset = replace(read_dataset(tree, given), source=source, roots=dataset.roots)
        for error in tree.bad_images:
            findings.bad_image(error, skip_bad)
        if not findings.problems:
            if not any(len(sample.boxes) for sample in dataset.samples):
                raise FileError(source, f"no image has a box. It was read as {dataset.kind}.")
            tests = dataset.split("test")
            dataset.samples = without_unlabelled_splits(dataset.samples, findings)
            dataset.unlabelled_tests = [] if dataset.split("test") else tests
            dataset = dataset.for_model(model) if model else dataset
    if findings.problems:
        raise DarknetError(dataset.as_typed(str(findings.error())))
    dataset.kind, dataset.notes = dataset.as_typed(dataset.kind), [*map(dataset.as_typed, dataset.notes)]
    for kind, places in findings.warnings.items():
        findings.warnings[kind] = dict.fromkeys(map(dataset.as_typed, places))
    return dataset


@contextmanager
def _files_of(source: Path, scratch: Path | None, findings: Findings) -> Iterator[tuple[Tree, Path | None]]:
    """Give the dataset's files, and the one that the user named if it was not a folder or a zip."""
    try:
        source.stat()
    except OSError as error:
        raise unreadable(source, error) from None
    if source.is_dir():
        yield _tree(source, scratch, findings), None
    elif source.suffix.lower() in DESCRIBING_SUFFIXES:
        folder = source.parent
        given = folder.resolve() / source.name
        # COCO keeps its JSON in annotations/, beside the images' folders.
        apart = source.suffix.lower() == ".json" and _LABEL_FOLDER.search(given.parent.name)
        if apart and not Tree(given.parent, False, Findings()).images:
            folder = Path(os.path.normpath(folder / ".."))
        yield _tree(folder, scratch, findings), given
    elif is_zip(source):
        with TemporaryDirectory(prefix=UNPACKED, dir=scratch, ignore_cleanup_errors=True) as name:
            unpack(source, folder := Path(name).resolve())
            root = _only_folder(folder)
            yield Tree(root, True, findings, source / root.relative_to(folder)), None
    else:
        raise FileError(source, f"this is no kind of dataset that is read. {_KINDS}")


def _tree(folder: Path, out: Path | None, findings: Findings) -> Tree:
    """List a folder. A project may lie inside it and is skipped, so it must hold none of the dataset."""
    root = folder.resolve()
    if out and out.resolve().is_relative_to(root):
        visible = any(not path.name.startswith(".") for path in out.iterdir())
        if out.resolve() == root or (visible and not is_project(os.listdir(out))):  # noqa: PTH208
            problem = "this folder holds files of the dataset, which is never changed."
            raise FileError(out, f"{problem} Give a new folder with --out, such as {out / 'project'}.")
    return Tree(root, False, findings, folder)


def _only_folder(folder: Path) -> Path:
    """Return a zip's top folder, if it has one."""
    inside = [path for path in folder.iterdir() if path.name != ".DS_Store"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder
