"""``darknet-py check``: lists what would stop a training run."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli import options
from darknet_py.cli.options import PATH
from darknet_py.formats.outputs import DRAWING, Kind, check_replaceable
from darknet_py.system.display import Table

if TYPE_CHECKING:
    from darknet_py.project.checks.audit import Audit
    from darknet_py.project.checks.statistics import BoxSizes


@click.command()
@click.argument("cfg", type=PATH)
@click.argument("data", type=PATH, required=False)
@click.argument("weights", type=PATH, required=False)
@click.option("--clear", is_flag=True, help="Check for a run with --clear.")
@click.option("--skip-bad", is_flag=True, help="Check for a run with --skip-bad.")
@click.option("--backup", type=PATH, metavar="DIR", help="Check for a run with this backup folder.")
@click.option("--iterations", type=click.IntRange(min=1), metavar="N", help="Check for a run of this length.")
@click.option(
    "--sheet", type=PATH, default="augmented.jpg", metavar="FILE", help="For the samples (augmented.jpg)."
)
@options.json_option
@options.device_options
def check(cfg: Path, data: Path | None, sheet: Path, json_file: Path | None, **flags: Any) -> None:
    """List everything that would stop training CFG on DATA, describe the boxes, and draw some samples."""
    from darknet_py.project.checks.audit import audit
    from darknet_py.training.settings import Settings

    cfg, data = options.cfg_and_data(cfg, data) if data else (cfg, None)
    if sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise click.UsageError(f"--sheet takes a .jpg or .png file, not {sheet}.")
    options.check_output(json_file, Kind.report("check", "images", "boxes", "train_images"))
    check_replaceable(sheet, DRAWING, "Move it, or give --sheet another file.")
    report, error = audit(
        replace(Settings.of(cfg=cfg, data=data, **flags), map=True, given=frozenset()), sheet
    )
    options.report(_lines(report), asdict(report), json_file)
    if error:
        raise error


def _lines(report: "Audit") -> Iterator[str]:
    tested = f"{report.test_images} for testing, " if report.test_images else ""
    yield (
        f"{report.images} images, {report.boxes} boxes: {report.train_images} images for training, "
        f"{report.valid_images} for validation, {len(report.in_both_lists)} in both, {tested}"
        f"{report.background_images} with no box."
    )
    if report.boxes:
        heading = ("id", "class", "train", "valid", "test")[: 5 if report.test_images else 4]
        rows = [tuple(map(str, asdict(each).values()))[: len(heading)] for each in report.classes]
        yield ""
        yield from Table([heading, *rows], "><>>>"[: len(heading)]).lines()
    if report.box_sizes:
        yield from _size_lines(report.box_sizes)
    if report.sheet:
        yield f"\nSamples as training sees them: {report.sheet}"
    if not report.problems:
        warnings = len(report.warnings)
        yield (
            "No problems." if not warnings else f"No problems, and {warnings} warning{'s' * (warnings > 1)}."
        )


def _size_lines(sizes: "BoxSizes") -> Iterator[str]:
    yield "\nTraining boxes, in pixels of the {}x{} input:".format(*sizes.input)
    sides = {"width": sizes.widths, "height": sizes.heights}
    rows = [(side, *(f"{value:.0f}" for value in values)) for side, values in sides.items()]
    yield from Table([("", "least", "5%", "median", "95%", "most"), *rows], "<>>>>>").lines()
    yield f"{sizes.below_stride} are smaller than a cell of the finest grid, {sizes.finest_stride} pixels.\n"
    rows = [(f"{each.width:g}x{each.height:g}", str(each.layer), str(each.boxes)) for each in sizes.anchors]
    yield from Table([("anchor", "layer", "boxes"), *rows], ">>>").lines()
    yield f"Mean IoU of each box with its best anchor: {sizes.average_iou:.2f}"
