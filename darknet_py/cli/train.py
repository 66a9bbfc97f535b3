"""``darknet-py train``."""

from pathlib import Path
from typing import Any

import click

from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH, cfg_and_data, device_options

_COUNT = click.IntRange(min=1)


@click.command()
@click.argument("cfg", type=PATH)
@click.argument("data", type=PATH)
@click.argument("weights", type=PATH, required=False)
@click.option("--clear", "-clear", is_flag=True, help="Count iterations from 0, whatever WEIGHTS have seen.")
@click.option("--map", "-map", is_flag=True, help="Score the validation list, and keep the best weights.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="One seed, one result.")
@click.option("--save-every", type=_COUNT, metavar="N", help="Write the _last weights every N iterations.")
@click.option("--skip-bad", is_flag=True, help="Leave out images that are missing or cannot be read.")
@click.option("--backup", type=PATH, metavar="DIR", help="Where weights go, in place of DATA's folder.")
@click.option("--iterations", type=_COUNT, metavar="N", help="Replace max_batches; burn_in and steps scale.")
@device_options
def train(cfg: Path, data: Path, weights: Path | None, **options: Any) -> None:
    """Train the network of CFG on the images that DATA lists, from scratch or from WEIGHTS."""
    from darknet_py.cli.progress import training_display
    from darknet_py.training.train import train as run

    with training_display() as display:
        result = run(*cfg_and_data(cfg, data), weights, callbacks=[display], **options)
    echo(f"Final weights: {result.paths['final']}")
    if result.best_map is not None:
        echo(f"Best weights:  {result.paths['best']} (mAP@0.5 {result.best_map:.4f})")
    echo(f"Chart:         {result.paths['chart']}")
