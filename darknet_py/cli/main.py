"""The ``darknet-py`` program: finds the command, respells its flags, and turns errors into messages."""

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from click.exceptions import Exit

from darknet_py._version import __version__
from darknet_py.cli.console import echo, showing_log
from darknet_py.cli.ranks import refuse_together
from darknet_py.errors import ArgumentError, DarknetError, suggestion, without_secrets

# The command ``name`` is the function ``name`` in cli/name.py, imported only when it is asked for.
COMMANDS = {
    "quickstart": "Train a small detector on drawn shapes, in a few minutes.",
    "init": "Make a project that is ready to train from a labelled dataset.",
    "check": "Find what is wrong with a cfg and its dataset, before training.",
    "train": "Train a network, from scratch or from weights.",
    "detect": "Find objects in images, videos, cameras and streams.",
    "map": "Score weights on labelled images.",
    "label": "Draw and mend boxes in the browser, with a model's help.",
    "review": "Find the labels that are probably wrong.",
    "compare": "Score several projects on the same images.",
    "serve": "Answer requests for detections over HTTP.",
    "summary": "List a cfg's layers, and check that weights fit it.",
    "anchors": "Fit anchors to a dataset's boxes.",
    "export": "Save a detector as an ONNX file, for other runtimes.",
    "import": "Convert a YOLOX model from ONNX to a cfg and weights.",
    "partial": "Save the first layers of a weights file.",
    "detector": "Run one of Darknet's own command lines.",
    "selftest": "Check a device's results against the reference.",
    "bench": "Time a network on this machine.",
}
_OTHER_MODULES = {"detector": "darknet.detector", "import": "import_model"}
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_TRAINS = "darknet_py.trains"
INTERRUPTED = 130  # What a shell reports for Ctrl-C.
_BEFORE_THE_COMMAND = {"-i": 2, "-nogpu": 1}  # Darknet takes these anywhere. The words in each.


def after_the_command(args: list[str]) -> list[str]:
    words = _BEFORE_THE_COMMAND.get(args[0], 0) if args else 0
    return args[words:] + args[:words]


def respelt(command: click.Command, ctx: click.Context, args: Sequence[str]) -> list[str]:
    """Return ``args`` with the command's own spelling of each flag: ``-iou_thresh`` is ``--iou-thresh``.

    Unknown flags are refused here, since click would read ``-iou_tresh`` as ``-i`` and its value.
    """
    known = {
        _letters(spelling): (spelling, option)
        for option in command.get_params(ctx)
        if isinstance(option, click.Option)
        for spelling in (*option.opts, *option.secondary_opts)
    }
    words = (word.rstrip("\r") for word in args)  # A script saved on Windows ends its lines so.
    result: list[str] = []
    for word in words:
        if word == "--":
            return [*result, word, *words]
        if not re.match(r"--?[A-Za-z]", word):
            result.append(word)
            continue
        flag, equals, value = word.partition("=")
        if _letters(flag) not in known:
            nearest = suggestion(flag, [spelling for spelling, _ in known.values()])
            where = click.Context(command, ctx, command.name)
            raise click.UsageError(f"No such option: {flag}.{nearest}", where)
        spelling, option = known[_letters(flag)]
        result.append(spelling)
        if equals and option.is_flag:
            result[-1] += equals + value
        elif equals:
            result.append(value)
        elif not option.is_flag and (following := next(words, None)) is not None:
            result.append(following)
    return result


def _letters(flag: str) -> str:
    return re.sub("[-_]", "", flag).lower()


class _Program(click.Group):
    """The group of commands, each imported only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"No such command {cmd_name!r}.{suggestion(cmd_name, COMMANDS)}")
        module = _OTHER_MODULES.get(cmd_name, cmd_name)
        return getattr(import_module(f"darknet_py.cli.{module}"), module.rpartition(".")[2])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, after_the_command(args))

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.meta[_TRAINS] = "train" in args[:2]
        name, command, rest = super().resolve_command(ctx, args)
        return name, command, respelt(command, ctx, rest) if command and not ctx.resilient_parsing else rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with showing_log():
                return self._invoke(ctx)
        except KeyboardInterrupt:
            echo("Interrupted.", err=True)
            raise Exit(INTERRUPTED) from None
        except BrokenPipeError:
            raise  # click ends quietly on this.
        except (DarknetError, OSError) as error:
            echo(f"Error: {error}", err=True)
        except MemoryError:
            echo("Error: out of memory. Use a smaller input size, or more subdivisions to train.", err=True)
        raise Exit(1)

    def _invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ArgumentError as error:
            raise click.UsageError(without_secrets(str(error))) from None
        except click.UsageError as error:
            vars(error)["message"] = without_secrets(error.message)
            if ctx.meta.get(_TRAINS):
                refuse_together(error)
            raise


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="darknet-py %(version)s")
def program() -> None:
    """Train and run Darknet's YOLO models, with Darknet's own files."""


def main(args: Sequence[str] | None = None) -> None:
    # A standard stream that is closed would lend its number to the next file, where libraries would print.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stderr = sys.stderr or Path(os.devnull).open("w", errors="replace")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the terminal's encoding.
    # Importing Numba makes a great many lasting objects. Searching them for garbage, over and over and
    # once more at exit, was a third of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    program(args, prog_name="darknet-py")
