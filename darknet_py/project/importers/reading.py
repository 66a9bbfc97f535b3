"""Reads datasets in any formats, checks all of them, and joins them by their class names."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import on_threads
from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.names import are_numbers, shared_classes
from darknet_py.formats.project import data_of
from darknet_py.project.importers.copies import Copy, examine
from darknet_py.project.importers.entries import Dataset, Entry
from darknet_py.project.importers.pixels import to_fractions
from darknet_py.project.importers.recognise import read_dataset
from darknet_py.project.importers.source import Source, opened
from darknet_py.project.importers.splits import take_own_splits, without_unlabelled_splits
from darknet_py.system.progress import tracked


@dataclass
class Joined:
    """The checked images of one dataset or of several, with boxes in fractions and one list of classes."""

    names: list[str] = field(default_factory=list)
    copies: dict[Entry, Copy] = field(default_factory=dict)
    free: set[Entry] = field(default_factory=set)  # Those of the datasets that have no validation split.
    notes: list[str] = field(default_factory=list)
    origins: list[Source] = field(default_factory=list)

    def as_typed(self, message: str) -> str:
        for origin in self.origins:
            message = origin.as_typed(message)
        return message

    def add(self, names: list[str], copies: dict[Entry, Copy], free: list[Entry], findings: Findings) -> None:
        """An image that is here already gets the new labels for these classes, and keeps those of others."""
        ids = shared_classes(names, self.names)
        for index in sorted(set(range(len(names))) - ids.keys()):
            ids[index] = len(self.names)
            self.names.append(names[index])
        table, known = np.array([ids[index] for index in range(len(names))]), self._by_digest()
        for entry, copy in copies.items():
            entry.boxes[:, 0] = table[entry.boxes[:, 0].astype(int)]
            if earlier := known.get(copy.digest):
                findings.warn(
                    "Images in two datasets, used once, with the later one's labels for its classes",
                    entry.image,
                )
                earlier.boxes = np.vstack([earlier.boxes[~np.isin(earlier.boxes[:, 0], table)], entry.boxes])
            else:
                self.copies[entry] = copy
        self.free.update(entry for entry in free if entry in self.copies)

    def _by_digest(self) -> dict[str, Entry]:
        return {copy.digest: entry for entry, copy in self.copies.items()}


@contextmanager
def reading(
    sources: Sequence[Path], out: Path, skip_bad: bool | None, findings: Findings
) -> Iterator[Joined]:
    """A source is a folder, a zip, or a .data, YAML or JSON file. Zips are unpacked in ``out``.

    ``skip_bad`` is None if there is no such flag.
    """
    joined, contents = Joined(), []
    with ExitStack() as stack:
        for source in sources:
            joined.origins.append(origin := stack.enter_context(opened(data_of(source), out, findings)))
            with _reporting(findings, joined.as_typed):
                dataset = read_dataset(origin.tree, origin.given)
                copies = _checked(source, dataset, skip_bad, findings)
            joined.notes += [f"Read {f'{source} ' * (len(sources) > 1)}as {dataset.kind}.", *dataset.notes]
            contents.append((source, dataset.names, {copy.digest for copy in copies.values()}))
            joined.add(dataset.names, copies, take_own_splits(list(copies), findings), findings)
        joined.notes += _unlabelled_classes(joined.names, contents)
        yield joined


def _unlabelled_classes(names: list[str], contents: list[tuple[Path, list[str], set[str]]]) -> Iterator[str]:
    for source, own, images in contents:
        if are_numbers(own) and not are_numbers(names):
            raise FileError(
                source, "its classes have no names to join it to the others by. Name them in a classes.txt."
            )
        covering = [name for _, theirs, others in contents if images <= others for name in theirs]
        known = shared_classes(names, covering)
        if absent := [name for index, name in enumerate(names) if index not in known]:
            listed = ", ".join(absent[:8]) + ", ..." * (len(absent) > 8)
            yield (
                f"{source} has no labels for {listed}. Any that its images show will teach the network "
                "that they are background. A model can add them, with detect --save-labels --append."
            )


@contextmanager
def _reporting(findings: Findings, as_typed: Callable[[str], str]) -> Iterator[None]:
    with findings.gathering():
        yield
    if findings.problems:
        raise DarknetError(as_typed(str(findings.error())))


def _checked(source: Path, dataset: Dataset, skip_bad: bool | None, findings: Findings) -> dict[Entry, Copy]:
    copies = _examine(dataset, skip_bad, findings)
    entries = list(copies)
    if dataset.in_pixels:
        to_fractions(entries, [copy.size for copy in copies.values()], findings)
    if findings.problems:
        return copies
    if not any(entry.boxes[:, 3:].all(axis=1).any() for entry in entries):
        raise FileError(source, f"no image has a box. It was read as {dataset.kind}.")
    return {entry: copies[entry] for entry in without_unlabelled_splits(entries, findings)}


def _examine(dataset: Dataset, skip_bad: bool | None, findings: Findings) -> dict[Entry, Copy]:
    """The entries whose images can be used, in an order that depends on nothing but their paths."""

    def outcome(entry: Entry) -> Copy | FileError:
        try:
            return examine(entry.image)
        except FileError as error:
            return error.with_traceback(None)

    entries = sorted(dataset.entries, key=lambda entry: entry.image.parts)
    copies, bad = {}, list(dataset.missing)
    for entry, found in zip(tracked("Checking images", entries), on_threads(outcome, entries), strict=True):
        if isinstance(found, Copy):
            copies[entry] = found
        else:
            bad.append(found)
    for error in bad:
        if skip_bad:
            findings.warn("Bad images, left out", error)
        else:
            hint = "" if skip_bad is None else " Or use --skip-bad."
            findings.problems.append(FileError(error.path, error.problem + hint, error.line))
    return copies
