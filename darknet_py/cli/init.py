"""``darknet-py init``: makes a project from a labelled dataset."""

import re
from pathlib import Path
from typing import Any

import click

from darknet_py.cli import options
from darknet_py.cli.options import PATH
from darknet_py.formats.outputs import Kind
from darknet_py.formats.project import RECORD


@click.command()
@click.argument("datasets", type=PATH, nargs=-1, required=True, metavar="DATASET...")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder for the project.")
@click.option(
    "--model", type=PATH, metavar="NAME", help="A shipped model, or a cfg. The default suits the device."
)
@click.option("--weights", type=PATH, metavar="FILE", help="Start from these, in place of a download.")
@click.option(
    "--from", "earlier", type=PATH, metavar="PROJECT", help="Go on from this project, or a published model."
)
@click.option("--keep", multiple=True, metavar="A,B", help="Go on detecting these of the start's classes.")
@click.option("--classes", multiple=True, metavar="A,B", help="Keep only these classes, in this order.")
@click.option("--rename", multiple=True, metavar="OLD=NEW", help="Rename a class, or merge it into another.")
@options.size_option
@click.option(
    "--tile/--no-tile", default=None, help="Train on windows of large images. init decides by default."
)
@click.option("--time", metavar="TIME", help="Fit the schedule to this long, such as 20m or 2h.")
@click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, metavar="N", help="Seeds the split (0)."
)
@click.option("--skip-bad", is_flag=True, help="Leave out images that are missing or cannot be read.")
@options.json_option
@options.device_options
def init(datasets: tuple[Path, ...], out: Path, json_file: Path | None, **asked: Any) -> None:
    """Make a project from DATASET, and print the command that trains it.

    DATASET is a folder or a zip of images with labels, as a labelling program exports them.
    Several are joined by their class names, and a project may be one of them.
    """
    from darknet_py.project import initialising

    inside = json_file and json_file.parent.resolve() == out.resolve()
    if json_file and inside and (json_file.suffix != ".json" or json_file.name.lower() == RECORD):
        raise click.UsageError(
            f"In the project's folder, the name that --json gives must end in .json, and not be {RECORD}."
        )
    if out.is_dir() or not inside:
        options.check_output(json_file, Kind.report("init", "cfg", "data", "command"))
    asked["classes"], asked["rename"] = (
        ",".join(asked["classes"]) if asked["classes"] else None,
        _renames(asked["rename"]),
    )
    project = initialising.init(datasets, out, **asked)
    options.report(project.lines(), project.as_dict(), json_file)


def _renames(flags: tuple[str, ...]) -> dict[str, str]:
    """A flag may hold several pairs, with commas between them."""
    renames: dict[str, str] = {}
    for pair in (
        pair for flag in flags for pair in (re.split("[,;]", flag) if flag.count("=") > 1 else [flag])
    ):
        old, equals, new = (part.strip() for part in pair.partition("="))
        if not equals or renames.setdefault(old, new) != new:
            raise click.UsageError(f"--rename takes OLD=NEW, with one new name for each class, not {pair!r}.")
    return renames
