"""``darknet-py partial``: saves the first layers of a weights file."""

import io
from pathlib import Path

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.errors import FileError
from darknet_py.formats.outputs import BACKBONE
from darknet_py.formats.project import cfg_of, weights_of
from darknet_py.formats.text import read_bytes
from darknet_py.system.atomic import write_bytes


@click.command()
@click.argument("cfg", type=options.PATH)
@click.argument("weights", type=options.PATH)
@click.argument("out", type=options.PATH)
@click.argument("layers", type=click.IntRange(min=1))
@options.darknet_device_options
@click.option("-dont_show", is_flag=True, hidden=True, expose_value=False)
def partial(cfg: Path, weights: Path, out: Path, layers: int, gpu: int | None, nogpu: bool) -> None:
    """Save the first LAYERS layers of WEIGHTS to OUT, as a start for training with other classes."""
    from darknet_py.dataset.seen import provenance_of, remember_weights
    from darknet_py.layers.architecture import Architecture
    from darknet_py.runtime.model import Model

    cfg, weights = cfg_of(cfg), weights_of(weights)
    architecture = Architecture.load(cfg)
    options.check_output(out, BACKBONE, [cfg, weights])
    layers = min(layers, len(architecture.nodes))
    model = Model(architecture, "reference")  # Nothing is run, and this device needs no compiler.
    if (loaded := model.load(weights, partial=True)) < layers:
        raise FileError(weights, f"this file has only the first {loaded} layers. Ask for no more than those.")
    checksum = model.write(cut := io.BytesIO(), layers, seen=0)
    # Any other backbone looks just like ours, and may be somebody's only copy.
    if out.is_file() and out.stat().st_size and read_bytes(out) != cut.getvalue():
        raise FileError(
            out, "this file holds other weights, so it is not replaced. Move it, or give another."
        )
    write_bytes(out, cut.getvalue())
    if (trained_on := provenance_of(weights, cfg)).images:
        remember_weights([checksum], trained_on)
    echo(f"Saved layers 0 to {layers - 1} in {out}")
