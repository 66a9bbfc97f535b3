"""Scores a detector on labelled images."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.opening import is_data_file, open_dataset
from darknet_py.dataset.seen import scorable
from darknet_py.errors import DarknetError
from darknet_py.evaluation.gap import measure_gap
from darknet_py.evaluation.metrics import Evaluation
from darknet_py.evaluation.scoring import SCORING, Scoring, score, warn_of_absent_classes
from darknet_py.formats.paths import PathLike, as_path, optional_path
from darknet_py.formats.project import Project
from darknet_py.inference.arguments import Size, as_fraction, check_reachable, class_thresholds
from darknet_py.inference.model_files import ModelFiles
from darknet_py.system.progress import listening


def evaluate(
    cfg: PathLike,
    data: PathLike | None = None,
    weights: PathLike | None = None,
    *,
    iou_thresh: float = 0.5,
    points: int = 0,
    thresh: float | Mapping[str | int | None, float] | None = None,
    list_file: PathLike | None = None,
    include_seen: bool = False,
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
    """Score a model on the validation images of any dataset that ``init`` reads, or on ``list_file``.

    A project's folder stands for all three files. ``points`` is the number of recall points: 101 for COCO's
    way, 11 for VOC 2007's, 0 for the whole curve. ``thresh`` changes the counts, never the AP, and may map
    classes to thresholds as for a ``Detector``. ``coco`` adds COCO's figures. ``out`` is a folder for tables,
    plots and the worst images. Images that trained the model are left out, unless ``include_seen`` is given.
    """
    if progress is not None and not callable(progress):
        raise DarknetError(f"progress must be a function of (done, total), not {progress!r}.")
    how = Scoring(
        iou_thresh=iou_thresh,
        points=points,
        thresh=Scoring.thresh if isinstance(thresh, Mapping | None) else as_fraction("thresh", thresh),
        include_seen=include_seen,
        coco=coco,
        out=optional_path("out", out),
        nms=nms,
        tile=tile,
        letterbox=letterbox,
    )
    model, listed = as_path("cfg", cfg), optional_path("list_file", list_file)
    source = optional_path("data", data) or own_data(model)
    with listening(lambda step: progress and progress(step.done, step.total), SCORING):
        files = model, source, optional_path("weights", weights)
        by_class = thresh if isinstance(thresh, Mapping) else {} if thresh is None else None
        return score_files(*files, how, listed, size, device, precision, by_class)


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
    by_class: Mapping[str | int | None, float] | None = None,
) -> Evaluation:
    """Do the work of ``evaluate``. Problems with the model and with the images are reported together."""
    findings, classes = Findings(), None
    with findings.gathering():
        files = ModelFiles.read(cfg, weights, size)
        classes = ClassList.numbered(files.signature.classes, files.path)
        with findings.gathering():
            classes = classes if how.as_darknet else files.classes()
        model = files.load(device, precision)
    with open_dataset(
        data,
        findings=findings,
        model=classes,
        splits=["valid"],
        list_file=list_file,
        as_darknet=how.as_darknet,
    ) as dataset:
        findings.log_warnings()
        samples = listed = dataset.split("valid") or dataset.samples
        if not (how.as_darknet or how.include_seen):
            fix = "Score the model on others, or add --include-seen to see how well it fits these."
            samples = scorable(listed, files.provenance(), list_file or data, fix)
        how = replace(how, labelled_only=cfg.is_dir() or not is_data_file(data))
        if by_class is not None and classes:
            default = max(0.25, model.signature.thresh_inside)
            how = replace(how, thresh=_thresholds(by_class, classes, dataset, default))
        check_reachable(how.thresh, model.signature)
        gap_of = None
        if (project := Project.owning(data)) and not (list_file or how.as_darknet or how.include_seen):
            gap_of = partial(measure_gap, model, classes, files.provenance(), project, how)
        names, left_out = dataset.classes.names, len(listed) - len(samples)
        result = score(model, samples, names, how, dataset.columns, left_out, dataset.as_typed, gap_of)
    warn_of_absent_classes(result, list_file or data)
    return result


def _thresholds(
    by_class: Mapping[str | int | None, float], classes: ClassList, dataset: Dataset, default: float
) -> float | tuple[float, ...]:
    """Return those of the scored classes. The mapping may also name the model's other classes."""
    names = list(classes.names)
    columns = range(len(names)) if dataset.columns is None else dataset.columns
    for column, name in zip(columns, dataset.classes.names, strict=True):
        names[column] = name
    thresh = class_thresholds(by_class, names, default)
    return tuple(thresh[column] for column in columns) if isinstance(thresh, tuple) else thresh
