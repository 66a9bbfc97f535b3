"""Runs a model over a whole dataset, and says where each doubtful label is written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import label_file
from darknet_py.evaluation.evaluate import Listed
from darknet_py.evaluation.scoring import detected
from darknet_py.evaluation.suspects import LOWEST_CONFIDENCE, Kind, Suspect, averaged, find_suspects, rows_of
from darknet_py.formats.labels import LabelReader, label_paths
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.lists import Locator
from darknet_py.formats.project import Project
from darknet_py.inference.arguments import Size
from darknet_py.inference.model_files import DarknetFiles, ModelFiles
from darknet_py.inference.predictor import Detecting
from darknet_py.inference.tiled_predictor import make_predictor
from darknet_py.project.labelled import for_model, foreign_dataset, is_foreign, lists_in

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
    with _all_images(models[0], data) as (listed, origins):
        suspects = averaged([_suspects(each.load(device, precision), listed) for each in models])
        locator, reader, doubts = Locator(), LabelReader(MOST_CHANNELS), []
        for sample, kind, score, label, box in suspects[:MOST_SHOWN]:
            path = origins.get(sample.image) or label_file(sample.image, locator)
            line = None
            if path and label is not None and path.suffix.lower() == ".txt":
                line = reader.line_of(path, label[1:].tolist())
            boxes = _named(label, listed.names), _named(box, listed.names)
            where = path or label_paths(sample.image)[0]
            doubts.append(Doubt(str(sample.image), kind, round(score, 4), *boxes, str(where), line))
        yield len(listed.samples), doubts


def _suspects(model: Detecting, listed: Listed) -> list[Suspect]:
    predictor = make_predictor(model, thresh=LOWEST_CONFIDENCE)
    findings, columns, found = Findings(), listed.columns or slice(None), []
    for sample, result in detected(predictor, listed.samples, findings.problems.append):
        found.append(rows_of(replace(result, scores=result.scores[:, columns]), len(sample.boxes)))
    findings.report()
    return find_suspects(listed.samples, found, len(listed.names))[:MOST_SHOWN]


@contextmanager
def _all_images(files: ModelFiles, data: Path) -> Iterator[tuple[Listed, dict[Path, Path]]]:
    """With the file that each image's labels come from, where that is not its label file."""
    if is_foreign(data):
        with foreign_dataset(data) as joined:
            origins = {each.image: each.origin for each in joined.copies if each.origin != each.image}
            yield for_model(joined, list(joined.copies), files, data), origins
        return
    lists = lists_in(data, files, "train", "valid", "test")
    samples = {sample.image: sample for listed in lists for sample in listed.samples}
    yield lists[0]._replace(samples=list(samples.values())), {}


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
