"""``darknet-py import``: converts a YOLOX from ONNX to Darknet's files."""

from pathlib import Path
from typing import Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo


@click.command("import")
@click.argument("model", type=options.PATH, metavar="MODEL.onnx")
@click.argument("out", type=options.PATH, metavar="OUT.cfg")
@click.option("--names", type=options.PATH, metavar="FILE", help="Class names: a .names or .data file.")
@click.option(
    "--pixels",
    type=click.Choice(["bgr", "rgb", "imagenet"], case_sensitive=False),
    help="What MODEL takes: BGR from 0 to 255, RGB from 0 to 1, or RGB normalised for ImageNet. "
    "The default is the first or the last, by the size of its weights.",
)
def import_model(model: Path, out: Path, names: Path | None, pixels: Any) -> None:
    """Convert a YOLOX model from ONNX to OUT.cfg, OUT.weights and OUT.names, which Darknet reads too."""
    from darknet_py.conversion.importing import files
    from darknet_py.conversion.importing.stem import PIXELS

    result = files.import_model(model, out, names=names, pixels=pixels)
    echo(str(result))
    if not names:
        naming = "numbered" if result.classes[0] == "0" else "named as COCO's"
        echo(f"The file does not name its classes, so they are {naming}. --names gives yours.")
    if not pixels:
        echo(f"By its first weights, the file takes {PIXELS[result.pixels]}. If it does not, give --pixels.")
