"""Arguments and options that several commands share."""

import json
import math
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from darknet_py.cli.console import echo
from darknet_py.errors import FileError
from darknet_py.formats import outputs
from darknet_py.formats.outputs import Kind
from darknet_py.formats.paths import named_as_weights
from darknet_py.system.atomic import make_folder, write_text

Command = TypeVar("Command", bound=Callable[..., Any])

# The library checks that files exist, and says more than click would.
PATH = click.Path(path_type=Path, readable=False)
STANDARD_OUTPUT = Path("-")


class Size(click.ParamType):
    """An input size, such as 416 or 640x384."""

    name = "W|WxH"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if found := re.fullmatch(r"([1-9]\d{0,8})(?:\s*[xX\u00d7]\s*([1-9]\d{0,8}))?", value.strip()):
            return int(found[1]), int(found[2] or found[1])
        return self.fail(f"{value!r} is not a size. Write it as 416 or 640x384.", param, ctx)


class Fraction(click.ParamType):
    """A number from 0 to 1, with a decimal point or comma."""

    name = "0..1"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            number = float(str(value).replace(",", "."))
        except ValueError:
            number = math.nan
        if not 0 <= number <= 1:
            self.fail(f"{value!r} is not a number from 0 to 1, such as 0.25.", param, ctx)
        return number


class Thresholds(click.ParamType):
    """A confidence, or CLASS=CONFIDENCE, or several of those with commas between them."""

    name = "T|CLASS=T"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> dict[str | None, float]:
        # A comma between digits that no name follows is a decimal one.
        parts = re.split(r"(?<=\d)\s*[,;]\s*(?=[^=,]*=)", str(value)) if "=" in str(value) else [str(value)]
        pairs = (part.rpartition("=") for part in parts)
        return {
            name.strip() if equals else None: Fraction().convert(number, param, ctx)
            for name, equals, number in pairs
        }


def _set_threads(ctx: click.Context, param: click.Parameter, count: int | None) -> None:
    if count is not None:
        from darknet_py.system.threads import set_threads

        set_threads(count)


device_option = click.option(
    "--device", default="auto", metavar="NAME", help="auto (the default), cpu, cuda, cuda:N or emulator."
)
precision_option = click.option(
    "--precision",
    default="auto",
    metavar="NAME",
    help="auto (the default), float32 or half.",
)
threads_option = click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    callback=_set_threads,
    expose_value=False,
    help="CPU threads for the network. The default is one for each core.",
)
size_option = click.option("--size", type=Size(), help="The network's input size, in place of the cfg's.")
tile_option = click.option(
    "--tile/--no-tile",
    default=None,
    help="Search overlapping tiles of large images. The default follows the model.",
)
nms_option = click.option("--nms", type=Fraction(), help="Overlap above which a box is suppressed (0.45).")
letterbox_option = click.option(
    "--letterbox",
    flag_value=True,
    default=None,
    help="Keep the aspect ratio, even if the cfg does not ask to.",
)
max_objects_option = click.option(
    "--max-objects", type=click.IntRange(1, 2**24), metavar="N", help="Keep only an image's N best objects."
)
labelmap_option = click.option(
    "--labelmap", type=PATH, metavar="FILE", help="Write the class names as a label map for Frigate."
)
json_option = click.option(
    "--json", "json_file", type=PATH, metavar="FILE", help="Write the result as JSON; - is standard output."
)


def device_options(command: Command) -> Command:
    """Add --device, --precision and --threads. The command is passed ``device`` and ``precision``."""
    return device_option(precision_option(threads_option(command)))


def detection_options(command: Command) -> Command:
    """Add the flags that ``detection_keywords`` takes, and --names, --size and --letterbox."""
    names = click.option("--names", type=PATH, metavar="FILE", help="Class names: a .names or .data file.")
    classes = click.option("--classes", multiple=True, metavar="A,B", help="Report only these: names or ids.")
    thresh = click.option(
        "--thresh", type=Thresholds(), multiple=True, help="Lowest confidence to report (0.25)."
    )
    agnostic = click.option("--agnostic", is_flag=True, help="Let a box suppress those of other classes too.")
    choosing = max_objects_option, agnostic, nms_option, thresh, classes
    for option in tile_option, size_option, letterbox_option, *choosing, names:
        command = option(command)
    return command


def detection_keywords(given: dict[str, Any]) -> dict[str, Any]:
    """Take the flags of a search out of ``given``, as the keywords of ``Detector.detect``."""
    return {
        "thresh": {name: value for each in given.pop("thresh") for name, value in each.items()},
        "classes": given.pop("classes") or None,
        **{key: given.pop(key) for key in ("nms", "agnostic", "tile", "max_objects")},
    }


def darknet_device_options(command: Command) -> Command:
    """Add Darknet's flags that pick a device. The command is passed ``gpu`` and ``nogpu``."""
    gpu = click.option("-i", "gpu", type=int, hidden=True)
    nogpu = click.option("-nogpu", is_flag=True, hidden=True)
    return gpu(nogpu(command))


def darknet_device(device: str, gpu: int | None, nogpu: bool) -> str:
    from darknet_py.inference.arguments import gpu_device

    return device if device != "auto" else gpu_device(-1 if nogpu else gpu or 0)


def cfg_and_data(first: Path, second: Path) -> tuple[Path, Path]:
    """Return (cfg, data) from the two in either order, since Darknet puts the .data file first."""
    swapped = first.suffix.lower() == ".data" or second.suffix.lower() == ".cfg"
    return (second, first) if swapped else (first, second)


def model_and_data(cfg: Path, data: Path | None, weights: Path | None) -> tuple[Path, Path, Path | None]:
    """Sort out CFG [DATA] [WEIGHTS], where a project's folder stands for what is left out."""
    from darknet_py.evaluation.evaluate import own_data

    if data and not weights and named_as_weights(data):
        data, weights = None, data
    return (*(cfg_and_data(cfg, data) if data else (cfg, own_data(cfg))), weights)


def check_output(path: Path | None, kind: Kind, inputs: Iterable[Path | None] = ()) -> None:
    if path and path != STANDARD_OUTPUT:
        outputs.check_output(path, kind, inputs)


def check_json(json_file: Path | None, kind: Kind, out: Path | None, *names: str) -> None:
    """Check the file that --json gives. It may lie in ``out``, beside the results of these names."""
    if out and json_file and out.resolve() == json_file.resolve().parent:
        if json_file.name in names:
            raise FileError(json_file, "another result goes to this file. Give --json another.")
        make_folder(out)
    check_output(json_file, kind)


def json_target(path: Path | None) -> Path | Callable[[str], None] | None:
    """Return the file that --json names, or for ``-`` a function that prints."""
    return partial(echo, end="") if path == STANDARD_OUTPUT else path


def write_json(path: Path, value: object) -> None:
    text = json.dumps(value, indent=2, allow_nan=False)
    if path == STANDARD_OUTPUT:
        echo(text)
    else:
        write_text(path, text + "\n")


def report(lines: Iterable[str], value: object, json_file: Path | None) -> None:
    """Write ``value`` where --json says, and print ``lines`` unless the JSON takes standard output."""
    if json_file:
        write_json(json_file, value)
    if json_file != STANDARD_OUTPUT:
        echo("\n".join(lines))
