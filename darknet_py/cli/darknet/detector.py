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
from darknet_py.cli.console import copying_output
from darknet_py.cli.options import PATH, Command, Fraction
from darknet_py.cli.ranks import Gpus, Repeatable, is_echo
from darknet_py.errors import DarknetError, FileError, suggestion

log = logging.getLogger(__name__)


class Verb(NamedTuple):
    """One verb of ``detector``, and the arguments that it takes."""

    files: str  # As the usage line shows them.
    flags: str  # Those that have an effect, by their parameters' names.


VERBS = {
    "train": Verb(
        "DATA CFG [WEIGHTS]", "clear resume map map_epochs thresh iou_thresh seed skip_bad save_weights"
    ),
    "test": Verb(
        "DATA CFG WEIGHTS [IMAGE]", "thresh nms skipclasses ext_output out save_labels overwrite letter_box"
    ),
    "demo": Verb(
        "DATA CFG WEIGHTS [VIDEO]",
        "camera thresh nms skipclasses ext_output letter_box dontdraw_bbox out_filename prefix skip "
        "time_limit_sec json_file_output benchmark",
    ),
    "map": Verb("DATA CFG WEIGHTS", "points iou_thresh thresh"),
    "valid": Verb("DATA CFG WEIGHTS", "out"),
    "recall": Verb("DATA CFG WEIGHTS", ""),
    "calc_anchors": Verb("DATA", "num_of_clusters width height"),
}
_MISSING_VERBS = {"draw": "drawing adversarial images is out of scope."}

# Darknet's other flags, and whether each takes a value.
_UNUSED = {"-hier": True, "-avgframes": True, "-cuda_debug_sync": False}
_UNUSED |= dict.fromkeys(
    ["-verbose", "-show_details", "-trace", "-colour", "-color", "-nocolour", "-nocolor"], False
)
_DISPLAY = {"-mjpeg_port": True, "-chart": True} | dict.fromkeys(
    ["-show", "-show_imgs", "-benchmark_layers", "-heatmaps", "-heatmap"], False
)
_SENDING = {"-json_port": True, "-http_post_host": True}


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
    if not is_echo():
        log.warning("%s only displays something in Darknet, and is ignored here.", flag)


def _refuse_sending(flag: str) -> None:
    fix = "detect --json - prints a line for each frame as it is done: pipe that to a program that sends it."
    raise DarknetError(f"{flag} is not supported. {fix}")


_COUNT = click.IntRange(0, 10**9)
_USAGE = "\b\n" + "\n".join(f"detector {name} {verb.files}" for name, verb in VERBS.items())


