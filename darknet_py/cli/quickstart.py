"""``darknet-py quickstart``: trains a small detector on drawn shapes."""

from pathlib import Path

import click

from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH, device_options
from darknet_py.errors import DarknetError


@click.command()
@click.option("--out", type=PATH, default="quickstart", metavar="DIR", help="Where to work (quickstart).")
@device_options
def quickstart(out: Path, device: str, precision: str) -> None:
    """Draw a small labelled dataset, train a detector on it from scratch, and show what it finds."""
    from darknet_py.cli.progress import TrainingDisplay
    from darknet_py.cli.stopping import run_or_stop
    from darknet_py.project.quickstart.project import PICTURES, draw_unseen, write_project
    from darknet_py.system.commands import command_line
    from darknet_py.training.distributed.launch import find_launch
    from darknet_py.training.settings import Settings
    from darknet_py.training.trainer import Trainer

    if find_launch():
        raise DarknetError("quickstart is one process. Run it without mpiexec or srun, which are for train.")
    echo(f"Drawing {sum(PICTURES.values())} labelled pictures of shapes in {out}.", err=True)
    project = write_project(out)
    settings = Settings.of(cfg=project.cfg, data=project.data, map=True, device=device, precision=precision)
    result = run_or_stop(Trainer(settings, [TrainingDisplay()]), "train", project.cfg, project.data)
    weights = result.paths["final"]
    draw_unseen(project, weights, device, precision)

    echo(f"\nmAP@0.5 = {result.history[-1].map:.4f} on {PICTURES['valid']} images that it did not train on")
    echo(f"Detections: {project.detections}\nChart:      {result.paths['chart']}\nWeights:    {weights}")
    echo("\nThese commands do the same, and take your own files too:")
    echo(command_line("train", project.cfg, project.data, "--map"))
    echo(command_line("map", project.cfg, project.data, weights))
    flags = "--names", project.names, "--out", project.detections
    echo(command_line("detect", project.cfg, weights, project.unseen, *flags))
