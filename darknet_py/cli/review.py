"""``darknet-py review``: lists the labels that are probably wrong."""

from dataclasses import asdict
from pathlib import Path

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH
from darknet_py.formats.outputs import Kind
from darknet_py.system.atomic import write_bytes
from darknet_py.system.display import Table

_PRINTED = 20


@click.command()
@click.argument("cfg", type=PATH)
@click.argument("data", type=PATH, required=False)
@click.argument("weights", type=PATH, required=False)
@click.option("--out", type=PATH, metavar="DIR", help="Write review.html there, which shows each suspect.")
@options.size_option
@options.json_option
@options.device_options
def review(
    cfg: Path,
    data: Path | None,
    weights: Path | None,
    out: Path | None,
    size: tuple[int, int] | None,
    json_file: Path | None,
    device: str,
    precision: str,
) -> None:
    """Find missing boxes, wrong classes, boxes that are off and boxes on nothing, in all of DATA's images.

    A project's folder stands for all three files. No label is changed.
    """
    from darknet_py.project.review.doubts import in_words, place_of, reviewers, reviewing
    from darknet_py.project.review.page import PAGE, review_page

    cfg, data, weights = options.model_and_data(cfg, data, weights)
    models = reviewers(cfg, weights, size)
    page = options.result_in(out, "review.html", PAGE, json_file)
    options.check_output(json_file, Kind.report("review", "images", "suspects"))
    with reviewing(models, data, device, precision) as (images, doubts):
        if page:
            write_bytes(page, review_page(doubts, images))
    rows = [(f"{each.score:.2f}", place_of(each), in_words(each)) for each in doubts[:_PRINTED]]
    total = f"{len(doubts)} suspects in {len({each.image for each in doubts})} of {images} images."
    lines = [*Table([("score", "to mend", ""), *rows], "><<").lines(), total] if doubts else [total]
    options.report(lines, {"images": images, "suspects": list(map(asdict, doubts))}, json_file)
    echo(f"They are shown in {page}." if page else "--out DIR writes a page that shows them.", err=True)
