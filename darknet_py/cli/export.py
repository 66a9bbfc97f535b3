"""``darknet-py export``: saves a detector for other runtimes."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.system.display import Table

if TYPE_CHECKING:
    from darknet_py.conversion.shrinking import Int8Report


@click.command()
@click.argument("cfg", type=options.PATH)
@click.argument("files", type=options.PATH, nargs=-1, metavar="[WEIGHTS] OUT")
@click.option("--names", type=options.PATH, metavar="FILE", help="Class names: a .names or .data file.")
@options.size_option
@click.option("--raw", is_flag=True, help="Give the undecoded heads, in place of boxes and scores.")
@click.option("--nms", is_flag=True, help="Put the threshold and the suppression in the ONNX file.")
@click.option("--thresh", type=options.Fraction(), help="With --nms, the lowest confidence to keep (0.25).")
@click.option("--iou-thresh", type=options.Fraction(), help="With --nms, the overlap that suppresses (0.45).")
@click.option("--half", is_flag=True, help="Store the weights as float16.")
@click.option(
    "--int8", type=options.PATH, metavar="DATA", help="Quantise, calibrating on these labelled images."
)
@click.option("--opset", type=int, metavar="N", help="The ONNX opset (11, or 13 with --int8).")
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
    echo(f"Saved {' and '.join(map(str, result.files))}")
    rows = [
        [f"  {role}", name, f"[{', '.join(map(str, shape))}]"]
        for role, shapes in (("input", result.inputs), ("output", result.outputs))
        for name, shape in shapes.items()
    ]
    echo("\n".join(Table(rows, "<<<").lines()))
    if result.int8:
        echo("\n".join(_int8_lines(result.int8)))
    else:
        echo(f"Checked against darknet-py's own outputs: they differ by {result.error:.0e}.")


def _int8_lines(report: "Int8Report") -> Iterator[str]:
    kept = f"The first {report.float_convolutions} convolutions and the decoding stay in float32."
    yield f"Calibrated on {report.calibration_images} images. {kept}\n"
    rows = [
        [name, f"{each.size / 1e6:.2f} MB", f"{1000 * each.seconds:.1f} ms", f"{each.map:.4f}"]
        for name, each in (("float32", report.before), ("int8", report.after))
    ]
    heading = ["", "size", "time here", f"mAP@0.5 on {report.scored_images} other images"]
    yield from Table([heading, *rows], "<>>>").lines()
