"""Reads one list of images, as a .data file in the current folder would have it read."""

from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.lists import read_split
from darknet_py.formats.data import DataFile


def read_samples(list_file, count, names=(), skip_bad=None):
    classes = ClassList(list(names), [Path("a.names")]) if names else ClassList.numbered(count)
    findings = Findings()
    samples = read_split(DataFile(Path("a.data"), {}), "train", classes, findings, skip_bad, Path(list_file))
    findings.report()
    return samples
