"""``darknet-py detector``: Darknet's own command line. The verbs are in ``verbs.py``."""

import logging
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import click
from click.core import ParameterSource

from darknet_py.cli import options
from darknet_py.cli.anchors import MOST_ANCHORS
from darknet_py.cli.options import PATH, Command, Fraction
from darknet_py.errors import DarknetError, suggestion

log = logging.getLogger(__name__)


class Verb(NamedTuple):
    files: str  # As the usage line shows them.
    flags: str  # Those that have an effect, by their parameters' names.


VERBS = {
    "train": Verb("DATA CFG [WEIGHTS]", "clear resume map map_epochs thresh iou_thresh seed skip_bad"),
    "test": Verb("DATA CFG WEIGHTS [IMAGE]", "thresh ext_output out save_labels overwrite letter_box"),
    "map": Verb("DATA CFG WEIGHTS", "points iou_thresh thresh"),
    "valid": Verb("DATA CFG WEIGHTS", "out"),
    "recall": Verb("DATA CFG WEIGHTS", ""),
    "calc_anchors": Verb("DATA", "num_of_clusters width height"),
}
_MISSING_VERBS = {
    "demo": "it needs video input. Save the frames as images, and use detect.",
    "draw": "drawing adversarial images is out of scope.",
}

# Darknet's other flags, and whether each takes a value.
_UNUSED = {"-hier": True, "-avgframes": True, "-cuda_debug_sync": False}
_DISPLAY = {"-mjpeg_port": True, "-chart": True} | dict.fromkeys(
    ["-show", "-show_imgs", "-benchmark_layers", "-dontdraw_bbox"], False
)
_VIDEO = {"-benchmark": False} | dict.fromkeys(
    [
        "-c",
        "-s",
        "-prefix",
        "-out_filename",
        "-time_limit_sec",
        "-json_file_output",
        "-json_port",
        "-http_post_host",
    ],
    True,
)


def _other_flags(flags: dict[str, bool], react: Callable[[str], None]) -> Callable[[Command], Command]:
    def on_flag(ctx: click.Context, param: click.Parameter, value: object) -> None:
        if value:
            react(param.opts[0])

    def decorate(command: Command) -> Command:
        for flag, takes_value in flags.items():
            option = click.option(
                flag, is_flag=not takes_value, hidden=True, expose_value=False, callback=on_flag
            )
            command = option(command)
        return command

    return decorate


def _warn_of_display(flag: str) -> None:
    log.warning("%s only displays something in Darknet, and is ignored here.", flag)


def _refuse_video(flag: str) -> None:
    raise DarknetError(f"{flag} is not supported: it belongs to detector demo, for video. Remove it.")


_USAGE = "\b\n" + "\n".join(f"detector {name} {verb.files}" for name, verb in VERBS.items())


@click.command(help=f"Run one of Darknet's own command lines, with its output files and lines.\n\n{_USAGE}")
@click.argument("verb")
@click.argument("files", type=PATH, nargs=-1)
@click.option("-clear", is_flag=True, help="train: count iterations from 0.")
@click.option("--resume", is_flag=True, help="train: continue the run in the backup folder, or start it.")
@click.option("-map", is_flag=True, help="train: score the valid list, and keep the best weights.")
@click.option("-mAP_epochs", "map_epochs", default=4, metavar="N", help="train: epochs between scores (4).")
@click.option("--skip-bad", is_flag=True, help="train: leave out images that are missing or cannot be read.")
@click.option("--seed", default=0, metavar="N", help="train: one seed, one result (0).")
@click.option("-thresh", type=Fraction(), default=0.25, help="test, map, train: lowest confidence (0.25).")
@click.option("-iou_thresh", type=Fraction(), default=0.5, help="map, train: overlap for a match (0.5).")
@click.option("-points", default=0, metavar="N", help="map: recall points, or 0 for all (0).")
@click.option("-ext_output", is_flag=True, help="test: print each box's place in pixels too.")
@click.option("-out", metavar="NAME", help="test: the JSON file. valid: the result files' name.")
@click.option("-save_labels", is_flag=True, help="test: write each image's label file.")
@click.option("--overwrite", is_flag=True, help="test: let -save_labels replace existing labels.")
@click.option("-letter_box", is_flag=True, help="test: keep the aspect ratio.")
@click.option("-num_of_clusters", type=click.IntRange(1, MOST_ANCHORS), default=5, help="calc_anchors (5).")
@click.option("-width", type=click.IntRange(min=1), help="calc_anchors: the network's width.")
@click.option("-height", type=click.IntRange(min=1), help="calc_anchors: the network's height.")
@click.option("-gpus", metavar="N", help="The GPU to use, as with -i.")
@options.device_options
@options.darknet_options
@_other_flags(_UNUSED, lambda flag: None)
@_other_flags(_DISPLAY, _warn_of_display)
@_other_flags(_VIDEO, _refuse_video)
@click.pass_context
def detector(
    ctx: click.Context,
    verb: str,
    files: tuple[Path, ...],
    device: str,
    gpus: str | None,
    gpu: int | None,
    nogpu: bool,
    **flags: Any,
) -> None:
    _check_verb(verb, files)
    _warn_of_idle_flags(ctx, verb)
    if len(files) > 1:
        cfg, data = options.cfg_and_data(files[1], files[0])
        files = (data, cfg, *files[2:])
    device = options.darknet_device(device, gpu if gpus is None else _one_gpu(gpus), nogpu)

    from darknet_py.cli import verbs

    getattr(verbs, f"run_{verb}")(SimpleNamespace(device=device, **flags), *files)


def _check_verb(verb: str, files: tuple[Path, ...]) -> None:
    if verb in _MISSING_VERBS:
        raise DarknetError(f"detector {verb} is not supported: {_MISSING_VERBS[verb]}")
    if verb not in VERBS:
        raise click.UsageError(f"No such verb {verb!r}.{suggestion(verb, VERBS)} Use: {', '.join(VERBS)}.")
    wanted = VERBS[verb].files.split()
    if not sum("[" not in word for word in wanted) <= len(files) <= len(wanted):
        given = " ".join(map(str, files)) or "nothing"
        raise click.UsageError(f"detector {verb} takes {VERBS[verb].files}, but was given {given}.")


def _warn_of_idle_flags(ctx: click.Context, verb: str) -> None:
    idle = {flag for each in VERBS.values() for flag in each.flags.split()} - set(VERBS[verb].flags.split())
    for param in ctx.command.params:
        if param.name in idle and ctx.get_parameter_source(param.name) is ParameterSource.COMMANDLINE:
            log.warning("%s has no effect on detector %s.", param.opts[0], verb)


def _one_gpu(gpus: str) -> int:
    if not gpus.isdecimal():
        raise DarknetError(
            f"-gpus {gpus} is not supported: a run uses one GPU. Give its number, as in -gpus 0."
        )
    return int(gpus)
