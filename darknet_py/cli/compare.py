"""``darknet-py compare``: scores several projects on the same images."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH
from darknet_py.formats import outputs
from darknet_py.system.atomic import write_bytes
from darknet_py.system.display import Table

if TYPE_CHECKING:
    from darknet_py.project.comparison import Comparison


@click.command()
@click.argument("projects", type=PATH, nargs=-1, required=True, metavar="PROJECT...")
@click.option("--out", type=PATH, metavar="DIR", help="Draw their curves in compare.png there.")
@options.json_option
@options.device_options
def compare(
    projects: tuple[Path, ...], out: Path | None, json_file: Path | None, device: str, precision: str
) -> None:
    """Score projects on images that none of them trained on, and say which differences are sure."""
    from darknet_py.project.comparison import compare_projects

    if len(projects) < 2:
        raise click.UsageError("Give two projects or more. For one, use darknet-py map.")
    chart = options.result_in(out, "compare.png", outputs.DRAWING, json_file)
    options.check_output(json_file, outputs.Kind.report("compare", "images", "runs"))
    result = compare_projects(projects, device, precision)
    lists = {"runs": list(map(asdict, result.runs)), "differences": list(map(asdict, result.differences))}
    options.report(_lines(result), {"images": result.images, **lists}, json_file)
    if chart:
        from darknet_py.evaluation import plots

        picture = plots.runs([run.project for run in result.runs], *zip(*result.curves, strict=True))
        write_bytes(chart, outputs.marked_image(picture))
        echo(f"Their curves are in {chart}.", err=True)


def _lines(result: "Comparison") -> Iterator[str]:
    runs = result.runs
    rows = [
        [f"{result.images} images", *(run.project for run in runs)],
        ["mAP@0.5", *(f"{run.map:.3f}" for run in runs)],
        ["mAP@0.5:0.95", *(f"{run.tight_map:.3f}" for run in runs)],
        *(
            [f"  {name}", *("-" if (ap := run.classes[name]) is None else f"{ap:.3f}" for run in runs)]
            for name in runs[0].classes
        ),
        ["Input", *(f"{run.width}x{run.height}" for run in runs)],
        ["ms an image", *(f"{run.milliseconds:.1f}" for run in runs)],
        ["MB of weights", *(f"{run.weights_bytes / 1e6:.1f}" for run in runs)],
    ]
    yield from Table(rows, "<" + ">" * len(runs)).lines()
    yield ""
    for each in result.differences:
        verdict = (
            f"{each.second if each.low > 0 else each.first} is better" if each.sure else "no sure difference"
        )
        span = f"{each.difference:+.3f}, between {each.low:+.3f} and {each.high:+.3f}"
        yield f"{each.second} less {each.first}: {span}: {verdict}."
