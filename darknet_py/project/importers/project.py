"""Writes datasets that have been read and checked as one Darknet project."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.naming import SPLITS
from darknet_py.dataset.samples import Sample, digest_of
from darknet_py.formats.project import BACKUP, DATA
from darknet_py.project.importers.copies import Copy, Namer, is_converted
from darknet_py.project.importers.folder import Planned, claimed, recorded_splits, written
from darknet_py.project.importers.reading import reading
from darknet_py.project.importers.splits import settle_splits

_DECIMALS = 7  # All that a float32 holds of a fraction.


@dataclass(frozen=True)
class Imported:
    """A dataset that has been written as a Darknet project."""

    data: Path
    settings: dict[str, str]  # That file's keys.
    names: list[str]
    splits: dict[str, list[Sample]]  # train, and valid and test if there are any.
    notes: list[str]  # What was recognised, chosen, changed or left out.


@contextmanager
def importing(
    sources: Sequence[Path],
    out: Path,
    seed: int = 0,
    skip_bad: bool | None = None,
    earlier: Path | None = None,
) -> Iterator[Imported]:
    """Writes datasets into ``out``, where they replace any earlier one once the block has ended well.

    Images that the project ``earlier`` has too stay on their side of its split.
    """
    findings = Findings()
    with claimed(out), reading(sources, out, skip_bad, findings) as joined:
        digests = {entry: copy.digest for entry, copy in joined.copies.items()}
        how = settle_splits(digests, joined.free, recorded_splits(earlier) if earlier else {}, seed, findings)
        copies = {entry: copy for entry, copy in joined.copies.items() if entry.splits}
        _warn_of_doubts(joined.names, entries := list(copies), findings)
        files, imported = _plan(out, joined.names, copies, findings)
        notes = [*joined.notes, how]
        if empty := sum(not len(entry.boxes) for entry in entries):
            notes.append(f"Images with no box, which serve as background: {empty} of {len(entries)}.")
        with written(out, files):
            yield replace(
                imported, notes=[joined.as_typed(note) for note in (*notes, *findings.warning_lines())]
            )


def _warn_of_doubts(names: list[str], entries: list[Sample], findings: Findings) -> None:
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
    out: Path, names: list[str], copies: dict[Sample, Copy], findings: Findings
) -> tuple[dict[str, Planned], Imported]:
    """Each file by its path in the project, with the .data file last."""
    namers = {split: Namer() for split in SPLITS}
    images: dict[str, Planned] = {}
    lists: dict[str, dict[str, Sample]] = {split: {} for split in SPLITS}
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
            lists[split][path.as_posix()] = Sample(path, entry.size, boxes.astype(np.float32))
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
        split: [replace(picture, image=out / stem / picture.image) for picture in listed.values()]
        for split, listed in lists.items()
    }
    return files, Imported(out / DATA, settings, names, splits, [])


def _row(box: list[float]) -> str:
    return f"{box[0]:.0f} {' '.join(f'{value:.{_DECIMALS}f}' for value in box[1:])}\n"
