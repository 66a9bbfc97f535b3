"""``darknet-py train``: trains a network."""

from pathlib import Path
from time import perf_counter
from typing import Any

import click
from click.core import ParameterSource

from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH, cfg_and_data, device_options
from darknet_py.cli.ranks import Gpus, Repeatable, on_ranks

_COUNT = click.IntRange(min=1)


@click.command(cls=Repeatable)
@click.argument("cfg", type=PATH)
@click.argument("data", type=PATH, required=False)
@click.argument("weights", type=PATH, required=False)
@click.option("--clear", "-clear", is_flag=True, help="Count iterations from 0, whatever WEIGHTS have seen.")
@click.option("--resume", is_flag=True, help="Continue the run in the backup folder, or start it.")
@click.option("--map", "-map", is_flag=True, help="Score the validation list, and keep the best weights.")
@click.option("--map-every", type=_COUNT, metavar="N", help="Score every N iterations; implies --map.")
@click.option(
    "--patience", type=_COUNT, metavar="N", help="Stop when N scorings bring no rise; implies --map."
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="One seed, one result (0).")
@click.option("--save-every", type=_COUNT, metavar="N", help="Write the _last weights every N iterations.")
@click.option("--skip-bad", is_flag=True, help="Leave out images that are missing or cannot be read.")
@click.option("--backup", type=PATH, metavar="DIR", help="Where weights go, in place of DATA's folder.")
@click.option("--iterations", type=_COUNT, metavar="N", help="Replace max_batches; burn_in and steps scale.")
@click.option("--time", metavar="T", help="End within T, such as 20m; the schedule is fitted.")
@click.option("--gpus", type=Gpus(), help="Train on these GPUs, with the same result as on one.")
@device_options
def train(cfg: Path, data: Path | None, weights: Path | None, **options: Any) -> None:
    """Train the network of CFG on the images that DATA lists, from scratch or from WEIGHTS.

    A project's folder stands for all three, and turns --map on.
    """
    began = perf_counter()  # Before the imports, which take seconds.
    from darknet_py.cli.progress import TrainingDisplay
    from darknet_py.cli.stopping import run_or_stop
    from darknet_py.training.settings import Settings
    from darknet_py.training.trainer import Trainer

    cfg, data = cfg_and_data(cfg, data) if data else (cfg, None)
    with on_ranks(options["device"], options["gpus"] or ()) as comm:
        with comm.collective():
            settings = Settings.of(cfg=cfg, data=data, weights=weights, **typed(options))
        trainer = Trainer(settings, [TrainingDisplay()], began)
        result = run_or_stop(trainer, "train", *filter(None, (cfg, data)))
    if comm.is_root:
        echo(str(result))


def typed(flags: dict[str, Any]) -> dict[str, Any]:
    """Return only the flags that the user gave. A resumed run takes the others from its state."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in flags.items() if source(name) is not ParameterSource.DEFAULT}
