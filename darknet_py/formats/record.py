"""``project.json``: what ``init`` put in a project, where it came from, and what the model starts from."""

import hashlib
import json
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_JSON_FILE
from darknet_py.formats.provenance import Provenance
from darknet_py.formats.text import read_text
from darknet_py.system.atomic import write_text
from darknet_py.system.memory import collecting_seldom

FORMAT = 1
# A record may have come from anywhere, so it is believed only about files with names that init gives.
OWN_FILE = re.compile(r"[\w.-]+\.(?:data|names|txt)|dataset-\w+/(?:train|valid|test)/[^/\\:\0]+")
_BOX_KEY = re.compile(r"\d{1,9}:\w+")


class Start(NamedTuple):
    """The weights that a project's training starts from."""

    published: str | None  # A published model's name, or None for the project's start.weights.
    earlier: str | None  # The project that --from named, relative to this one.
    trained_on: Provenance


class TimeBudget(NamedTuple):
    """The time that ``init`` left for training, and the iterations that it planned for that time."""

    seconds: float
    iterations: int


class RecordedImage(NamedTuple):
    """One image of a project, and its labels as ``init`` wrote them."""

    file: str
    digest: str  # Of its content, by which it is known in any dataset.
    splits: list[str]
    source: str  # Relative to the project.
    copy: str  # The digest of the file's bytes.
    labels: str  # The digest of the label file. A file with another digest has been mended.
    boxes: list[str] | None = None  # A key for each box, which tells what a mend has changed.
    mended: list[str] = []  # noqa: RUF012  The keys of the boxes that were mended in earlier projects.
    checked: bool = True  # False if it holds a model's boxes that nobody has looked at.

    @property
    def label_file(self) -> str:
        return f"{self.file.rpartition('.')[0]}.txt"


@dataclass(frozen=True)
class Record:
    """The contents of ``project.json``. Its paths are relative to the project's folder."""

    start: Start
    images: list[RecordedImage] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # The digests of the lists and the .data file.
    budget: TimeBudget | None = None

    @property
    def trained_on(self) -> Provenance:
        """What the project's model has seen once it has been trained."""
        own = Provenance.of(each.digest for each in self.images if "train" in each.splits)
        return own | self.start.trained_on

    def own_files(self) -> dict[str, str]:
        """The digest of every file of the dataset, as ``init`` wrote it."""
        labels = {each.label_file: each.labels for each in self.images}
        return self.files | labels | {each.file: each.copy for each in self.images}

    @classmethod
    @collecting_seldom()
    def read(cls, path: Path) -> "Record":
        content = read_document(path)
        try:
            start = Start(**content["start"])
            images = [RecordedImage(**each) for each in content["images"]]
            files = dict(content["files"])
            sound = all(map(OWN_FILE.fullmatch, files)) and all(map(_is_sound, images))
            if not (sound and isinstance(start.published, str | None)):
                raise ValueError
            budget = TimeBudget(**content["budget"]) if content.get("budget") else None
            if budget and not 0 < budget.seconds < math.inf:
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise _damaged(path) from None
        start = start._replace(trained_on=Provenance.from_json(start.trained_on, path))
        return cls(start, images, files, budget)

    def write(self, path: Path) -> None:
        start = self.start._asdict() | {"trained_on": self.start.trained_on.as_json()}
        budget = {"budget": self.budget._asdict()} if self.budget else {}
        head = json.dumps({"format": FORMAT, "start": start, **budget, "files": self.files}, indent=1)
        images = ",\n".join(f"  {json.dumps(each._asdict())}" for each in self.images)  # A line for each.
        write_text(path, f'{head[:-2]},\n "images": [\n{images}\n ]\n}}\n')


def read_document(path: Path) -> dict[str, Any]:
    """Read one of our JSON files, whose format must be one that this release knows."""
    try:
        content = json.loads(read_text(path, LARGEST_JSON_FILE))
        later = content["format"] > FORMAT
    except (KeyError, TypeError, ValueError, RecursionError):
        raise _damaged(path) from None
    if later:
        raise FileError(path, "a later release of darknet-py wrote this file. Upgrade to read it.")
    return content


def relative_to(project: Path, path: Path) -> str:
    """Spell a path for a project's record, which holds no absolute one."""
    try:
        return Path(os.path.relpath(path.resolve(), project.resolve())).as_posix()
    except ValueError:  # It is on another of Windows' drives.
        return path.name


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _is_sound(image: RecordedImage) -> bool:
    """Whether the fields have the forms that ``init`` gives them. Some wrong types raise a TypeError."""
    return (
        bool(OWN_FILE.fullmatch(image.file) and bytes.fromhex(image.digest))
        and set(image.splits) <= {"train", "valid", "test"}
        and all(map(_BOX_KEY.fullmatch, image.boxes or ()))
        and all(isinstance(each, str) for each in image.mended)
    )


def _damaged(path: Path) -> FileError:
    fix = "Restore it from a copy, or move it away to go by the folder's other files."
    return FileError(path, f"this record is damaged, or darknet-py did not write it. {fix}")
