"""Runs a model over a whole dataset, and says where each doubtful label is written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.opening import open_dataset
from darknet_py.evaluation.scoring import detected
from darknet_py.evaluation.suspects import LOWEST_CONFIDENCE, Kind, Suspect, averaged, find_suspects, rows_of
from darknet_py.formats.labels import label_paths
from darknet_py.formats.project import Project
from darknet_py.inference.arguments import Size
from darknet_py.inference.model_files import DarknetFiles, ModelFiles
from darknet_py.inference.predictor import Detecting
from darknet_py.inference.tiled_predictor import make_predictor

MOST_SHOWN = 1000


@dataclass(frozen=True)
class NamedBox:
    """A label, or a model's box with its confidence."""

    name: str
    box: list[float]  # Centre and size, as fractions of the image.
    confidence: float | None


@dataclass(frozen=True)
class Doubt:
    """A suspect as users get it."""

    image: str
    kind: Kind
    score: float
    label: NamedBox | None
    detection: NamedBox | None
    file: str  # The one to mend.
    line: int | None


def reviewers(cfg: Path, weights: Path | None, size: Size | None) -> list[ModelFiles]:
    """A project's trained model has learnt its labels by heart, so its early weights get a say too."""
    if weights or not (project := Project.named_by(cfg)):
        return [ModelFiles.read(cfg, weights, size)]
    trained = DarknetFiles.read(cfg, None, size)
    early = (project.run_file(f"{each}.weights") for each in trained.architecture.net.save_early)
    return [trained, *(DarknetFiles(trained.architecture, path) for path in early if path.is_file())]


@contextmanager
def reviewing(
    models: Sequence[ModelFiles], data: Path, device: str, precision: str
) -> Iterator[tuple[int, list[Doubt]]]:
    """The number of images, and the doubts, likeliest first. The images can be read until the block ends."""
    with open_dataset(data, model=models[0].classes()) as listed:
        listed.samples = list({sample.image: sample for sample in listed.samples}.values())
        suspects = averaged([_suspects(each.load(device, precision), listed) for each in models])
        doubts = []
        for sample, kind, score, label, box in suspects[:MOST_SHOWN]:
            line = None
            if label is not None:
                place = sample.places[int(np.abs(sample.boxes - label).sum(axis=1).argmin())]
                line = place if isinstance(place, int) else None
            boxes = _named(label, listed.classes.names), _named(box, listed.classes.names)
            where = sample.label_file or label_paths(sample.image)[0]
            doubts.append(Doubt(str(sample.image), kind, round(score, 4), *boxes, str(where), line))
        yield len(listed.samples), doubts


def _suspects(model: Detecting, listed: Dataset) -> list[Suspect]:
    predictor = make_predictor(model, thresh=LOWEST_CONFIDENCE)
    findings, columns, found = Findings(), listed.columns or slice(None), []
    for sample, result in detected(predictor, listed.samples, findings.problems.append):
        found.append(rows_of(replace(result, scores=result.scores[:, columns]), len(sample.boxes)))
    findings.report()
    return find_suspects(listed.samples, found, len(listed.classes.names))[:MOST_SHOWN]


def _named(row: np.ndarray | None, names: Sequence[str]) -> NamedBox | None:
    if row is None:
        return None
    kind, *numbers = (round(value, 6) for value in row.tolist())
    return NamedBox(names[int(kind)], numbers[:4], numbers[4] if len(numbers) > 4 else None)


def in_words(doubt: Doubt) -> str:
    label, found = doubt.label and doubt.label.name, doubt.detection and doubt.detection.name
    return {
        "missing": f"{found} has no label",
        "wrong_class": f"{label} looks like {found}",
        "off": f"the box of {label} is off",
        "nothing": f"no {label} is seen there",
    }[doubt.kind]


def place_of(doubt: Doubt) -> str:
    return doubt.file if doubt.line is None else f"{doubt.file}:{doubt.line}"
