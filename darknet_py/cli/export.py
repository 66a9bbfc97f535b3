"""``darknet-py export``: saves a detector for other runtimes."""

from importlib.util import find_spec
from pathlib import Path

import click

from darknet_py.cli import options
from darknet_py.cli.console import aligned, echo
from darknet_py.errors import DarknetError
from darknet_py.formats.outputs import ONNX
from darknet_py.system.atomic import write_bytes


@click.command()
@click.argument("cfg", type=options.PATH)
@click.argument("files", type=options.PATH, nargs=-1, metavar="WEIGHTS OUT.onnx")
@click.option("--names", type=options.PATH, metavar="FILE", help="Class names: a .names or .data file.")
@options.size_option
@click.option("--raw", is_flag=True, help="Give the undecoded heads, in place of boxes and scores.")
def export(
    cfg: Path, files: tuple[Path, ...], names: Path | None, size: tuple[int, int] | None, raw: bool
) -> None:
    """Save a detector as an ONNX file, for ONNX Runtime, OpenCV and other runtimes.

    The name of a published model, such as yolov4-tiny, may stand for both CFG and WEIGHTS.
    """
    from darknet_py.inference.arguments import load_detector_cfg
    from darknet_py.inference.names import class_names
    from darknet_py.runtime.model import Model
    from darknet_py.runtime.pretrained import find_weights, published_name

    if len(files) == 1 and (name := published_name(cfg)):
        cfg, files = Path(name), (cfg, *files)
    if len(files) != 2:
        raise click.UsageError("Give CFG WEIGHTS OUT.onnx, or a published model's name and OUT.onnx.")
    weights, out = files
    if out.suffix.lower() != ".onnx":  # Or a forgotten argument could cost somebody their weights.
        raise click.UsageError(
            f"The last argument is the file to write, and must end in .onnx: {str(out)!r} does not."
        )
    if not find_spec("onnx"):
        raise DarknetError('export needs the onnx package. In a checkout, run: pip install ".[onnx]"')
    from darknet_py.export.build import to_onnx

    options.check_output(out, ONNX)
    architecture = load_detector_cfg(cfg, size)
    labels = class_names(names, architecture, weights)
    model = Model(architecture, "reference")  # This device needs no compiler.
    model.load(find_weights(weights))
    exported = to_onnx(model, labels, raw)
    write_bytes(out, exported.SerializeToString())

    rows = []
    for role, described in ("input", exported.graph.input), ("output", exported.graph.output):
        for each in described:
            sides = (side.dim_param or str(side.dim_value) for side in each.type.tensor_type.shape.dim)
            rows.append([role, each.name, f"[{', '.join(sides)}]"])
    echo("\n".join([f"Saved {out}", *(f"  {line}" for line in aligned(rows, "<<<"))]))
