"""``darknet-py export``: saves a detector for other runtimes."""

from pathlib import Path
from typing import Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo


@click.command()
@click.argument("cfg", type=options.PATH)
@click.argument("files", type=options.PATH, nargs=-1, metavar="[WEIGHTS] OUT")
@click.option("--names", type=options.PATH, metavar="FILE", help="Class names: a .names or .data file.")
@options.size_option
@click.option("--raw", is_flag=True, help="Give the undecoded heads, in place of boxes and scores.")
@click.option("--nms", is_flag=True, help="Put the threshold and the suppression in the ONNX file.")
@click.option("--thresh", type=options.Fraction(), help="With --nms, the lowest confidence to keep (0.25).")
@click.option("--iou-thresh", type=options.Fraction(), help="With --nms, the overlap that suppresses (0.45).")
@options.max_objects_option
@click.option("--half", is_flag=True, help="Store the weights as float16.")
@click.option(
    "--int8", type=options.PATH, metavar="DATA", help="Quantise, calibrating on these labelled images."
)
@click.option("--opset", type=int, metavar="N", help="The ONNX opset (11, or 13 with --int8).")
@options.labelmap_option
def export(cfg: Path, files: tuple[Path, ...], **given: Any) -> None:
    """Save a detector for ONNX Runtime and OpenCV as OUT.onnx, or for NCNN as OUT.param and OUT.bin.

    CFG needs no WEIGHTS if it is a project's folder or a published model's name, such as yolov4-tiny.
    """
    from darknet_py.project import exporting

    if len(files) not in (1, 2):
        raise click.UsageError(
            "Give CFG WEIGHTS OUT.onnx, or a project or a published model's name and OUT.onnx."
        )
    result = exporting.export(cfg, *files[:-1], out=files[-1], **given)
    echo(str(result))
