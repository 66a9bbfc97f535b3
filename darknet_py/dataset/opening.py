"""Opens a dataset of any kind, from what the user typed."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.archive import is_zip
from darknet_py.dataset.readers.layout import (
    IN_UNLABELLED_FOLDER,
    NO_LABEL_FILE,
    NOT_LISTED,
    UNLISTED,
)
from darknet_py.dataset.readers.lists import read_data_file
from darknet_py.dataset.readers.naming import SPLITS
from darknet_py.dataset.readers.recognise import DESCRIBING_SUFFIXES, read_dataset
from darknet_py.dataset.readers.refusals import nothing_to_read
from darknet_py.dataset.readers.source import Source, find_source, lend_images
from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.project import data_of
from darknet_py.formats.unchecked import first_unchecked_lines

UNPACKED = ".unpacked-by-init-"  # The start of the name of the folder that a zip is unpacked in.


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
    """Read and check a folder, a zip, a project, or a file that describes or labels a dataset.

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
            (dataset,) = stack.enter_context(open_datasets([source], found, skip_bad, scratch))
            dataset = dataset.for_model(model) if model else dataset
        else:
            with found.gathering():
                data = read_data(path, as_darknet)
                wanted = [*filter(data.has, splits)] or splits[:1]
                dataset = read_data_file(data, wanted, found, model, skip_bad, list_file)
            if found.problems:
                found.report()
            _mark_unchecked(dataset)
        if findings is None:
            found.log_warnings()
        yield dataset


@contextmanager
def open_datasets(
    sources: Sequence[Path], findings: Findings, skip_bad: bool | None = None, scratch: Path | None = None
) -> Iterator[list[Dataset]]:
    """Open all the sources of ``init``, each as ``open_dataset`` does with ``search``.

    A source of labels alone is paired with the images of the others. One of images alone gives no dataset.
    """
    with ExitStack() as stack:

        def new_folder() -> Path:
            folder = TemporaryDirectory(prefix=UNPACKED, dir=scratch, ignore_cleanup_errors=True)
            return Path(stack.enter_context(folder)).resolve()

        found = [find_source(source, scratch, findings, new_folder) for source in sources]
        photos = lend_images(found)
        labelled = [source for source in found if source not in photos]
        datasets = [_read(source, skip_bad, new_folder) for source in labelled]
        if borrowers := [
            each for each, source in zip(datasets, labelled, strict=True) if source.tree.lenders
        ]:
            _share_out(borrowers, datasets, findings)
        used = {sample.image for dataset in datasets for sample in dataset.samples}
        for tree in (source.tree for source in photos if used.isdisjoint(source.tree.images)):
            raise DarknetError(datasets[0].as_typed(str(nothing_to_read(tree))))
        yield datasets


def is_data_file(path: Path) -> bool:
    """Whether a path is taken for a .data file, which may have any name that no other kind has."""
    others = {*DESCRIBING_SUFFIXES, ".zip"} - {".data"}
    return not (os.path.isdir(path) or path.suffix.lower() in others or is_zip(path))  # noqa: PTH112


def _read(source: Source, skip_bad: bool | None, new_folder: Callable[[], Path]) -> Dataset:
    tree, findings = source.tree, source.tree.findings
    roots = {each.root: each.typed for each in (tree, *tree.lenders)}
    dataset = Dataset(source.typed, "", roots=roots)

    @cache
    def spare_folder() -> Path:
        roots[made := new_folder()] = tree.typed
        return made

    tree.spare_folder = spare_folder
    with findings.gathering():
        dataset = replace(read_dataset(tree, source.given), source=source.typed, roots=roots)
        for error in tree.bad_images:
            findings.bad_image(error, skip_bad)
        if not (findings.problems or any(len(sample.boxes) for sample in dataset.samples)):
            raise FileError(source.typed, f"no image has a box. It was read as {dataset.kind}.")
    if findings.problems:
        raise DarknetError(dataset.as_typed(str(findings.error())))
    dataset.kind, dataset.notes = dataset.as_typed(dataset.kind), [*map(dataset.as_typed, dataset.notes)]
    for kind, places in findings.warnings.items():
        findings.warnings[kind] = dict.fromkeys(map(dataset.as_typed, places))
    _mark_unchecked(dataset)
    return dataset


def _share_out(borrowers: list[Dataset], datasets: list[Dataset], findings: Findings) -> None:
    """Keep an image from being background in one set of labels while another set has it."""
    owners = {each.image: dataset for dataset in borrowers + datasets for each in dataset.samples}
    labelled = {each.image: dataset for dataset in datasets for each in dataset.samples if each.label_file}
    owners |= labelled
    for dataset in borrowers:
        dataset.samples = [
            each for each in dataset.samples if each.label_file or owners[each.image] is dataset
        ]
    typed = {dataset.as_typed(image) for image in labelled for dataset in borrowers}
    for kind in NO_LABEL_FILE, NOT_LISTED, UNLISTED, IN_UNLABELLED_FOLDER:
        if places := [place for place in findings.warnings.pop(kind, ()) if place not in typed]:
            findings.warnings[kind] = dict.fromkeys(places)


def _mark_unchecked(dataset: Dataset) -> None:
    unchecked = first_unchecked_lines(filter(None, (sample.label_file for sample in dataset.samples)))
    for sample in dataset.samples:
        sample.checked = sample.label_file not in unchecked
        if sample.label_file in unchecked:
            sample.first_unchecked_line = unchecked[sample.label_file]
