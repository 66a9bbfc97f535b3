"""Reads a dataset in any format, checks all of it, and only then writes it as a Darknet project."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import on_threads
from darknet_py.errors import DarknetError, FileError
from darknet_py.project.importers.copies import Copy, Namer, digest_of, examine, is_converted
from darknet_py.project.importers.entries import Dataset, Entry
from darknet_py.project.importers.folder import BACKUP, DATA, Planned, claimed, written
from darknet_py.project.importers.naming import SPLITS
from darknet_py.project.importers.pixels import to_fractions
from darknet_py.project.importers.recognise import read_dataset
from darknet_py.project.importers.source import opened
from darknet_py.project.importers.splits import settle_splits, without_unlabelled_splits
from darknet_py.system.progress import tracked

_DECIMALS = 7  # All that a float32 holds of a fraction.


@dataclass(frozen=True, eq=False)
class Picture:
    """One checked image of the project."""

    path: Path  # Of the copy in the project.
    width: int  # Upright, as training decodes it.
    height: int
    boxes: np.ndarray  # float32 (n, 5): class, then centre and size as fractions of the image.


@dataclass(frozen=True)
class Imported:
    """A dataset that has been written as a Darknet project."""

    data: Path
    settings: dict[str, str]  # That file's keys.
    names: list[str]
    splits: dict[str, list[Picture]]  # train, and valid and test if there are any.
    notes: list[str]  # What was recognised, chosen, changed or left out.


@contextmanager
def importing(source: Path, out: Path, seed: int = 0, skip_bad: bool | None = None) -> Iterator[Imported]:
    """Writes a dataset into ``out``, where it replaces any earlier one once the block has ended well.

    ``source`` is a folder, a zip, or a dataset's .data, YAML or JSON file. ``skip_bad`` is None if there is
    no such flag.
    """
    findings = Findings()
    with claimed(out), opened(source, out, findings) as origin:
        with _reporting(findings, origin.as_typed):
            dataset = read_dataset(origin.tree, origin.given)
            copies = _examine(dataset, skip_bad, findings)
            entries = list(copies)
            if dataset.in_pixels:
                to_fractions(entries, [copy.size for copy in copies.values()], findings)
            if not findings.problems and not any(entry.boxes[:, 3:].all(axis=1).any() for entry in entries):
                raise FileError(source, f"no image has a box. It was read as {dataset.kind}.")
            if not findings.problems:
                entries = without_unlabelled_splits(entries, findings)
        copies = {entry: copies[entry] for entry in entries}
        how = settle_splits(entries, {entry: copy.digest for entry, copy in copies.items()}, seed, findings)
        copies = {entry: copy for entry, copy in copies.items() if entry.splits}
        _warn_of_doubts(dataset.names, entries := list(copies), findings)
        files, imported = _plan(out, dataset.names, copies, findings)
        notes = [f"Read as {dataset.kind}.", *dataset.notes, how]
        if empty := sum(not len(entry.boxes) for entry in entries):
            notes.append(f"Images with no box, which serve as background: {empty} of {len(entries)}.")
        with written(out, files):
            yield replace(
                imported, notes=[origin.as_typed(note) for note in (*notes, *findings.warning_lines())]
            )


@contextmanager
def _reporting(findings: Findings, as_typed: Callable[[str], str]) -> Iterator[None]:
    with findings.gathering():
        yield
    if findings.problems:
        raise DarknetError(as_typed(str(findings.error())))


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


def _warn_of_doubts(names: list[str], entries: list[Entry], findings: Findings) -> None:
    def classes_in(split: str) -> set[int]:
        return {int(class_id) for entry in entries if split in entry.splits for class_id in entry.boxes[:, 0]}

    trained, validated = classes_in("train"), classes_in("valid")
    spellings = Counter(name.casefold() for name in names)
    for class_id, name in enumerate(names):
        if class_id not in trained:
            findings.warn("Classes with no box in the training images, which cannot be learnt", name)
        elif validated and class_id not in validated:
            findings.warn("Classes with no box in the validation images, each counted as 0 in the mAP", name)
        if spellings[name.casefold()] > 1:
            findings.warn("Class names that are the same but for their case, kept apart", name)


def _plan(
    out: Path, names: list[str], copies: dict[Entry, Copy], findings: Findings
) -> tuple[dict[str, Planned], Imported]:
    """Each file by its path in the project, with the .data file last."""
    namers = {split: Namer() for split in SPLITS}
    images: dict[str, Planned] = {}
    lists: dict[str, dict[str, Picture]] = {split: {} for split in SPLITS}
    for entry, copy in copies.items():
        home = min(entry.splits, key=SPLITS.index)
        path = Path(home, namers[home].name(entry.image))
        if is_converted(entry.image):
            findings.warn("Images in formats that Darknet cannot train on, copied as PNG", entry.image)
        if path.stem != entry.image.stem:
            findings.warn(
                "Images whose names clash or would trip Darknet, renamed", f"{entry.image} to {path}"
            )
        boxes = entry.boxes.astype(float).round(_DECIMALS)
        images[path.with_suffix(".txt").as_posix()] = Planned.text("".join(map(_row, boxes.tolist())))
        images[path.as_posix()] = Planned(entry.image, copy.digest, copy.length)
        for split in entry.splits:
            lists[split][path.as_posix()] = Picture(path, *copy.size, boxes.astype(np.float32))
    lists = {split: listed for split, listed in lists.items() if listed}
    # Paths are sought in the current folder first. With this in their names, what is found there is the same.
    contents = names, [(name, each.digest) for name, each in images.items()], [*map(list, lists.values())]
    stem = f"dataset-{digest_of(ascii(contents).encode())[:6]}"
    files = {f"{stem}/{name}": each for name, each in images.items()}
    settings = {"classes": str(len(names))}
    for split, listed in lists.items():
        settings[split] = f"{stem}-{split}.txt"
        files[settings[split]] = Planned.text("".join(f"{stem}/{name}\n" for name in listed))
    settings |= {"names": f"{stem}.names", "backup": BACKUP}
    files[settings["names"]] = Planned.text("".join(f"{name}\n" for name in names))
    files[DATA] = Planned.text("".join(f"{key} = {value}\n" for key, value in settings.items()))
    splits = {
        split: [replace(picture, path=out / stem / picture.path) for picture in listed.values()]
        for split, listed in lists.items()
    }
    return files, Imported(out / DATA, settings, names, splits, [])


def _row(box: list[float]) -> str:
    return f"{box[0]:.0f} {' '.join(f'{value:.{_DECIMALS}f}' for value in box[1:])}\n"
