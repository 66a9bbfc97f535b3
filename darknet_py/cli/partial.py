"""``darknet-py partial``: saves the first layers of a weights file."""

import logging
from pathlib import Path

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo

log = logging.getLogger(__name__)


@click.command()
@click.argument("cfg", type=options.PATH)
@click.argument("weights", type=options.PATH)
@click.argument("out", type=options.PATH)
@click.argument("layers", type=click.IntRange(min=1))
@options.darknet_options
def partial(cfg: Path, weights: Path, out: Path, layers: int, gpu: int | None, nogpu: bool) -> None:
    """Save the first LAYERS layers of WEIGHTS to OUT, as a start for training with other classes."""
    from darknet_py.layers.architecture import Architecture
    from darknet_py.runtime.model import Model

    architecture = Architecture.load(cfg)
    options.check_output(out, [cfg, weights])
    layers = min(layers, len(architecture.nodes))
    model = Model(architecture, "reference")  # Nothing is run, and this device needs no compiler.
    if (loaded := model.load(weights, partial=True)) < layers:
        log.warning("%s has only the first %d layers. The others get random weights.", weights, loaded)
    model.save(out, layers, seen=0)
    echo(f"Saved layers 0 to {layers - 1} in {out}")
