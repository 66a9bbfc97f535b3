"""The formats whose files are told by their content, each with its parser."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.annotations import Annotation
from darknet_py.dataset.readers.box_list import is_box_list, read_box_list
from darknet_py.dataset.readers.box_table import is_box_table, read_box_table
from darknet_py.dataset.readers.createml import read_createml
from darknet_py.dataset.readers.cvat import read_cvat
from darknet_py.dataset.readers.label_studio import read_label_studio
from darknet_py.dataset.readers.labelme import read_labelme
from darknet_py.dataset.readers.layout import READING, some_files
from darknet_py.dataset.readers.mot import read_mot
from darknet_py.dataset.readers.pairing import read_annotations
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.readers.via import read_via
from darknet_py.formats.lists import typed_path
from darknet_py.system.progress import tracked

_FIRST_BYTES = 1 << 20


class Format(NamedTuple):
    """A way of writing labels."""

    name: str
    suffixes: tuple[str, ...]
    starts: Callable[[str], bool]  # Whether a file that starts with this text, in lower case, is one.
    read: Callable[[Tree, Path], list[Annotation]]


def _having(*patterns: str) -> Callable[[str], bool]:
    return lambda start: all(re.search(pattern, start) for pattern in patterns)


_LABELME = Format("LabelMe JSON", (".json",), _having(r'"shapes"\s*:\s*\[|"imagedata"\s*:'), read_labelme)
_CREATEML = Format(
    "Create ML JSON",
    (".json",),
    _having(r'"image(filename)?"\s*:\s*"', r'"coordinates"\s*:\s*\{|\A\s*\[[^]]*"annotations?"\s*:\s*\[\s*]'),
    read_createml,
)
_MOT = Format("MOT text", (".txt",), _having(r'(?m)^[ "]{,9}([-\d.]{1,30}[," ;\t]{1,9}){5}[-\d]'), read_mot)
_VIA_KEYS = r'shape[_ ]?attributes|"_via_|"vid_list"|"file_attributes"'
_STUDIO_KEYS = r'"((rectangle|polygon|ellipse)labels|original_width|was_cancelled|total_annotations)""?\s*:'
FORMATS = [
    Format("VIA's JSON or CSV", (".json", ".csv"), _having(_VIA_KEYS), read_via),
    Format("Label Studio's JSON or CSV", (".json", ".csv"), _having(_STUDIO_KEYS), read_label_studio),
    _LABELME,
    _CREATEML,
    Format("CVAT XML", (".xml",), _having(r"<annotations[\s>]", r"<(meta>|image\s|track\s)"), read_cvat),
    _MOT,
    Format("CSV", (".csv", ".tsv", ".txt"), is_box_table, read_box_table),
    Format("a list of images with their boxes", (".txt",), is_box_list, read_box_list),
]
_is_coco = _having(r"\A\s*\{", r'"images"\s*:\s*\[\s*\{', '"file_name"')  # It may have any other key too.
SUFFIXES = tuple(dict.fromkeys(suffix for each in FORMATS for suffix in each.suffixes))


def format_of(path: Path) -> Format | None:
    """Tell a file's format from its start, so that one that is cut short is still known."""
    candidates = [each for each in FORMATS if path.suffix.lower() in each.suffixes]
    if _MOT in candidates and path.name.lower() != "gt.txt":  # A tracker's results have the same rows.
        candidates.remove(_MOT)
    start = _start(path) if candidates else ""
    return None if _is_coco(start) else next((each for each in candidates if each.starts(start)), None)


def has_mot_rows(path: Path) -> bool:
    """Whether a file has rows like those of MOT's gt.txt, whatever it is called."""
    return path.suffix.lower() == ".txt" and bool(re.match(r"\s*\d+,\s?-?\d+(,\s?[-\d.]+){4}", _start(path)))


def holds_its_image(path: Path) -> bool:
    """Whether a file is LabelMe's, with a copy of its image inside it."""
    return bool(re.search(r'"imagedata"\s*:\s*"[^"]', _start(path)))


def files_by_format(tree: Tree) -> dict[Format, list[Path]]:
    stems, found = tree.stems, defaultdict(list)
    for path in tree.ending(*SUFFIXES):
        # An image's own text or XML file is YOLO's or VOC's, and there may be a million of them.
        own = path.suffix.lower() in (".txt", ".xml") and path.stem in stems
        if not own and (kind := format_of(path)):
            found[kind].append(path)
    return found


class Parsed:
    """The files of one format, parsed on trial: what is wrong with them matters only if they are used."""

    def __init__(self, tree: Tree, kind: Format, paths: list[Path]) -> None:
        self.kind, self.paths, self.findings, self._tree = kind, paths, Findings(), tree
        self.annotations: list[Annotation] = []
        trial = copy(tree)
        trial.findings = self.findings
        for path in tracked(READING, paths):
            with self.findings.gathering():
                self.annotations += kind.read(trial, path)

    def count(self) -> int:
        """Return how many of the dataset's images these files label."""
        if self._per_image():
            return len(self.paths)
        return sum(bool(self._tree.images_called(each.image, each.file.parent)) for each in self.annotations)

    def dataset(self) -> Dataset:
        findings, kind = self._tree.findings, self.kind.name
        findings.problems += self.findings.problems
        for warning, places in self.findings.warnings.items():
            findings.warnings[warning] |= places
        if not (per_image := self._per_image()):
            kind += f", from {some_files(self.paths)}"
        declared = {each.file: each.classes for each in self.annotations}
        names = [name for classes in declared.values() for name in classes]
        dataset = read_annotations(self._tree, kind, self.annotations, per_image, names)
        # An image whose own file has only points and lines is no background.
        boxless = {path.with_suffix("") for path in self.paths if path not in declared}
        dataset.samples = [
            each for each in dataset.samples if each.label_file or each.image.with_suffix("") not in boxless
        ]
        return dataset

    def _per_image(self) -> bool:
        """Whether each file is for one image. labelImg writes Create ML's JSON in that way."""
        own = (typed_path(each.image).stem == each.file.stem for each in self.annotations)
        return self.kind is _LABELME or (
            self.kind is _CREATEML and len(self.annotations) == len(self.paths) and any(own)
        )


def _start(path: Path) -> str:
    """Return the ASCII in a file's start, which is the same in all encodings once UTF-16's zeros are gone."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_FIRST_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
        return re.sub("\r+\n?", "\n", start).lower()
    return ""
