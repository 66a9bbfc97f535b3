"""``darknet-py compare``: scores several projects on the same images."""

from pathlib import Path
from typing import Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH
from darknet_py.formats.outputs import Kind


@click.command()
@click.argument("projects", type=PATH, nargs=-1, required=True, metavar="PROJECT...")
@click.option("--out", type=PATH, metavar="DIR", help="Draw their curves in compare.png there.")
@options.json_option
@options.device_options
def compare(projects: tuple[Path, ...], out: Path | None, json_file: Path | None, **flags: Any) -> None:
    """Score projects on images that none of them trained on, and say which differences are sure."""
    from darknet_py.project import comparison

    options.check_json(json_file, Kind.report("compare", "images", "runs"), out, comparison.CHART)
    result = comparison.compare(projects, out=out, **flags)
    options.report(result.lines(), result.as_dict(), json_file)
    if out:
        echo(f"Their curves are in {out / comparison.CHART}.", err=True)
