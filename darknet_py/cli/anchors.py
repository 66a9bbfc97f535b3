"""``darknet-py anchors``: fits anchors to a dataset's boxes."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import click

from darknet_py.cli import options
from darknet_py.formats.outputs import Kind
from darknet_py.formats.project import data_of

MOST_ANCHORS = 1000
_LARGEST_GRID = 32  # A width this small is a [region] layer's grid, where fractions of a cell matter.


@click.command()
@click.argument("data", type=options.PATH)
@click.option("--count", type=click.IntRange(1, MOST_ANCHORS), default=9, help="The cfg's num (9).")
@click.option("--size", type=options.Size(), default="416", help="The network's input size (416).")
@options.json_option
def anchors(data: Path, count: int, size: tuple[int, int], json_file: Path | None) -> None:
    """Fit anchors to the boxes of DATA's train list, and print the cfg lines for them."""
    from darknet_py.dataset.anchors import dataset_anchors
    from darknet_py.formats.data import read_data

    options.check_output(json_file, Kind.report("anchors", "anchors", "average_iou"))
    found = dataset_anchors(read_data(data_of(data)), count, size)
    lines = [
        f"# For {size[0]}x{size[1]}. Mean IoU of each box with its best anchor: {found.average_iou:.3f}",
        f"anchors = {anchor_pairs(found.anchors, size[0])}",
        f"num = {count}",
    ]
    options.report(lines, asdict(found), json_file)


def anchor_pairs(pairs: Iterable[Sequence[float]], width: int) -> str:
    if width <= _LARGEST_GRID:
        return ", ".join(f"{w:.4f},{h:.4f}" for w, h in pairs)
    return ", ".join(f"{max(w, 1):3.0f},{max(h, 1):3.0f}" for w, h in pairs)
