"""Finds out which images have trained some weights, and keeps those out of every score."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from darknet_py.dataset.migration import record_of
from darknet_py.dataset.samples import Sample, digests_of
from darknet_py.errors import FileError
from darknet_py.formats.project import START, Project
from darknet_py.formats.provenance import UNKNOWN, Provenance
from darknet_py.formats.record import FORMAT, read_document
from darknet_py.system.atomic import write_text

log = logging.getLogger(__name__)


def run_record(weights: Path) -> Path:
    """The file beside a run's weights that lists their training images. It is moved aside with them."""
    return weights.with_name(f"{weights.name.rpartition('_')[0]}_trained_on.json")


def save_run_record(path: Path, trained_on: Provenance) -> None:
    write_text(path, json.dumps({"format": FORMAT, "trained_on": trained_on.as_json()}) + "\n")


def provenance_of(weights: Path, cfg: Path) -> Provenance:
    """The images that trained these weights of the network ``cfg``, as far as any record tells."""
    weights = Path(os.path.realpath(weights))
    if os.path.isfile(path := run_record(weights)):  # noqa: PTH113  (pathlib's raises on a long name)
        return Provenance.from_json(read_document(path).get("trained_on"), path)
    if weights.name == START and (project := Project.owning(weights)):
        return record_of(project).start.trained_on
    # Darknet and earlier releases leave no record of a run, so the project's own lists must tell.
    for project in filter(None, map(Project.owning, (weights.parent.parent, cfg))):
        in_its_run = weights.parent == project.run_file("").parent.resolve()
        return record_of(project).trained_on | Provenance(complete=in_its_run)
    return UNKNOWN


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
