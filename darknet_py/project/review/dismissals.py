"""The suspects that a person has looked at and found to be no fault.

Each is a line of JSON, which knows its image by its content. So it holds for a later model, and in a project
that is made from the folder or the project in which it was dismissed.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.project import LABEL_STATE, RECORD
from darknet_py.formats.record import Record
from darknet_py.formats.text import read_bytes
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.project.review.suspect import Suspect
from darknet_py.system.atomic import make_folder, writing

_FILE = Path(LABEL_STATE, "dismissed.jsonl")
_SAME_LABEL, _SAME_DETECTION = 0.95, 0.5  # IoUs. Another model's box for an object is never quite the same.


class Dismissals:
    """Those of a folder or a project, of the project that a model's file is in, and of their sources."""

    def __init__(self, folder: Path, model: Path) -> None:
        self._path, seen = folder / _FILE, set[Path]()
        origins = [*_origins(folder.resolve(), seen), *_origins(model.parent.resolve(), seen)]
        # By the image's digest, the class and whether it is a label: each box, and whether it is dismissed.
        self._records: dict[tuple[str, str, bool], list[tuple[np.ndarray, bool]]] = defaultdict(list)
        for each in reversed(list(dict.fromkeys(origins))):
            for line in read_bytes(each / _FILE).splitlines() if os.path.isfile(each / _FILE) else ():  # noqa: PTH113
                with suppress(ValueError, KeyError, TypeError):  # A kill may have cut a record short.
                    self._add(json.loads(line))

    def has(self, sample: Sample, suspect: Suspect) -> bool:
        if not self._records:  # The digest would cost a read of the image.
            return False
        subject, least = suspect.subject, _SAME_LABEL if suspect.label else _SAME_DETECTION
        records = self._records.get((sample.digest, subject.name, bool(suspect.label)), [])
        same = [
            verdict for box, verdict in records if pairwise_iou(box, np.array([subject.box])).item() > least
        ]
        return bool(same) and same[-1]

    def record(self, sample: Sample, suspect: Suspect, dismissed: bool) -> None:
        subject = {"name": suspect.subject.name, "box": suspect.subject.box, "label": bool(suspect.label)}
        record = {"image": sample.digest, **subject, "dismissed": dismissed}
        make_folder(self._path.parent)
        with writing(self._path), self._path.open("ab") as file:
            file.write(f"\n{json.dumps(record)}".encode())
        self._add(record)

    def _add(self, record: dict) -> None:
        entry = np.array(record["box"], float).reshape(1, 4), bool(record["dismissed"])
        self._records[record["image"], record["name"], record["label"]].append(entry)


def _origins(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Give the folder, and for a project the folders that its images and its model came from."""
    yield folder
    if folder in seen or not os.path.isfile(folder / RECORD):  # noqa: PTH113
        return
    seen.add(folder)
    with suppress(FileError):  # Some other program's project.json.
        record = Record.read(folder / RECORD)
        sources = sorted({image.source.rpartition("/")[0] for image in record.images})
        for name in filter(None, (record.start.earlier, *sources)):
            place = (folder / name).resolve()
            for each in place, *place.parents[:2]:  # The images may be in images/train.
                yield from _origins(each, seen)
