"""``darknet-py map``: scores weights on labelled images."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH
from darknet_py.formats.outputs import Kind

if TYPE_CHECKING:
    from darknet_py.evaluation.metrics import Evaluation


@click.command()
@click.argument("cfg", type=PATH)
@click.argument("data", type=PATH, required=False)
@click.argument("weights", type=PATH, required=False)
@click.option("--iou-thresh", type=options.Fraction(), default=0.5, help="Overlap that makes a match (0.5).")
@click.option("--points", default=0, metavar="N", help="Recall points: 101 as in COCO, or 0 for all (0).")
@click.option(
    "--thresh", type=options.Thresholds(), multiple=True, help="Confidence for TP, FP and FN (0.25)."
)
@click.option("--list", "list_file", type=PATH, metavar="FILE", help="Score these images, not DATA's valid.")
@click.option("--include-seen", is_flag=True, help="Also score the images that trained the model.")
@click.option("--coco", is_flag=True, help="Also give COCO's AP@[.5:.95], by size, and its recalls.")
@click.option("--out", type=PATH, metavar="DIR", help="Write tables, plots and the worst images there.")
@options.nms_option
@options.tile_option
@options.letterbox_option
@options.size_option
@options.json_option
@options.device_options
def map(cfg: Path, data: Path | None, weights: Path | None, json_file: Path | None, **flags: Any) -> None:
    """Score WEIGHTS on DATA's valid list with Darknet's mAP, and say where it is lost.

    A project's folder stands for all three. DATA may also be any dataset that init reads.
    """
    from darknet_py.evaluation.evaluate import evaluate

    files, out = options.model_and_data(cfg, data, weights), flags["out"]
    if out and json_file and out.resolve() in json_file.resolve().parents and json_file.suffix != ".json":
        raise click.UsageError("In the report's folder, the name that --json gives must end in .json.")
    options.check_json(json_file, Kind.report("map", "map", "map_present"), out)
    thresh = {name: value for each in flags.pop("thresh") for name, value in each.items()}
    result = evaluate(*files, thresh=thresh, **flags)
    options.report(result.lines(), result.as_dict(), json_file)
    if out:
        echo(f"Tables, plots and the worst images are in {out}.", err=True)


def darknet_report(result: "Evaluation") -> Iterator[str]:
    """Yield the lines of ``darknet detector map`` that scripts parse, spaces and all."""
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
