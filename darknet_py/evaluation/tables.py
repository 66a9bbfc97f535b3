"""The lines and tables that show an evaluation."""

import shlex
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

from darknet_py.evaluation.coco import CocoScores
from darknet_py.system.display import Block, Table, figure

if TYPE_CHECKING:
    from darknet_py.evaluation.metrics import Evaluation, Gap

_MOST_CLASSES = 10  # That get a threshold of their own, or a row in the table of errors.
_WOULD_HELP = {
    "images": "More images would help: the model does clearly better on those that it has seen.",
    "time": "More time would help, or a larger model: it has not yet learnt all of its training images.",
}


def evaluation_blocks(result: "Evaluation") -> Iterator[Block]:
    rows = [
        (
            each.class_id,
            each.name,
            each.truths,
            figure(each.ap, 4) if each.truths else "-",
            each.tp,
            each.fp,
            each.fn,
        )
        for each in result.classes
        if each.truths or each.fp or not result.labelled_only
    ]
    yield Table([("id", "class", "labels", "AP", "TP", "FP", "FN"), *rows], "><>>>>>")
    yield ""
    left_out = f" ({result.left_out} more left out, since they trained the model)" * bool(result.left_out)
    yield f"{result.images} images{left_out}, {result.truths} labels"
    yield (
        f"Above {result.confidence}: TP {result.tp}, FP {result.fp}, FN {result.fn}, "
        f"precision {result.precision:.3f}, recall {result.recall:.3f}, F1 {result.f1:.3f}"
    )
    if result.best_thresh is not None:
        yield f"Best confidence to detect with: {result.best_thresh}, for F1 {result.best_f1:.3f}"
        own = [f"{each.name}={each.best_thresh}" for each in result.classes if each.best_thresh is not None]
        if 1 < len(own) <= _MOST_CLASSES:
            yield f"For each class: --thresh {shlex.quote(','.join(own))}"
    yield _map_line(result)
    if result.low is not None:
        line = f"95% interval for images like these: mAP {result.low:.3f} to {result.high:.3f}"
        if result.best_thresh_low is not None:
            line += f", best confidence {result.best_thresh_low:g} to {result.best_thresh_high:g}"
        yield line
    if result.gap:
        yield from ("", *_gap_lines(result.gap))
    if result.coco:
        yield from ("", _coco_table(result.coco))
    if result.errors:
        yield from ("", _error_table(result))
    if result.advice:
        yield from ("", "To try:", *(f"- {each}" for each in result.advice))


def _map_line(result: "Evaluation") -> str:
    line = f"mAP@{result.iou_thresh:g} = {result.map:.4f}"
    if result.points:
        line += f" with {result.points} recall points"
    present = sum(each.truths > 0 for each in result.classes)
    if present == len(result.classes):
        return line
    over = (
        "over the 1 class that has labels" if present == 1 else f"over the {present} classes that have labels"
    )
    return f"{line} {over}" if result.labelled_only else f"{line} ({result.map_present:.4f} {over})"


def _gap_lines(gap: "Gap") -> Iterator[str]:
    yield (
        f"For comparison only, {gap.images} of the training images score {gap.training_map:.3f}, "
        f"against {gap.validation_map:.3f} on the unseen ones."
    )
    yield from (_WOULD_HELP[each] for each in gap.would_help)
    if not gap.would_help:
        yield "More time would add little at this IoU, and the gap is too small to call for more images."


def _error_table(result: "Evaluation") -> Table:
    parts = [("all", result.errors, "")]
    parts += [(f"{size} objects", errors, "") for size, errors in (result.errors_by_size or {}).items()]
    for each in result.weakest()[:_MOST_CLASSES]:
        parts.append((each.name, each.errors, ", ".join(Path(image).name for image in each.worst)))
    rows = [[name, *(f"{ap:.3f}" for ap in astuple(lost)), worst] for name, lost, worst in parts if lost]
    heading = ["AP lost to", "missed", "loose box", "wrong class", "duplicate", "background", "worst images"]
    return Table([heading, *rows], "<>>>>><")


def _coco_table(coco: CocoScores) -> Table:
    figures = {
        "AP@[.5:.95]": [coco.ap, coco.ap_small, coco.ap_medium, coco.ap_large],
        "AP50": [coco.ap50],
        "AP75": [coco.ap75],
        "AR1": [coco.ar1],
        "AR10": [coco.ar10],
        "AR100": [coco.ar100, coco.ar_small, coco.ar_medium, coco.ar_large],
    }
    rows = [[name, *(figure(each, 4) for each in row), "", "", ""][:5] for name, row in figures.items()]
    return Table([["COCO", "all", "small", "medium", "large"], *rows], "<>>>>")
