"""``darknet-py detect``: what its command line asks for. ``detecting.py`` does it."""

import re
from pathlib import Path
from types import SimpleNamespace as Flags
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli import options
from darknet_py.cli.options import PATH, PREDICTIONS
from darknet_py.errors import FileError
from darknet_py.formats import outputs

if TYPE_CHECKING:
    from darknet_py.cli.detecting import Outputs
    from darknet_py.inference.feeds import Input
    from darknet_py.inference.tracking.scene import Tracking


class Points(click.ParamType):
    """The two ends of a line, or the corners of a polygon."""

    def __init__(self, name: str, closed: bool) -> None:
        self.name, self._closed = name, closed

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        import numpy as np

        words = re.split(r"[\s,;()\[\]]+", str(value).strip(" ,;()[]"))
        if len(words) % 2 or not all(re.fullmatch(r"-?(\d{1,9}\.?\d*|\.\d+)", word) for word in words):
            self.fail(
                f"{value!r} is not {self.name}: pairs of numbers, with commas between them.", param, ctx
            )
        points = np.array(words, float).reshape(-1, 2)
        if self._closed and len(points) == 2:  # Two corners of a rectangle.
            points = points.ravel()[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)
        if np.linalg.matrix_rank(points - points[0]) < 1 + self._closed or not (
            self._closed or len(points) == 2
        ):
            wanted = "corners that enclose an area" if self._closed else "two different points"
            self.fail(f"{value!r} is not {wanted}.", param, ctx)
        return points


@click.command()
@click.argument("model", metavar="CFG")
@click.argument("words", nargs=-1, metavar="[WEIGHTS] SOURCE...")
@click.option("--weights", type=PATH, metavar="FILE", help="The weights, in place of WEIGHTS or a download.")
@options.detection_options
@click.option("--out", type=PATH, metavar="DIR", help="Save the drawn images and videos in this folder.")
@click.option("--no-captions", is_flag=True, help="Draw boxes without their names.")
@click.option("--webm", is_flag=True, help="Write drawn videos as WebM, which browsers play.")
@options.json_option
@click.option("--every", type=click.IntRange(1, 2**31), default=1, metavar="N", help="Use one frame in N.")
@click.option("--track", is_flag=True, help="Give each object in a video an id that it keeps.")
@click.option(
    "--line", type=Points("X1,Y1,X2,Y2", False), multiple=True, help="Count the tracks that cross it."
)
@click.option("--zone", type=Points("X,Y,X,Y,...", True), multiple=True, help="Count the tracks inside it.")
@click.option(
    "--save-labels", is_flag=True, help="Write each image's label file. Of a video, save frames too."
)
@click.option("--overwrite", is_flag=True, help="Let --save-labels replace existing labels.")
@click.option("--append", is_flag=True, help="Let --save-labels add boxes where no label stands.")
@click.option("--ext-output", is_flag=True, help="Print each box's place in pixels too.")
@click.option("--dont-show", is_flag=True, help="Open no window for a video.")
@options.device_options
@options.darknet_device_options
def detect(model: str, words: tuple[str, ...], **given: Any) -> None:
    """Find objects in images and videos.

    CFG is a cfg, followed by its WEIGHTS; or a project's folder, an exported file, or the name of a published
    model, such as yolov4-tiny. Each SOURCE is an image, a video, a folder, a .txt list, a camera's number or
    a stream's address. With none of --out, --json and --save-labels, one file is drawn to predictions.jpg or
    predictions.mp4, and several to predictions/.
    """
    from darknet_py.cli.darknet.prompt import answer_paths, asked_paths
    from darknet_py.cli.detecting import detect_all
    from darknet_py.inference.feeds import Feed, as_file
    from darknet_py.inference.model_files import ModelFiles
    from darknet_py.inference.sources import find_images
    from darknet_py.inference.tiled_predictor import make_predictor
    from darknet_py.inference.tracking.tracker import WEAKEST

    flags = Flags(**given)
    weights, sources = _weights_and_sources(flags.weights, words)
    _check_flags(flags, sources)
    files = ModelFiles.read(as_file(model), weights, flags.size)
    names = files.names(flags.names)
    settings = options.detection_settings(flags, names)
    feeds = [each for each in sources if isinstance(each, Feed)]
    inputs: list[Input] = [*feeds, *find_images([each for each in sources if isinstance(each, Path)])]
    read = [
        each for each in (files.path, files.weights, flags.names, *sources, *inputs) if isinstance(each, Path)
    ]
    tracking = _tracking(flags, inputs, settings["thresh"])
    results = _outputs(flags, inputs, names, read, tracking)
    if tracking:  # Weak boxes carry a track on.
        settings["thresh"] = min(WEAKEST, *(each if isinstance(each := tracking.thresh, tuple) else [each]))
    network = files.load(options.darknet_device(flags.device, flags.gpu, flags.nogpu), flags.precision)
    predictor = make_predictor(network, **settings)
    if sources:
        detect_all(predictor, names, inputs, results)
    else:
        answer_paths(predictor, names, asked_paths(), flags.ext_output)


