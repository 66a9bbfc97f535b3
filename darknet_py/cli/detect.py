"""``darknet-py detect``: what its command line asks for. ``detecting.py`` does it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from darknet_py.cli import options
from darknet_py.cli.options import PATH, PREDICTIONS
from darknet_py.errors import FileError
from darknet_py.formats import outputs

if TYPE_CHECKING:
    from darknet_py.inference.feeds import Input


@click.command()
@click.argument("model", metavar="CFG")
@click.argument("words", nargs=-1, metavar="[WEIGHTS] SOURCE...")
@click.option("--weights", type=PATH, metavar="FILE", help="The weights, in place of WEIGHTS or a download.")
@click.option("--names", type=PATH, metavar="FILE", help="Class names: a .names or .data file.")
@click.option("--classes", multiple=True, metavar="A,B", help="Report only these classes: names or ids.")
@click.option("--thresh", type=options.Fraction(), default=0.25, help="Lowest confidence to report (0.25).")
@options.letterbox_option
@options.size_option
@options.tile_option
@click.option("--out", type=PATH, metavar="DIR", help="Save the drawn images and videos in this folder.")
@options.json_option
@click.option("--save-labels", is_flag=True, help="Write each image's label file, where training reads it.")
@click.option("--overwrite", is_flag=True, help="Let --save-labels replace existing labels.")
@click.option("--ext-output", is_flag=True, help="Print each box's place in pixels too.")
@click.option("--dont-show", is_flag=True, help="Open no window for a video.")
@options.device_options
@options.darknet_device_options
def detect(
    model: str,
    words: tuple[str, ...],
    weights: Path | None,
    names: Path | None,
    classes: tuple[str, ...],
    thresh: float,
    letterbox: bool,
    size: tuple[int, int] | None,
    tile: bool | None,
    out: Path | None,
    json_file: Path | None,
    save_labels: bool,
    overwrite: bool,
    ext_output: bool,
    dont_show: bool,
    device: str,
    precision: str,
    gpu: int | None,
    nogpu: bool,
) -> None:
    """Find objects in images and videos.

    CFG is a cfg, followed by its WEIGHTS, or the name of a published model, such as yolov4-tiny.

    Each SOURCE is an image, a video, a folder, a .txt list, a camera's number or a stream's address.

    With none of --out, --json and --save-labels, one file is drawn to predictions.jpg or predictions.mp4,
    and several to predictions/.
    """
    from darknet_py.cli.darknet.prompt import answer_paths, asked_paths
    from darknet_py.cli.detecting import Outputs, detect_all
    from darknet_py.inference.feeds import Feed, as_file, is_video
    from darknet_py.inference.model_files import ModelFiles
    from darknet_py.inference.names import class_ids
    from darknet_py.inference.sources import find_images, refuse_overwriting
    from darknet_py.inference.tiled_predictor import make_predictor

    cfg = as_file(model)
    weights, sources = _weights_and_sources(weights, words)
    if not sources and (out or json_file or save_labels):
        raise click.UsageError("Missing argument 'SOURCE...'.")
    if overwrite and not save_labels:
        raise click.UsageError("--overwrite is for --save-labels. Earlier results are always replaced.")
    feeds = [each for each in sources if isinstance(each, Feed)]
    if feeds and len(sources) > 1:
        raise click.UsageError(f"{feeds[0]} must be the only SOURCE, as a camera or a stream has no end.")
    found = ModelFiles.read(cfg, weights, size)
    known = found.names(names)
    chosen = class_ids(classes, known) if classes else None
    inputs: list[Input] = [*feeds, *find_images([each for each in sources if isinstance(each, Path)])]
    files = [each for each in (found.path, found.weights, names, *sources, *inputs) if isinstance(each, Path)]
    options.check_output(json_file, outputs.DETECTIONS)
    drawings = _drawings(inputs, out) if out or not (json_file or save_labels) else []
    refuse_overwriting(files, drawings, "Give --out another folder.")
    for source, drawing in zip(inputs, drawings, strict=False):
        kind = outputs.VIDEO if is_video(source) else outputs.DRAWING
        outputs.check_replaceable(drawing, kind, "Move it, or give --out another folder.")
    labels = _label_files(inputs) if save_labels else []
    refuse_overwriting(files, labels, "It has the name of an image's label file: rename it.")
    if json_file and json_file.resolve() in map(Path.resolve, [*drawings, *labels]):
        raise FileError(json_file, "another result goes to this file. Give --json another.")

    network = found.load(options.darknet_device(device, gpu, nogpu), precision)
    predictor = make_predictor(network, tile, thresh=thresh, letterbox=letterbox or None, classes=chosen)
    if sources:
        window = not dont_show and bool(out or not json_file)
        detect_all(
            predictor, known, inputs, Outputs(drawings, labels, overwrite, json_file, ext_output, window)
        )
    else:
        answer_paths(predictor, known, asked_paths(), ext_output)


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


def _drawings(inputs: list["Input"], out: Path | None) -> list[Path]:
    from darknet_py.inference.feeds import VIDEO_SUFFIXES, Feed, is_video
    from darknet_py.inference.sources import drawing_paths

    if (
        out
        and out.suffix.lower() in {".json", ".jsonl", ".jpg", ".png", *VIDEO_SUFFIXES}
        and not out.is_dir()
    ):
        raise click.UsageError(f"--out takes a folder for what is drawn, not {out}. For JSON, use --json.")
    if out or len(inputs) != 1:
        return drawing_paths(inputs, out or Path(PREDICTIONS.stem))
    if isinstance(inputs[0], Feed):  # Unasked, an endless recording would fill the disk.
        return []
    return [PREDICTIONS.with_suffix(".mp4") if is_video(inputs[0]) else PREDICTIONS]


def _label_files(inputs: list["Input"]) -> list[Path]:
    from darknet_py.dataset.findings import Findings
    from darknet_py.inference.feeds import Feed, is_video
    from darknet_py.inference.labelling import LabelTargets

    targets, findings, paths = LabelTargets(), Findings(), []
    for source in inputs:
        if isinstance(source, Feed) or is_video(source):
            raise click.UsageError(f"--save-labels is for images, and {source} is a video.")
        with findings.gathering():
            paths.append(targets.reserve(source))
    findings.report()
    return paths
