"""``darknet-py detect``."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from darknet_py.cli import options
from darknet_py.cli.console import counter, echo
from darknet_py.cli.options import PATH, STANDARD_OUTPUT
from darknet_py.errors import FileError, raise_all

if TYPE_CHECKING:
    from darknet_py.inference.finder import Finder

PREDICTIONS = Path("predictions.jpg")


@click.command()
@click.argument("cfg", type=PATH)
@click.argument("weights", type=PATH)
@click.argument("sources", type=PATH, nargs=-1, metavar="SOURCE...")
@click.option("--names", type=PATH, metavar="FILE", help="Class names: a .names or .data file.")
@click.option("--thresh", type=options.Fraction(), default=0.25, help="Lowest confidence to report (0.25).")
@click.option("--letterbox", is_flag=True, help="Keep the aspect ratio, even if the cfg does not ask to.")
@options.size_option
@click.option("--out", type=PATH, metavar="DIR", help="Save the drawn images in this folder.")
@options.json_option
@click.option("--ext-output", is_flag=True, help="Print each box's place in pixels too.")
@options.device_options
@options.darknet_options
def detect(
    cfg: Path,
    weights: Path,
    sources: tuple[Path, ...],
    names: Path | None,
    thresh: float,
    letterbox: bool,
    size: tuple[int, int] | None,
    out: Path | None,
    json_file: Path | None,
    ext_output: bool,
    device: str,
    precision: str,
    gpu: int | None,
    nogpu: bool,
) -> None:
    """Find objects in images. Each SOURCE is an image, a folder of images or a .txt list of them.

    With neither --out nor --json, one image is drawn to predictions.jpg and several to predictions/.
    """
    from darknet_py.cli.prompt import answer_paths, asked_paths
    from darknet_py.inference.arguments import load_detector_cfg
    from darknet_py.inference.finder import Finder, load_model
    from darknet_py.inference.names import class_names
    from darknet_py.inference.sources import find_images

    if not sources and (out or json_file):
        raise click.UsageError("Missing argument 'SOURCE...'.")
    architecture = load_detector_cfg(cfg, size)
    labels = class_names(names, architecture)
    images = find_images(sources)
    options.check_output(json_file, [cfg, weights, names, *sources, *images])
    drawings = _drawings(images, out, json_file)
    model = load_model(architecture, weights, options.darknet_device(device, gpu, nogpu), precision)
    finder = Finder(model, thresh, letterbox=letterbox or None, keep_pixels=bool(drawings))
    if sources:
        _detect_all(finder, labels, images, drawings, json_file, ext_output)
    else:
        answer_paths(finder, labels, asked_paths(), ext_output)


def _drawings(images: list[Path], out: Path | None, json_file: Path | None) -> list[Path]:
    from darknet_py.inference.sources import drawing_paths, refuse_overwriting

    if out and out.suffix.lower() in (".json", ".jpg", ".png") and not out.is_dir():
        raise click.UsageError(f"--out takes a folder for the drawn images, not {out}. For JSON, use --json.")
    if out:
        paths = drawing_paths(images, out)
    elif json_file:
        paths = []
    else:
        paths = [PREDICTIONS] if len(images) == 1 else drawing_paths(images, Path(PREDICTIONS.stem))
    refuse_overwriting(images, paths)
    return paths


def _detect_all(
    finder: "Finder",
    names: list[str],
    images: list[Path],
    drawings: list[Path],
    json_file: Path | None,
    coordinates: bool,
) -> None:
    """A bad image does not cost the others their results; it fails the command at the end."""
    from darknet_py.dataset.images import write_image
    from darknet_py.inference.drawing import draw_detections
    from darknet_py.inference.records import json_document, json_frame, result_lines
    from darknet_py.inference.sources import make_folder

    if drawings:
        make_folder(drawings[0].parent)
    problems = []

    def frames() -> Iterator[str]:
        progress = counter("Detecting")
        for index, (image, result) in enumerate(zip(images, finder.try_all(images), strict=True)):
            if isinstance(result, FileError):
                problems.append(FileError(result.path, result.problem))  # Its traceback holds the pixels.
                continue
            if json_file != STANDARD_OUTPUT:
                lines = list(result_lines(result, names, coordinates))
                echo("\n".join([f"{image}: {len(lines)} object{'s' * (len(lines) != 1)}", *lines]))
            if result.pixels is not None:
                write_image(drawings[index], draw_detections(result.pixels, result.detections(names)))
            progress(index + 1, len(images))
            if json_file:
                yield json_frame(result, names, index + 1, str(image))

    options.write_pieces(json_file or STANDARD_OUTPUT, json_document(frames()))
    if drawings and len(problems) < len(images):
        echo(f"Drawn in {drawings[0] if len(drawings) == 1 else drawings[0].parent}", err=True)
    raise_all(problems)
