"""Reads datasets in any formats, checks all of them, and joins them by their class names."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.opening import open_dataset
from darknet_py.dataset.samples import Sample, on_threads
from darknet_py.errors import FileError
from darknet_py.project.importers.copies import Copy, examine
from darknet_py.project.importers.splits import take_own_splits


@dataclass
class Joined:
    """The checked images of one dataset or of several, with boxes in fractions and one list of classes."""

    names: list[str] = field(default_factory=list)
    copies: dict[Sample, Copy] = field(default_factory=dict)
    free: set[Sample] = field(default_factory=set)  # Those of the datasets that have no validation split.
    notes: list[str] = field(default_factory=list)
    origins: list[Dataset] = field(default_factory=list)

    def as_typed(self, message: str) -> str:
        for origin in self.origins:
            message = origin.as_typed(message)
        return message

    def add(
        self, names: list[str], copies: dict[Sample, Copy], free: list[Sample], findings: Findings
    ) -> None:
        """An image that is here already gets the new labels for these classes, and keeps those of others."""
        ids = ClassList(names).ids_in(self.names)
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

    def _by_digest(self) -> dict[str, Sample]:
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
            opened = open_dataset(source, findings=findings, skip_bad=skip_bad, scratch=out, search=True)
            joined.origins.append(dataset := stack.enter_context(opened))
            copies = dict(zip(dataset.samples, on_threads(examine, dataset.samples), strict=True))
            joined.notes += [f"Read {f'{source} ' * (len(sources) > 1)}as {dataset.kind}.", *dataset.notes]
            contents.append((source, dataset.classes.names, {copy.digest for copy in copies.values()}))
            joined.add(dataset.classes.names, copies, take_own_splits(list(copies), findings), findings)
        joined.notes += _unlabelled_classes(joined.names, contents)
        yield joined


def _unlabelled_classes(names: list[str], contents: list[tuple[Path, list[str], set[str]]]) -> Iterator[str]:
    for source, own, images in contents:
        if ClassList(names).named and not ClassList(own).named:
            raise FileError(
                source, "its classes have no names to join it to the others by. Name them in a classes.txt."
            )
        covering = [name for _, theirs, others in contents if images <= others for name in theirs]
        known = ClassList(names).ids_in(covering)
        if absent := [name for index, name in enumerate(names) if index not in known]:
            listed = ", ".join(absent[:8]) + ", ..." * (len(absent) > 8)
            yield (
                f"{source} has no labels for {listed}. Any that its images show will teach the network "
                "that they are background. A model can add them, with detect --save-labels --append."
            )