def _check_flags(flags: Flags, sources: list["Input"]) -> None:
    if not sources and (flags.out or flags.json_file or flags.save_labels):
        raise click.UsageError("Missing argument 'SOURCE...'.")
    if flags.overwrite and not flags.save_labels:
        raise click.UsageError("--overwrite is for --save-labels. Earlier results are always replaced.")
    if flags.append and (flags.overwrite or not flags.save_labels):
        raise click.UsageError("--append is for --save-labels, and cannot go with --overwrite.")
    feeds = [each for each in sources if not isinstance(each, Path)]
    if feeds and len(sources) > 1:
        raise click.UsageError(f"{feeds[0]} must be the only SOURCE, as a camera or a stream has no end.")
    if feeds and flags.save_labels and not flags.out:
        raise click.UsageError(f"Give --out a folder for the frames of {feeds[0]}.")


def _tracking(flags: Flags, inputs: list["Input"], thresh: float | tuple[float, ...]) -> "Tracking | None":
    from darknet_py.inference.feeds import is_video
    from darknet_py.inference.tracking.scene import Tracking

    if not (flags.track or flags.line or flags.zone):
        return None
    if not inputs or not all(map(is_video, inputs)):
        raise click.UsageError("--track, --line and --zone are for videos, cameras and streams.")
    return Tracking(thresh, flags.line, flags.zone)


def _outputs(
    flags: Flags, inputs: list["Input"], names: list[str], read: list[Path], tracking: "Tracking | None"
) -> "Outputs":
    """Where the results go, once it is sure that they replace nothing but earlier ones."""
    from darknet_py.cli.detecting import Outputs
    from darknet_py.dataset.findings import Findings
    from darknet_py.inference.feeds import is_video
    from darknet_py.inference.sources import drawing_paths, refuse_overwriting
    from darknet_py.project.labelling.writer import LabelWriter

    out, json_file = flags.out, flags.json_file
    options.check_output(json_file, outputs.DETECTIONS)
    drawings = _drawings(inputs, out, flags.webm) if out or not (json_file or flags.save_labels) else []
    refuse_overwriting(read, drawings, "Give --out another folder.")
    for source, drawing in zip(inputs, drawings, strict=False):
        kind = outputs.VIDEO if is_video(source) else outputs.DRAWING
        outputs.check_replaceable(drawing, kind, "Move it, or give --out another folder.")
    writer, labels, frames, findings = None, [], [], Findings()
    if flags.save_labels:
        writer = LabelWriter(names, "overwrite" if flags.overwrite else "append" if flags.append else "keep")
        for source, own in zip(inputs, drawing_paths(inputs, Path()), strict=True):
            frames.append((out or Path(str(source)).parent) / f"{own.stem}_frames")
            if not is_video(source):
                with findings.gathering():
                    labels.append(writer.reserve(Path(str(source))))
        findings.report()
    refuse_overwriting(read, labels, "It has the name of an image's label file: rename it.")
    if json_file and json_file.resolve() in map(Path.resolve, [*drawings, *labels]):
        raise FileError(json_file, "another result goes to this file. Give --json another.")
    window = not flags.dont_show and bool(out or not json_file)
    shown = flags.ext_output, window, not flags.no_captions
    return Outputs(drawings, writer, frames, json_file, *shown, flags.every, tracking)


def _weights_and_sources(weights: Path | None, words: tuple[str, ...]) -> tuple[Path | None, list["Input"]]:
    """The first word is the weights unless it is surely a source, so that a slip starts no download."""
    from darknet_py.inference.feeds import as_input
    from darknet_py.inference.sources import is_source

    sources = [as_input(word) for word in words]
    if weights:
        return weights, sources
    if sources and not is_source(sources[0]):
        return Path(words[0]), sources[1:]
    return None, sources


def _drawings(inputs: list["Input"], out: Path | None, webm: bool) -> list[Path]:
    from darknet_py.inference.feeds import VIDEO_SUFFIXES, Feed, is_video
    from darknet_py.inference.sources import drawing_paths

    if (
        out
        and out.suffix.lower() in {".json", ".jsonl", ".jpg", ".png", *VIDEO_SUFFIXES}
        and not out.is_dir()
    ):
        raise click.UsageError(f"--out takes a folder for what is drawn, not {out}. For JSON, use --json.")
    if out or len(inputs) != 1:
        return drawing_paths(inputs, out or Path(PREDICTIONS.stem), webm)
    if isinstance(inputs[0], Feed):  # Unasked, an endless recording would fill the disk.
        return []
    return [PREDICTIONS.with_suffix(".webm" if webm else ".mp4") if is_video(inputs[0]) else PREDICTIONS]
