"""Reads a whole dataset for training, and keeps what it has read even if there are problems."""

import logging
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from darknet_py.dataset.difficult import with_difficult
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import (
    Sample,
    declared_classes,
    in_model_order,
    read_class_names,
    read_samples,
)
from darknet_py.formats.data import DataFile
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.names import read_names
from darknet_py.layers.architecture import Architecture

log = logging.getLogger(__name__)

TEST_FAULTS = "Faults in the test list, which training does not read"


@dataclass
class Inspection:
    """A dataset as far as it could be read, with its problems."""

    findings: Findings = field(default_factory=Findings)
    architecture: Architecture | None = None  # None if the cfg is at fault.
    names: list[str] = field(default_factory=list)  # The ids stand in if the .data file gives none.
    train: list[Sample] = field(default_factory=list)
    valid: list[Sample] = field(default_factory=list)
    test: list[Sample] = field(default_factory=list)
    with_test: bool = False  # Only ``check`` reads that list.

    def read_dataset(self, data: DataFile, with_valid: bool, skip_bad: bool) -> None:
        named = self._read_names(data)
        read = partial(
            read_samples,
            classes=len(self.names) or MOST_CHANNELS,
            names=self.names if named else (),
            folders=[data.path.parent],
            skip_bad=bool(skip_bad),
            findings=self.findings,
            as_darknet=data.as_darknet,
        )
        with self.findings.gathering():
            self.train = read(data.path_of("train"))
        self._warn_of_crowded_images(data.as_darknet)
        if with_valid and data.has("valid"):
            with self.findings.gathering():
                self.valid = read(data.path_of("valid"))
        elif with_valid and data.as_darknet:
            log.warning("%s has no line valid = PATH, so the mAP is that of the training images.", data.path)
            self.valid = self.train
        if self.valid and not self.findings.problems:
            with self.findings.gathering():
                self.valid = with_difficult(self.valid, data, len(self.names) or MOST_CHANNELS)
            self._warn_of_absent_classes()
        if self.with_test and data.has("test"):
            # Training never opens this list, so nothing in it is a problem that would stop a run.
            apart = Findings(warnings=self.findings.warnings)
            with apart.gathering():
                self.test = read(data.path_of("test"), findings=apart, skip_bad=None)
            for line in apart.lines():
                self.findings.warn(TEST_FAULTS, line)
        if named and self.architecture and not data.as_darknet:
            with self.findings.gathering():
                self._follow_the_model(self.architecture.path.with_suffix(".names"), data.path_of("names"))

    def _follow_the_model(self, own_file: Path, names_file: Path) -> None:
        """Detection takes the names in the file beside the cfg, so the network must learn that file's ids."""
        if own_file.is_file() and len(own := read_names(own_file)) == len(self.names):
            names = self.names
            for samples in self.train, self.valid, self.test:
                samples[:], self.names = in_model_order(samples, names, own, names_file)

    def _read_names(self, data: DataFile) -> bool:
        """Whether the names come from a file. Without a cfg, the .data file gives the number of classes."""
        architecture = self.architecture
        classes = architecture.head.classes if architecture else 0
        with self.findings.gathering():
            classes = classes or declared_classes(data)
            if data.has("names"):
                if architecture:
                    self.names = read_class_names(data, classes, architecture.path)
                    return True
                if len(names := read_names(data.path_of("names"))) != classes:
                    counts = f"disagrees with the {len(names)} names in {data.path_of('names')}."
                    raise data.error("classes", f"{counts} Make them the same.")
                self.names = names
                return True
            if architecture and data.integer("classes", classes) != classes:
                counts = f"disagrees with classes={classes} in {architecture.path}."
                raise data.error("classes", f"{counts} Make them the same.")
        self.names = [str(class_id) for class_id in range(classes)]
        return False

    def _warn_of_crowded_images(self, as_darknet: bool) -> None:
        if not (self.architecture and (as_darknet or self.architecture.states_max)):
            return
        most = self.architecture.head.max
        kind = f"Images with more boxes than max={most}, of which only {most} are used at a time"
        for sample in self.train:
            if len(sample.boxes) > most:
                place = f"{sample.image} has {len(sample.boxes)}"
                self.findings.warn(f"{kind}; raise max= in every detection layer", place)

    def _warn_of_absent_classes(self) -> None:
        present = {int(class_id) for sample in self.valid for class_id in sample.boxes[:, 0]}
        kind = "Classes with no label in the validation list, each counted as 0 in the mAP"
        for class_id, name in enumerate(self.names):
            if class_id not in present:
                self.findings.warn(kind, name)
