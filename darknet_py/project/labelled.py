"""Any dataset that ``init`` reads, as samples for a model to be scored or reviewed on."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.evaluation.evaluate import Listed, in_shared_classes, read_listed
from darknet_py.evaluation.metrics import Evaluation
from darknet_py.evaluation.scoring import Scoring, score, warn_of_absent_classes
from darknet_py.formats.data import read_data
from darknet_py.formats.names import are_numbers
from darknet_py.formats.project import data_of
from darknet_py.inference.model_files import ModelFiles
from darknet_py.project.importers.entries import Entry
from darknet_py.project.importers.folder import recorded_splits
from darknet_py.project.importers.reading import Joined, reading
from darknet_py.project.importers.recognise import DESCRIBING_SUFFIXES

log = logging.getLogger(__name__)


def is_foreign(data: Path) -> bool:
    """Whether it is a dataset that only ``init``'s readers know, and not a .data file or a project."""
    path = data_of(data)
    return path.is_dir() or path.suffix.lower() in {*DESCRIBING_SUFFIXES, ".zip"} - {".data"}


@contextmanager
def foreign_dataset(data: Path) -> Iterator[Joined]:
    findings = Findings()
    with (
        TemporaryDirectory(prefix="darknet-py-") as folder,
        reading([data], Path(folder), None, findings) as joined,
    ):
        for line in findings.warning_lines():
            log.warning("%s", joined.as_typed(line))
        yield joined


def lists_in(data: Path, files: ModelFiles, *keys: str) -> list[Listed]:
    """Those of these lists that a .data file or a project has. With none, the first is missed."""
    findings, path = Findings(), data_of(data)
    lists = [
        read_listed(path, files, findings, key=key)
        for key in [*filter(read_data(path).has, keys)] or keys[:1]
    ]
    findings.report()
    return lists


def for_model(joined: Joined, entries: list[Entry], files: ModelFiles, where: Path) -> Listed:
    """By name. Where either side has no names, the ids are taken to be the same."""
    samples = [
        Sample(each.image, joined.copies[each].size, each.boxes.astype(np.float32)) for each in entries
    ]
    own, classes = files.own_names(), files.signature.classes
    if own and not (are_numbers(joined.names) and not are_numbers(own)):
        return in_shared_classes(samples, joined.names, own, where)
    if len(joined.names) > classes or (len(joined.names) < classes and not are_numbers(joined.names)):
        counts = f"it has {len(joined.names)} classes and {files.path} has {classes}, and one has no names."
        raise FileError(where, f"{counts} Give it a classes.txt, and the cfg a .names file of its own name.")
    return Listed(samples, files.names() if are_numbers(joined.names) else joined.names, where)


def score_dataset(files: ModelFiles, data: Path, how: Scoring, device: str, precision: str) -> Evaluation:
    """On its validation images, or else on all; never on those that a project's model trained on."""
    model = files.load(device, precision)
    with foreign_dataset(data) as joined:
        entries = [entry for entry in joined.copies if "valid" in entry.splits] or list(joined.copies)
        sides = recorded_splits(files.path.parent)
        unseen = [entry for entry in entries if sides.get(joined.copies[entry].digest) != "train"]
        if not unseen:
            raise FileError(
                data, f"{files.path.parent} was trained on all of these images. Score it on others."
            )
        if len(unseen) < len(entries):
            log.warning("%d images that the model was trained on are not scored.", len(entries) - len(unseen))
        listed = for_model(joined, unseen, files, data)
        result = score(model, listed.samples, listed.names, how, listed.columns)
    warn_of_absent_classes(result, data)
    return result


@contextmanager
def calibration_images(files: ModelFiles, data: Path) -> Iterator[tuple[list[Sample], Listed]]:
    """The training images, and others to score on. With only one list, its images go to each in turn."""
    with ExitStack() as stack:
        if is_foreign(data):
            joined = stack.enter_context(foreign_dataset(data))
            sides = (
                [each for each in joined.copies if ("valid" in each.splits) == valid]
                for valid in (False, True)
            )
            lists = [for_model(joined, entries, files, data) for entries in sides if entries]
        else:
            lists = lists_in(data, files, "train", "valid")
        first, last = lists[0].samples, lists[-1].samples
        scored = {each.image for each in last}
        if not (first := [each for each in first if each.image not in scored]):
            first, last = last[::2], last[1::2]
        if not last:
            raise FileError(
                data, "it has one image, but one to calibrate on and one to score on are the least."
            )
        yield first, lists[-1]._replace(samples=last)
