"""Finds out which images have trained some weights, and keeps those out of every score."""

import json
import logging
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from operator import or_
from pathlib import Path

from darknet_py.dataset.migration import record_of
from darknet_py.dataset.samples import Sample, digests_of
from darknet_py.errors import FileError
from darknet_py.formats.project import START, Project
from darknet_py.formats.provenance import UNKNOWN, Provenance
from darknet_py.formats.record import FORMAT, digest_of, read_document
from darknet_py.formats.state import file_checksum
from darknet_py.system.atomic import write_text
from darknet_py.system.cache import cache_root

log = logging.getLogger(__name__)

_CACHED = "trained-on"  # The folder in the user's cache that has a copy of each run's record.
_INDEX = "weights.txt"  # It has a line for each weights file: its checksum, and the name of its record.


def run_record(weights: Path) -> Path:
    """The file beside a run's weights that lists their training images. It is moved aside with them."""
    return weights.with_name(f"{weights.name.rpartition('_')[0]}_trained_on.json")


def save_run_record(path: Path, trained_on: Provenance) -> None:
    write_text(path, _document(trained_on))


def remember_weights(checksums: Iterable[int], trained_on: Provenance) -> None:
    """Note in the user's cache what trained these weights, so that they are known wherever they are put."""
    name = digest_of(_document(trained_on).encode())
    with suppress(OSError, FileError, RuntimeError):  # The run's own record is then all there is.
        (folder := cache_root() / _CACHED).mkdir(parents=True, exist_ok=True)
        if not (record := folder / f"{name}.json").is_file():
            save_run_record(record, trained_on)
        with (folder / _INDEX).open("a", encoding="ascii") as index:
            index.write("".join(f"\n{checksum} {name}" for checksum in checksums))


def provenance_of(weights: Path, cfg: Path) -> Provenance:
    """The images that trained these weights of the network ``cfg``, as far as any record tells."""
    weights = Path(os.path.realpath(weights))
    by_place, by_content = _by_place(weights, cfg), _by_content(weights)
    # Where the two differ, the file has been copied or moved to where it is.
    return by_place if by_place in by_content or not by_content else reduce(or_, by_content)


def _by_place(weights: Path, cfg: Path) -> Provenance:
    """What the run or the project around the file says."""
    if os.path.isfile(path := run_record(weights)):  # noqa: PTH113  (pathlib's raises on a long name)
        return _read_run_record(path)
    if weights.name == START and (project := Project.owning(weights)):
        start = record_of(project).start
        return UNKNOWN if start.published else start.trained_on  # Then an earlier init left the file.
    # Darknet and earlier releases leave no record of a run, so the project's own lists must tell.
    if project := Project.owning(weights.parent.parent) or Project.owning(cfg):
        in_its_run = weights.parent == project.run_file("").parent.resolve()
        return record_of(project).trained_on | Provenance(complete=in_its_run)
    return UNKNOWN


def _by_content(weights: Path) -> list[Provenance]:
    """What the cache says of every run that has written these very weights."""
    with suppress(OSError, FileError, RuntimeError):
        index = (cache_root() / _CACHED / _INDEX).read_text("ascii", "replace")
        names = set(re.findall(rf"\n{file_checksum(weights)} ([0-9a-f]{{32}})", index))
        return [_read_run_record(cache_root() / _CACHED / f"{name}.json") for name in names]
    return []


def _read_run_record(path: Path) -> Provenance:
    return Provenance.from_json(read_document(path).get("trained_on"), path)


@lru_cache(maxsize=1)
def _document(trained_on: Provenance) -> str:
    return json.dumps({"format": FORMAT, "trained_on": trained_on.as_json()}) + "\n"


def unseen(samples: Sequence[Sample], trained_on: Provenance) -> list[Sample]:
    """The samples that the model has not trained on."""
    if not trained_on.images:
        return list(samples)
    return [
        each for each, digest in zip(samples, digests_of(samples), strict=True) if digest not in trained_on
    ]


def say_if_unknown(trained_on: Provenance) -> None:
    if not trained_on.complete:
        whose = "the weights that the model started from" if trained_on.images else "the model"
        log.info("No record says which images trained %s, so the score may include some of them.", whose)


def scorable(samples: Sequence[Sample], trained_on: Provenance, source: Path, fix: str) -> list[Sample]:
    """The unseen samples, after saying how many are left out. Refuses if none of them has a box."""
    kept = unseen(samples, trained_on)
    if left_out := len(samples) - len(kept):
        if not any(len(sample.boxes) for sample in kept):
            raise FileError(source, f"all of the labelled images to score have been trained on. {fix}")
        log.warning("Images that have been trained on, not scored: %d of %d.", left_out, len(samples))
    say_if_unknown(trained_on)
    return kept
