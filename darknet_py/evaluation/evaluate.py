"""Scores a detector on the labelled images that a .data file lists."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.difficult import with_difficult
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import Sample, declared_classes, read_class_names, read_samples, renumbered
from darknet_py.errors import DarknetError, FileError
from darknet_py.evaluation.metrics import Evaluation
from darknet_py.evaluation.scoring import SCORING, Scoring, score, warn_of_absent_classes
from darknet_py.formats.data import read_data
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.names import read_names, shared_classes
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.formats.project import Project, data_of
from darknet_py.inference.arguments import Size
from darknet_py.inference.model_files import ModelFiles
from darknet_py.system.progress import listening

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    """Labelled images, and the classes that their ids stand for."""

    samples: list[Sample]
    names: list[str]
    path: Path
    columns: list[int] | None = None  # The model's id for each class, unless they are the model's own.


def evaluate(
    cfg: PathLike,
    data: PathLike | None = None,
    weights: PathLike | None = None,
    *,
    iou_thresh: float = 0.5,
    points: int = 0,
    thresh: float = 0.25,
    list_file: PathLike | None = None,
    coco: bool = False,
    out: PathLike | None = None,
    size: Size | None = None,
    nms: float | None = None,
    tile: bool | None = None,
    letterbox: bool | None = None,
    device: str = "auto",
    precision: str = "auto",
    progress: Callable[[int, int], object] | None = None,
) -> Evaluation:
    """Darknet's mAP on the .data file's ``valid`` list, or on ``list_file``.

    A project's folder stands for all three files. ``points`` is the number of recall points: 101 for COCO's
    way, 11 for VOC 2007's, 0 for the whole curve. ``thresh`` changes the counts, never the AP. ``coco`` adds
    COCO's figures. ``out`` is a folder for tables, plots and the worst images.
    """
    if progress is not None and not callable(progress):
        raise DarknetError(f"progress must be a function of (done, total), not {progress!r}.")
    given = {"data": data, "weights": weights, "list_file": list_file, "out": out}
    paths = {name: as_path(name, value) for name, value in given.items() if value is not None}
    finding = {"nms": nms, "tile": tile, "letterbox": letterbox, "out": paths.get("out")}
    how = Scoring(iou_thresh=iou_thresh, points=points, thresh=thresh, coco=coco, **finding)  # type: ignore[arg-type]
    model = as_path("cfg", cfg)
    with listening(lambda step: progress and progress(step.done, step.total), SCORING):
        listing = paths.get("data") or own_data(model)
        return score_files(
            model, listing, paths.get("weights"), how, paths.get("list_file"), size, device, precision
        )


def own_data(model: Path) -> Path:
    if project := Project.named_by(model):
        return project.data
    raise DarknetError(f"{model} is no project's folder, so the labelled images must be given too.")


def score_files(
    cfg: Path,
    data: Path,
    weights: Path | None,
    how: Scoring,
    list_file: Path | None = None,
    size: Size | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Evaluation:
    """``evaluate``. What is wrong with the model and with the images is told at once."""
    findings, files = Findings(), None
    with findings.gathering():
        files = ModelFiles.read(cfg, weights, size)
        model = files.load(device, precision)
    with findings.gathering():
        listed = read_listed(data_of(data), files, findings, list_file, as_darknet=how.as_darknet)
    findings.report()
    result = score(model, listed.samples, listed.names, how, listed.columns)
    warn_of_absent_classes(result, listed.path)
    return result


def read_listed(
    path: Path,
    files: ModelFiles | None,
    findings: Findings,
    list_file: Path | None = None,
    key: str = "valid",
    as_darknet: bool = False,
) -> Listed:
    """One list of a .data file. Its classes are matched to the model's by name, where both have names."""
    data, names = read_data(path, as_darknet), list[str]()
    own = None
    if files and not as_darknet:
        with findings.gathering():
            own = files.own_names()
    classes = files.signature.classes if files else declared_classes(data) or MOST_CHANNELS
    if own and data.has("names") and shared_classes(theirs := read_names(data.path_of("names")), own):
        classes = len(theirs)
    elif own and data.has("names"):
        own = None  # The .data file has other words for all of them.
    if files and data.has("names"):
        with findings.gathering():
            names = read_class_names(data, classes, files.path)
    elif data.integer("classes", classes) != classes:
        raise data.error("classes", f"disagrees with the cfg's classes={classes}. Make them the same.")
    listed = list_file or data.path_of(key)
    samples = read_samples(
        listed, classes, names=names, folders=[path.parent], as_darknet=as_darknet, findings=findings
    )
    if not (list_file or findings.problems) and key == "valid":
        samples = with_difficult(samples, data, classes)
    if not (names and own):
        return Listed(samples, names or own or [str(class_id) for class_id in range(classes)], listed)
    return in_shared_classes(samples, names, own, data.path_of("names"))._replace(path=listed)


def in_shared_classes(samples: list[Sample], names: Sequence[str], own: Sequence[str], where: Path) -> Listed:
    """The samples with the boxes of the classes that a model with the names ``own`` has too, in its order."""
    ids = shared_classes(names, own)
    if list(ids.values()) == list(range(len(own))) == list(range(len(names))):
        return Listed(samples, list(names), where)
    if not ids:
        problem = f"none of its classes ({_some(names)}) is one of the model's ({_some(own)})."
        raise FileError(where, f"{problem} Give each class the name that the model has for it.")
    if lacking := [name for index, name in enumerate(names) if index not in ids]:
        log.warning(
            "The model lacks %d classes of %s, which are left out: %s.", len(lacking), where, _some(lacking)
        )
    columns = sorted(set(ids.values()))
    places = {column: place for place, column in enumerate(columns)}
    table = [places[ids[index]] if index in ids else -1 for index in range(len(names))]
    return Listed(
        [renumbered(each, table) for each in samples], [own[each] for each in columns], where, columns
    )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + ", ..." * (len(names) > 8)
