"""``darknet-py map``: scores weights on labelled images."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import aligned, echo
from darknet_py.cli.options import PATH
from darknet_py.formats.outputs import Kind

if TYPE_CHECKING:
    from darknet_py.evaluation.coco import CocoScores
    from darknet_py.evaluation.metrics import Evaluation

_WEAKEST = 10  # The classes whose losses are printed.


@click.command()
@click.argument("cfg", type=PATH)
@click.argument("data", type=PATH, required=False)
@click.argument("weights", type=PATH, required=False)
@click.option("--iou-thresh", type=options.Fraction(), default=0.5, help="Overlap that makes a match (0.5).")
@click.option("--points", default=0, metavar="N", help="Recall points: 101 as in COCO, or 0 for all (0).")
@click.option("--thresh", type=options.Fraction(), default=0.25, help="Confidence for TP, FP and FN (0.25).")
@click.option("--list", "list_file", type=PATH, metavar="FILE", help="Score these images, not DATA's valid.")
@click.option("--coco", is_flag=True, help="Also give COCO's AP@[.5:.95], by size, and its recalls.")
@click.option("--out", type=PATH, metavar="DIR", help="Write tables, plots and the worst images there.")
@options.nms_option
@options.tile_option
@options.letterbox_option
@options.size_option
@options.json_option
@options.device_options
def map(
    cfg: Path,
    data: Path | None,
    weights: Path | None,
    list_file: Path | None,
    size: tuple[int, int] | None,
    json_file: Path | None,
    device: str,
    precision: str,
    **settings: Any,
) -> None:
    """Score WEIGHTS on DATA's valid list with Darknet's mAP, and say where it is lost.

    A project's folder stands for all three. DATA may also be any dataset that init reads.
    """
    from darknet_py.evaluation.evaluate import score_files
    from darknet_py.evaluation.scoring import Scoring
    from darknet_py.inference.model_files import ModelFiles
    from darknet_py.project.labelled import is_foreign, score_dataset
    from darknet_py.system.atomic import make_folder

    cfg, data, weights = options.model_and_data(cfg, data, weights)
    out, how = settings["out"], Scoring(**settings)
    if out and json_file and json_file.parent == out:
        make_folder(out)
    if out and json_file and out.resolve() in json_file.resolve().parents and json_file.suffix != ".json":
        raise click.UsageError("In the report's folder, the name that --json gives must end in .json.")
    options.check_output(json_file, Kind.report("map", "map", "map_present"))
    if not is_foreign(data):
        result = score_files(cfg, data, weights, how, list_file, size, device, precision)
    elif list_file:
        raise click.UsageError("--list goes with a .data file or a project, whose classes its labels have.")
    else:
        result = score_dataset(ModelFiles.read(cfg, weights, size), data, how, device, precision)
    options.report(_table(result), asdict(result), json_file)
    if out:
        echo(f"Tables, plots and the worst images are in {out}.", err=True)


def _table(result: "Evaluation") -> Iterator[str]:
    width = max(len("class"), *(len(each.name) for each in result.classes))
    yield f"  id  {'class':{width}}  labels      AP      TP      FP      FN"
    for each in result.classes:
        ap = f"{each.ap:.4f}" if each.truths else "-"
        yield f"{each.class_id:4}  {each.name:{width}}{each.truths:8}{ap:>8}{each.tp:8}{each.fp:8}{each.fn:8}"
    yield f"\n{result.images} images, {result.truths} labels"
    yield (
        f"Above confidence {result.thresh:g}: TP {result.tp}, FP {result.fp}, FN {result.fn}, "
        f"precision {result.precision:.3f}, recall {result.recall:.3f}, F1 {result.f1:.3f}"
    )
    if result.best_thresh is not None:
        best = f"{result.best_thresh}, for F1 {result.best_f1:.3f}"
        yield f"Best confidence to detect with: {best}"
        own = [each for each in result.classes if each.best_thresh is not None]
        if 1 < len(own) <= _WEAKEST:
            named = (f"{each.name}={each.best_thresh}" for each in own)
            yield f"For each class: --thresh {shlex.quote(','.join(named))}"
    line = f"mAP@{result.iou_thresh:g} = {result.map:.4f}"
    if result.points:
        line += f" with {result.points} recall points"
    if (present := sum(each.truths > 0 for each in result.classes)) < len(result.classes):
        line += f" ({result.map_present:.4f} over the {present} classes that have labels)"
    yield line
    if result.coco:
        yield from _coco_table(result.coco)
    yield from _error_table(result)
    if result.advice:
        yield "\n".join(["\nTo try:", *(f"- {each}" for each in result.advice)])


def _error_table(result: "Evaluation") -> Iterator[str]:
    present = sorted((each for each in result.classes if each.truths), key=lambda each: each.ap)[:_WEAKEST]
    lines = [
        ("all", result.errors, ""),
        *((f"{size} objects", each, "") for size, each in (result.errors_by_size or {}).items()),
    ]
    lines += [
        (each.name, each.errors, ", ".join(Path(image).name for image in each.worst)) for each in present
    ]
    rows = [
        [name, *(f"{value:.3f}" for value in astuple(errors)), worst]
        for name, errors, worst in lines
        if errors
    ]
    heading = ["AP lost to", "missed", "loose box", "wrong class", "duplicate", "background", "worst images"]
    yield ""
    yield from aligned([heading, *rows], "<>>>>><")


def _coco_table(coco: "CocoScores") -> Iterator[str]:
    def shown(*values: float | None) -> list[str]:
        return ["-" if value is None else f"{value:.4f}" for value in values]

    rows = [
        ["COCO", "all", "small", "medium", "large"],
        ["AP@[.5:.95]", *shown(coco.ap, coco.ap_small, coco.ap_medium, coco.ap_large)],
        ["AP50", *shown(coco.ap50), "", "", ""],
        ["AP75", *shown(coco.ap75), "", "", ""],
        ["AR1", *shown(coco.ar1), "", "", ""],
        ["AR10", *shown(coco.ar10), "", "", ""],
        ["AR100", *shown(coco.ar100, coco.ar_small, coco.ar_medium, coco.ar_large)],
    ]
    yield ""
    yield from aligned(rows, "<>>>>")


def darknet_report(result: "Evaluation") -> Iterator[str]:
    """The lines of ``darknet detector map`` that scripts parse, spaces and all."""
    yield f"\n detections_count = {result.detections}, unique_truth_count = {result.truths}  "
    for each in result.classes:
        counts = f"(TP = {each.tp}, FP = {each.fp})"
        yield f"class_id = {each.class_id}, name = {each.name}, ap = {each.ap:.2%}   \t {counts} "
    start = f" for conf_thresh = {result.thresh:.2f},"
    rates = f"precision = {result.precision:.2f}, recall = {result.recall:.2f}, F1-score = {result.f1:.2f}"
    yield f"\n{start} {rates} "
    counts = f"TP = {result.tp}, FP = {result.fp}, FN = {result.fn}"
    yield f"{start} {counts}, average IoU = {100 * result.average_iou:.2f} % "
    method = f"{result.points} Recall-points" if result.points else "Area-Under-Curve for each unique Recall"
    yield f"\n IoU threshold = {100 * result.iou_thresh:2.0f} %, used {method} "
    mean = f"{result.map:f}, or {100 * result.map:.2f} %"
    yield f" mean average precision (mAP@{result.iou_thresh:.2f}) = {mean} "
