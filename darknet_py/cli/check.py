"""``darknet-py check``: lists what would stop a training run."""

from pathlib import Path
from typing import Any

import click

from darknet_py.cli import options
from darknet_py.cli.options import PATH
from darknet_py.errors import DarknetError
from darknet_py.formats.outputs import Kind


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
def check(cfg: Path, data: Path | None, json_file: Path | None, **flags: Any) -> None:
    """List everything that would stop training CFG on DATA, describe the boxes, and draw some samples."""
    from darknet_py.dataset.findings import Findings
    from darknet_py.project.checks import check as checking

    cfg, data = options.cfg_and_data(cfg, data) if data else (cfg, None)
    options.check_output(json_file, Kind.report("check", "images", "boxes", "train_images"))
    result = checking.check(cfg, data, **flags)
    options.report(result.lines(), result.as_dict(), json_file)
    if result.problems:
        raise Findings([DarknetError(each) for each in result.problems]).error()
