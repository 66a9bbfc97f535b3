"""``darknet-py review``: lists the labels that are probably wrong."""

from pathlib import Path
from typing import Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH
from darknet_py.formats.outputs import Kind


@click.command()
@click.argument("cfg", type=PATH)
@click.argument("data", type=PATH, required=False)
@click.argument("weights", type=PATH, required=False)
@click.option("--out", type=PATH, metavar="DIR", help="Write review.html there, which shows each suspect.")
@options.size_option
@options.json_option
@options.device_options
def review(cfg: Path, data: Path | None, weights: Path | None, json_file: Path | None, **flags: Any) -> None:
    """Find missing boxes, wrong classes, boxes that are off and boxes on nothing, in all of DATA's images.

    A project's folder stands for all three files. No label is changed.
    """
    from darknet_py.project.review import review as reviewing

    files, out = options.model_and_data(cfg, data, weights), flags["out"]
    options.check_json(json_file, Kind.report("review", "images", "suspects"), out, reviewing.PAGE_NAME)
    result = reviewing.review(*files, **flags)
    options.report(result.lines(), result.as_dict(), json_file)
    where = (
        f"They are shown in {out / reviewing.PAGE_NAME}."
        if out
        else "--out DIR writes a page that shows them."
    )
    echo(where, err=True)