@click.command(
    cls=Repeatable,
    help=f"Run one of Darknet's own command lines, with its output files and lines.\n\n{_USAGE}",
)
@click.argument("verb")
@click.argument("words", metavar="FILES...", nargs=-1)
@click.option("-clear", is_flag=True, help="train: count iterations from 0.")
@click.option("--resume", is_flag=True, help="train: continue the run in the backup folder, or start it.")
@click.option("-map", is_flag=True, help="train: score the valid list, and keep the best weights.")
@click.option("-mAP_epochs", "map_epochs", default=4, metavar="N", help="train: epochs between scores (4).")
@click.option("--skip-bad", is_flag=True, help="train: leave out images that are missing or cannot be read.")
@click.option("--seed", default=0, metavar="N", help="train: one seed, one result (0).")
@click.option(
    "-save_weights", type=_COUNT, default=0, metavar="N", help="train: iterations between checkpoints."
)
@click.option(
    "-log", "log_file", type=PATH, metavar="FILE", help="Add all that is printed to this .log file."
)
@click.option(
    "-nms", "-nms_thresh", type=Fraction(), default=0.45, help="test, demo: overlap to suppress (0.45)."
)
@click.option("-skipclasses", metavar="A,B-C", default="", help="test, demo: class ids to leave out.")
@click.option(
    "-thresh", "-threshold", type=Fraction(), default=0.25, help="The lowest confidence that counts (0.25)."
)
@click.option("-iou_thresh", type=Fraction(), default=0.5, help="map, train: overlap for a match (0.5).")
@click.option("-points", default=0, metavar="N", help="map: recall points, or 0 for all (0).")
@click.option("-ext_output", is_flag=True, help="test, demo: print each box's place in pixels too.")
@click.option("-out", metavar="NAME", help="test: the JSON file. valid: the result files' name.")
@click.option("-save_labels", is_flag=True, help="test: write each image's label file.")
@click.option("--overwrite", is_flag=True, help="test: let -save_labels replace existing labels.")
@click.option("-letter_box", is_flag=True, help="test, demo: keep the aspect ratio.")
@click.option(
    "-c",
    "-camera",
    "camera",
    type=click.IntRange(0, 99),
    default=0,
    metavar="N",
    help="demo: the camera (0).",
)
@click.option("-out_filename", type=PATH, metavar="FILE", help="demo: save the drawn video.")
@click.option("-json_file_output", type=PATH, metavar="FILE", help="demo: save the detections.")
@click.option("-prefix", metavar="P", help="demo: save the drawn frames as P_00000001.jpg and so on.")
@click.option("-dontdraw_bbox", is_flag=True, help="demo: leave the frames as they are.")
@click.option("-s", "skip", type=_COUNT, default=0, metavar="N", help="demo: frames to skip after each (0).")
@click.option("-time_limit_sec", type=_COUNT, default=0, metavar="N", help="demo: stop after this long.")
@click.option("-benchmark", is_flag=True, help="demo: repeat the first frame, and draw nothing.")
@click.option("-num_of_clusters", type=click.IntRange(1, MOST_ANCHORS), default=5, help="calc_anchors (5).")
@click.option("-width", type=click.IntRange(min=1), help="calc_anchors: the network's width.")
@click.option("-height", type=click.IntRange(min=1), help="calc_anchors: the network's height.")
@click.option("-gpus", type=Gpus(), help="train: the GPUs to use. Other verbs take one, as with -i.")
@options.device_options
@click.option("-dont_show", "-noshow", is_flag=True, help="demo: open no window.")
@options.darknet_device_options
@_other_flags(_UNUSED, lambda flag: None)
@_other_flags(_DISPLAY, _warn_of_display)
@_other_flags(_SENDING, _refuse_sending)
@click.pass_context
def detector(
    ctx: click.Context,
    verb: str,
    words: tuple[str, ...],
    device: str,
    gpus: tuple[int, ...] | None,
    gpu: int | None,
    nogpu: bool,
    log_file: Path | None,
    **flags: Any,
) -> None:
    from darknet_py.inference.feeds import as_file, as_input

    # Only demo's last word may be a camera or an address. Anywhere else, its password is still hidden.
    files: tuple[Any, ...] = tuple(
        as_input(word) if (verb, place) == ("demo", 3) else as_file(word) for place, word in enumerate(words)
    )
    _check_verb(verb, files)
    if not is_echo():
        _warn_of_idle_flags(ctx, verb)
    if len(files) > 1:
        cfg, data = options.cfg_and_data(files[1], files[0])
        files = (data, cfg, *files[2:])
    gpus = () if nogpu else gpus or ()
    if len(gpus) < 2:
        device, gpus = options.darknet_device(device, gpus[0] if gpus else gpu, nogpu), ()
    elif verb != "train":
        raise DarknetError(f"detector {verb} uses one GPU. Give its number alone, as in -gpus {gpus[0]}.")

    from darknet_py.cli.darknet import verbs

    if log_file and not is_echo():
        if log_file.exists() and log_file.suffix.lower() != ".log":
            raise FileError(
                log_file, "this is not a .log file, so nothing is added to it. Give -log another."
            )
        ctx.with_resource(copying_output(log_file))

    getattr(verbs, f"run_{verb}")(SimpleNamespace(device=device, gpus=gpus, **flags), *files)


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
