"""``darknet-py export``: saves a detector for other runtimes."""

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace as Flags
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import aligned, echo
from darknet_py.errors import FileError
from darknet_py.formats import outputs
from darknet_py.system.extras import require

if TYPE_CHECKING:
    from darknet_py.conversion.files import Export
    from darknet_py.conversion.shrinking import Shrunk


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
    from darknet_py.inference.model_files import EXPORTED, DarknetFiles
    from darknet_py.runtime.model import Model
    from darknet_py.runtime.pretrained import find_weights

    if len(files) not in (1, 2):
        raise click.UsageError(
            "Give CFG WEIGHTS OUT.onnx, or a project or a published model's name and OUT.onnx."
        )
    flags, out = Flags(**given), files[-1]
    if out.suffix.lower() not in EXPORTED:  # Or a forgotten argument could cost somebody their weights.
        raise click.UsageError(
            f"The last argument is the file to write, and must end in .onnx or .param: {str(out)!r} does not."
        )
    _check(flags, out)
    from darknet_py.conversion.files import ExportOptions, exported

    source = DarknetFiles.read(cfg, files[0] if len(files) == 2 else None, flags.size)
    names = source.names(flags.names)
    model = Model(source.architecture, "reference")  # This device needs no compiler.
    model.load(find_weights(source.weights))
    asked = ExportOptions(
        **{key: value for key, value in given.items() if hasattr(ExportOptions, key) and value is not None}
    )
    if flags.int8:
        from darknet_py.conversion.shrinking import in_int8
        from darknet_py.project.labelled import calibration_images

        with calibration_images(source, flags.int8) as (samples, unseen):
            shrunk = in_int8(model, names, out, asked, samples, unseen)
        result, notes = shrunk.export, list(_comparison(shrunk, len(unseen.samples)))
    else:
        result = exported(model, names, out, asked)
        notes = [f"Checked against darknet-py's own outputs: they differ by {result.error:.0e}."]
    result.write()
    echo("\n".join([f"Saved {' and '.join(map(str, reversed(result.files)))}", *_tensors(result), *notes]))


def _check(flags: Flags, out: Path) -> None:
    for first, second in ("raw", "nms"), ("raw", "int8"), ("half", "int8"):
        if getattr(flags, first) and getattr(flags, second):
            raise click.UsageError(f"--{first} cannot go with --{second}.")
    if not flags.nms and (flags.thresh, flags.iou_thresh) != (None, None):
        raise click.UsageError(
            "--thresh and --iou-thresh are for --nms. Without it, the file gives every box."
        )
    if out.suffix.lower() == ".onnx":
        require("export", "onnx", "onnx", "onnxruntime")
        options.check_output(out, outputs.ONNX)
        return
    if flags.nms or flags.int8 or flags.opset is not None:
        raise click.UsageError("--nms, --int8 and --opset are for ONNX. Leave them out, or write OUT.onnx.")
    require("export to NCNN", "ncnn", "onnx", "ncnn")
    options.check_output(out, outputs.NCNN)
    if (weights := out.with_suffix(".bin")).exists() and not (
        out.is_file() and weights.is_file() and _ours(out, weights)
    ):
        raise FileError(
            weights,
            "this is not from an earlier export, so it is not replaced. Move it, or give another name.",
        )


def _ours(layers: Path, weights: Path) -> bool:
    from hashlib import sha256

    from darknet_py.formats.text import read_bytes

    return sha256(read_bytes(weights)).hexdigest().encode() in read_bytes(layers)


def _tensors(result: "Export") -> Iterator[str]:
    rows, first = [], len(result.files) - 1  # NCNN has no batch.
    for role, described in ("input", result.graph.graph.input), ("output", result.graph.graph.output):
        for each in described:
            sides = (
                side.dim_param or str(side.dim_value) for side in each.type.tensor_type.shape.dim[first:]
            )
            rows.append([role, each.name, f"[{', '.join(sides)}]"])
    return (f"  {line}" for line in aligned(rows, "<<<"))


def _comparison(shrunk: "Shrunk", scored: int) -> Iterator[str]:
    kept = f"The first {shrunk.in_float} convolutions and the decoding stay in float32."
    yield f"Calibrated on {shrunk.calibrated_on} images. {kept}\n"
    rows = [
        [name, f"{each.size / 1e6:.2f} MB", f"{1000 * each.seconds:.1f} ms", f"{each.map:.4f}"]
        for name, each in (("float32", shrunk.before), ("int8", shrunk.after))
    ]
    yield from aligned([["", "size", "time here", f"mAP@0.5 on {scored} other images"], *rows], "<>>>")
