"""Checks the arguments of ``detect``, and settles where its results go before anything is written."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from darknet_py.errors import ArgumentError, FileError
from darknet_py.formats import outputs
from darknet_py.formats.paths import PathLike, as_path, optional_path
from darknet_py.inference.arguments import Names, Size, as_count, as_rate
from darknet_py.inference.detector import Classes, LazyDetector, Thresholds
from darknet_py.inference.feeds import VIDEO_SUFFIXES, Feed, Input, Stills, as_input, is_video
from darknet_py.inference.records import Target
from darknet_py.inference.sources import drawing_paths, find_images, find_videos, refuse_overwriting
from darknet_py.inference.tracking.counting import Points, as_line, as_zone
from darknet_py.inference.tracking.scene import Tracking
from darknet_py.inference.video.playing import Player
from darknet_py.inference.video.reading import USUAL_RATE
from darknet_py.project.detecting.crops import CropWriter
from darknet_py.project.detecting.search import Callback, DetectSummary, Search
from darknet_py.project.labelling.writer import LabelWriter
from darknet_py.system.atomic import make_folder


def detect(
    model: PathLike,
    sources: PathLike | int | Iterable[PathLike | int],
    weights: PathLike | None = None,
    *,
    names: Names = None,
    size: Size | None = None,
    letterbox: bool | None = None,
    thresh: Thresholds = None,
    nms: float | None = None,
    tile: bool | None = None,
    classes: Classes = None,
    agnostic: bool = False,
    max_objects: int | None = None,
    every: int = 1,
    track: bool = False,
    lines: Iterable[Points] = (),
    zones: Iterable[Points] = (),
    fps: float | None = None,
    out: PathLike | None = None,
    predictions: bool = False,
    captions: bool = True,
    webm: bool = False,
    show: bool = False,
    json: PathLike | Callable[[str], object] | None = None,
    csv: PathLike | Callable[[str], object] | None = None,
    crops: PathLike | None = None,
    save_labels: bool = False,
    overwrite: bool = False,
    append: bool = False,
    device: str = "auto",
    precision: str = "auto",
    callbacks: Iterable[Callback] = (),
    stop: Callable[[], bool] = lambda: False,
) -> DetectSummary:
    """Find objects in images, videos, folders and lists, or in one camera or stream, and save the results.

    The keywords are the command's flags. Each callback gets the ``FrameResult`` of every image and frame, and
    the search ends early once ``stop`` returns True. A bad input raises only after the others are done.
    """
    single = isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable)
    given = [as_input(each) for each in ([sources] if single else sources)]  # type: ignore[union-attr]
    folder, step = optional_path("out", out), as_count("every", every)
    if overwrite and not save_labels:
        raise ArgumentError("--overwrite is for --save-labels. Earlier results are always replaced.")
    if append and (overwrite or not save_labels):
        raise ArgumentError("--append is for --save-labels, and cannot go with --overwrite.")
    shapes = list(map(as_line, lines)), list(map(as_zone, zones))
    track, rate = track or any(shapes), USUAL_RATE if fps is None else as_rate(fps)
    inputs = _inputs(given, track, rate, needs_folder=save_labels and not folder)
    stills = [file for each in inputs if isinstance(each, Stills) for file in each.files]
    if fps is not None and not stills:
        raise ArgumentError("--fps is for a folder of frames that is tracked. A video has its own rate.")
    if save_labels and stills:
        raise ArgumentError("To label a folder's images, leave out --track, --line and --zone.")
    drawings = _drawings(inputs, folder, webm) if folder or predictions else []

    detector = LazyDetector(model, weights, names, device, size, letterbox, precision)
    files = detector.files.path, detector.files.weights, names, *given, *inputs, *stills
    read = [Path(each) for each in files if isinstance(each, str | os.PathLike)]
    refuse_overwriting(read, drawings, "Give --out another folder.")
    for source, drawing in zip(inputs, drawings, strict=False):
        kind = outputs.VIDEO if is_video(source) else outputs.DRAWING
        outputs.check_replaceable(drawing, kind, "Move it, or give --out another folder.")
    targets = _target("json", json, outputs.DETECTIONS), _target("csv", csv, outputs.TABLE)
    predictor = detector.predictor(thresh, nms, tile, classes, agnostic, max_objects)
    labels, label_files = None, []
    if save_labels:
        mode = "overwrite" if overwrite else "append" if append else "keep"
        labels = LabelWriter(detector.names, predictor.classes, mode)
        label_files = labels.prepare(inputs, folder)
        refuse_overwriting(read, label_files, "It has the name of an image's label file: rename it.")
    taken = [*drawings, *label_files]
    for flag, target in zip(("--json", "--csv"), targets, strict=True):
        if isinstance(target, Path):
            if target.resolve() in map(Path.resolve, taken):
                raise FileError(target, f"another result goes to this file. Give {flag} another.")
            taken.append(target)
    if drawings:
        make_folder(drawings[0].parent)
    cropper = None if crops is None else CropWriter(as_path("crops", crops), inputs, read)

    predictor = replace(predictor, keep_pixels=bool(cropper))
    tracking = Tracking(predictor.thresh, *shapes) if track else None
    player = Player(predictor, detector.names, stop, show, step=step, captions=captions, tracking=tracking)
    return Search(player, inputs, drawings, labels, cropper, list(callbacks)).run(*targets)


def _target(name: str, given: PathLike | Callable[[str], object] | None, kind: outputs.Kind) -> Target:
    if given is None or callable(given):
        return given
    outputs.check_output(path := as_path(name, given), kind)
    return path


def _inputs(given: list[Path | Feed], track: bool, rate: float, needs_folder: bool) -> Sequence[Input]:
    """Replace each folder and each list with the images or the videos in it, or to track with one video."""
    if not given:
        raise ArgumentError("No source was given. Name an image, a video, a folder, a camera or a stream.")
    feeds = [each for each in given if isinstance(each, Feed)]
    if feeds and len(given) > 1:
        raise ArgumentError(f"{feeds[0]} must be the only SOURCE, as a camera or a stream has no end.")
    if feeds and needs_folder:
        raise ArgumentError(f"Give --out a folder for the frames of {feeds[0]}.")
    paths = [each for each in given if isinstance(each, Path)]
    return feeds or (find_videos(paths, rate) if track else find_images(paths))


def _drawings(inputs: Sequence[Input], out: Path | None, webm: bool) -> list[Path]:
    """Return the file that each input is drawn to: in ``out``, or else under Darknet's name."""
    file_suffixes = {".json", ".jsonl", ".jpg", ".png", *VIDEO_SUFFIXES}
    if out and out.suffix.lower() in file_suffixes and not out.is_dir():
        raise ArgumentError(f"--out takes a folder for what is drawn, not {out}. For JSON, use --json.")
    if out or len(inputs) != 1:
        return drawing_paths(inputs, out or Path(outputs.PREDICTIONS.stem), webm)
    if isinstance(inputs[0], Feed):  # An endless recording that nobody asked for would fill the disk.
        return []
    suffix = (".webm" if webm else ".mp4") if is_video(inputs[0]) else ".jpg"
    return [outputs.PREDICTIONS.with_suffix(suffix)]
