"""``darknet-py detect``: parses its flags for the public ``detect``, and prints what that finds."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.exceptions import Exit

from darknet_py.cli import options
from darknet_py.cli.console import echo, status
from darknet_py.cli.options import PATH, STANDARD_OUTPUT
from darknet_py.errors import DarknetError

if TYPE_CHECKING:
    from darknet_py.inference.results import FrameResult
    from darknet_py.project.detecting.search import DetectSummary


class Points(click.ParamType):
    """The two ends of a line, or the corners of a polygon."""

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[float]:
        words = re.split(r"[\s,;()\[\]]+", str(value).strip(" ,;()[]"))
        if len(words) % 2 or not all(re.fullmatch(r"-?(\d{1,9}\.?\d*|\.\d+)", word) for word in words):
            self.fail(f"{value!r} is not {self.name}: pairs of numbers, with commas between.", param, ctx)
        return list(map(float, words))


@click.command()
@click.argument("model", metavar="CFG")
@click.argument("words", nargs=-1, metavar="[WEIGHTS] SOURCE...")
@click.option("--weights", type=PATH, metavar="FILE", help="The weights, in place of WEIGHTS or a download.")
@options.detection_options
@click.option("--out", type=PATH, metavar="DIR", help="Save the drawn images and videos in this folder.")
@click.option("--no-captions", is_flag=True, help="Draw boxes without their names.")
@click.option("--webm", is_flag=True, help="Write drawn videos as WebM, which browsers play.")
@options.json_option
@click.option("--csv", type=PATH, metavar="FILE", help="Write a row for each object; - is standard output.")
@click.option(
    "--crops", type=PATH, metavar="DIR", help="Save each object as a picture, in a folder by class."
)
@click.option("--every", type=click.IntRange(1, 2**31), default=1, metavar="N", help="Use one frame in N.")
@click.option(
    "--track", is_flag=True, help="Give each object in a video or a folder of frames an id that it keeps."
)
@click.option(
    "--line", "lines", type=Points("X1,Y1,X2,Y2"), multiple=True, help="Count the tracks that cross it."
)
@click.option(
    "--zone", "zones", type=Points("X,Y,X,Y,..."), multiple=True, help="Count the tracks inside it."
)
@click.option("--fps", type=float, metavar="N", help="The frame rate of a tracked folder of frames (25).")
@click.option(
    "--save-labels", is_flag=True, help="Write each image's label file. Of a video, save frames too."
)
@click.option("--overwrite", is_flag=True, help="Let --save-labels replace existing labels.")
@click.option("--append", is_flag=True, help="Let --save-labels add boxes where no label stands.")
@click.option("--ext-output", is_flag=True, help="Print each box's place in pixels too.")
@click.option("--dont-show", is_flag=True, help="Open no window for a video.")
@options.device_options
@options.darknet_device_options
def detect(
    model: str, words: tuple[str, ...], weights: Path | None, json_file: Path | None, **given: Any
) -> None:
    """Find objects in images and videos.

    CFG is a cfg, followed by its WEIGHTS; or a project's folder, an exported file, or the name of a published
    model, such as yolov4-tiny. Each SOURCE is an image, a video, a folder, a .txt list, a camera's number or
    a stream's address. With none of --out, --json, --csv, --crops and --save-labels, one file is drawn to
    predictions.jpg or predictions.mp4, and several to predictions/.
    """
    from darknet_py.inference.feeds import Feed, as_file, as_input
    from darknet_py.inference.sources import is_source
    from darknet_py.project.detecting.detect import detect as detect_in
    from darknet_py.project.detecting.search import DetectSummary

    sources = [as_input(word) for word in words]
    # The first word is the weights unless it is surely a source, so that a slip starts no download.
    if not weights and sources and not is_source(sources[0]):
        weights, sources = Path(words[0]), sources[1:]
    given["device"] = options.darknet_device(given["device"], given.pop("gpu"), given.pop("nogpu"))
    search, coordinates = options.detection_keywords(given), given.pop("ext_output")
    records = [each for each in (json_file, given["csv"]) if each]
    if records.count(STANDARD_OUTPUT) > 1:
        raise click.UsageError("Only one of --json and --csv can go to standard output.")
    saves = bool(given["out"] or records or given["crops"] or given["save_labels"])
    if not sources:
        if saves or any(given[key] for key in ("track", "lines", "zones", "fps", "overwrite", "append")):
            raise click.UsageError("Missing argument 'SOURCE...'.")
        _prompt(as_file(model), weights, given, search, coordinates)
        return
    given["show"] = not given.pop("dont_show") and bool(given["out"] or not records)
    given |= {"captions": not given.pop("no_captions"), "json": options.json_target(json_file)}
    given["csv"] = options.json_target(given["csv"])
    only_prints = isinstance(sources[0], Feed) and not saves
    printer = _Printer(coordinates, only_prints, STANDARD_OUTPUT in records, DetectSummary())
    with stopped_by_signals() as stop:
        try:
            given |= search | {"predictions": not saves, "callbacks": [printer.add], "stop": stop}
            detect_in(as_file(model), sources, weights, **given)  # type: ignore[arg-type]
        finally:
            printer.finish()


@contextmanager
def stopped_by_signals() -> Iterator[Callable[[], bool]]:
    """Give a function that says whether a signal has come. If one has, the block ends with its exit status.

    Signals are caught only from the function's first call, so that Ctrl-C stops a download at once.
    """
    from darknet_py.training.interrupts import KILLED_BY, StopRequest

    request = StopRequest()
    with ExitStack() as stack:
        listen = cache(lambda: stack.enter_context(request.listening()))
        try:
            yield lambda: listen() or bool(request.signal)
        except DarknetError as error:
            if not request.signal:
                raise
            echo(f"Error: {error}", err=True)
    if request.signal:
        echo("Interrupted.", err=True)
        raise Exit(KILLED_BY + request.signal)


def _prompt(
    model: Path, weights: Path | None, given: dict[str, Any], search: dict[str, Any], coordinates: bool
) -> None:
    from darknet_py.cli.darknet.prompt import answer_paths, asked_paths
    from darknet_py.inference.detector import LazyDetector

    keys = "names", "size", "letterbox", "device", "precision"
    detector = LazyDetector(model, weights, **{key: given[key] for key in keys})
    answer_paths(detector.predictor(**search), detector.names, asked_paths(), coordinates)


@dataclass
class _Printer:
    """Prints each image's objects, a video's status line, and at the end each video's counts."""

    coordinates: bool
    only_prints: bool  # Nothing is saved, so a video's frames are printed too.
    quiet: bool  # The JSON or the CSV has standard output.
    summary: "DetectSummary"

    def add(self, found: "FrameResult") -> None:
        from darknet_py.inference.records import result_lines

        title, in_video = str(found.source), found.seconds is not None
        if in_video:
            status(found.status)
            self.summary.add(found)
            title += f", frame {found.frame_id}"
        if self.quiet or (in_video and not (self.coordinates or self.only_prints)):
            return
        lines = list(result_lines(found.result, found.names, self.coordinates))
        try:
            echo("\n".join([f"{title}: {len(lines)} object{'s' * (len(lines) != 1)}", *lines]))
        except BrokenPipeError:  # As after `| head`. The files are still wanted.
            if self.only_prints:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def finish(self) -> None:
        from darknet_py.inference.tracking.scene import in_words

        status("")
        for source, counts in self.summary.counts.items():
            start = f"{source}: " * (len(self.summary.counts) > 1)
            for shapes in counts.values():
                for number, facts in enumerate(shapes, 1):
                    words = start + in_words(number, facts)
                    if times := facts.get("seconds", {}).values():
                        words += f"; {sum(times) / len(times):.1f} s on average, {max(times):.1f} s at most"
                    echo(words, err=self.quiet)
