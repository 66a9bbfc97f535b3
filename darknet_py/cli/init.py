"""``darknet-py init``: makes a project from a labelled dataset."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH
from darknet_py.formats.outputs import Kind
from darknet_py.formats.project import CFG
from darknet_py.system.display import Table

if TYPE_CHECKING:
    from darknet_py.project.recipe.create import Created

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d{1,6}(?:[.,]\d+)?)\s*(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
_LONGEST = 365 * _UNITS["d"]


class Duration(click.ParamType):
    """A length of time, such as 90s or 1h30m."""

    name = "TIME"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip().lower()
        parts = re.findall(_AMOUNT, text) if re.fullmatch(f"(?:{_AMOUNT})+", text) else []
        seconds = sum(float(amount.replace(",", ".")) * _UNITS[unit[0]] for amount, unit in parts)
        if not 0 < seconds <= _LONGEST:
            self.fail(
                f"{value!r} is not a length of time with its unit, such as 90s, 20m or 1h30m.", param, ctx
            )
        return seconds


@click.command()
@click.argument("datasets", type=PATH, nargs=-1, required=True, metavar="DATASET...")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder for the project.")
@click.option(
    "--model", type=PATH, metavar="NAME", help="A shipped model, or a cfg. The default suits the device."
)
@click.option("--weights", type=PATH, metavar="FILE", help="Start from these, in place of a download.")
@click.option(
    "--from", "earlier", type=PATH, metavar="PROJECT", help="Go on from this project's trained model."
)
@options.size_option
@click.option(
    "--tile/--no-tile", default=None, help="Train on windows of large images. init decides by default."
)
@click.option("--time", "seconds", type=Duration(), help="Fit the schedule to this long, such as 20m or 2h.")
@click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, metavar="N", help="Seeds the split (0)."
)
@click.option("--skip-bad", is_flag=True, help="Leave out images that are missing or cannot be read.")
@options.json_option
@options.device_options
def init(datasets: tuple[Path, ...], out: Path, json_file: Path | None, **asked: Any) -> None:
    """Make a project from DATASET, and print the command that trains it.

    DATASET is a folder or a zip of images with YOLO, Ultralytics, Pascal VOC or COCO labels.
    Several are joined by their class names, and a project may be one of them.
    """
    from darknet_py.cli.stopping import machine_flags, typed_words
    from darknet_py.project.recipe.create import create_project
    from darknet_py.project.recipe.draft import InitOptions

    if out.is_dir() or not (
        json_file and json_file.parent == out and json_file.suffix == ".json"
    ):  # That folder is to come.
        options.check_output(json_file, Kind.report("init", "cfg", "data", "command"))
    if json_file and json_file.parent.resolve() == out.resolve() and json_file.suffix != ".json":
        raise click.UsageError("In the project's folder, the name that --json gives must end in .json.")
    if asked["earlier"] and asked["model"]:
        raise click.UsageError("--from keeps the earlier project's network, so it cannot go with --model.")
    project = create_project(datasets, out, InitOptions(**asked))
    for note in project.dataset.notes:
        echo(note, err=True)
    data, flags = project.dataset.data, machine_flags(asked["device"], asked["precision"])
    train: list[str | Path] = ["train", out, *flags]
    result = {"cfg": str(out / CFG), "data": str(data), "command": ["darknet-py", *typed_words(*train)]}
    options.report(_summary(project, train), result, json_file)


def _summary(project: "Created", train: list[str | Path]) -> Iterator[str]:
    from darknet_py.cli.stopping import command_line

    splits, names = project.dataset.splits, project.dataset.names
    counts = (
        f"{split} {len(pictures)} ({sum(len(each.boxes) for each in pictures)} boxes)"
        for split, pictures in splits.items()
    )
    listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
    facts = {"Images": ", ".join(counts), "Classes": f"{len(names)}: {listed}", **project.choices}
    yield from Table(list(facts.items()), "<<").lines()
    yield f"\nTo train:\n{command_line(*train)}"
