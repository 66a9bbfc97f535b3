"""Exports a model in int8, and measures what that costs and gains."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darknet_py.conversion import int8
from darknet_py.conversion.checking import difference
from darknet_py.conversion.files import Converted, ExportOptions, convert, finish
from darknet_py.conversion.values import TO_NCHW
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.evaluation.scoring import Scoring, score
from darknet_py.inference.exported.description import SCORES
from darknet_py.inference.exported.onnx_model import OnnxModel
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.tiles import windows_for
from darknet_py.runtime.model import Model

_MOST_IMAGES, _MOST_VALUES, _FEWEST_IMAGES = 200, 2**26, 16  # For calibration, which holds them in memory.
_COMPARED = 16
_BROKEN = 0.8  # A relative error of the scores. Rounding gives up to about 0.3.
_TURNS, _TURN_SECONDS = 5, 0.1


class Figures(NamedTuple):
    """One file's size in bytes, its time for an image, and its mAP@0.5."""

    size: int
    seconds: float
    map: float


class Int8Report(NamedTuple):
    """How an export was quantised, with its figures in float32 and in int8."""

    calibration_images: int
    scored_images: int
    float_convolutions: int
    before: Figures
    after: Figures


def convert_to_int8(
    model: Model,
    names: Sequence[str],
    out: Path,
    options: ExportOptions,
    samples: Sequence[Sample],
    unseen: Dataset,
) -> tuple[Converted, Int8Report]:
    """Quantise a model, calibrating on ``samples``, and score both forms on ``unseen``."""
    if options.opset is not None and options.opset < int8.OPSET:
        raise FileError(out, f"--int8 needs --opset {int8.OPSET} or more, for a scale in each channel.")
    whole = convert(model, names, out, replace(options, opset=options.opset or int8.OPSET, nms=False))
    original = OnnxModel(whole.files[out], out)
    images = _inputs(original, samples)
    graph, in_float = int8.quantised(whole.graph, model.architecture, images)
    files = whole.files[out], graph.SerializeToString()
    both = original, OnnxModel(files[1], out)
    expected, found = (
        {SCORES: np.stack([each.run(image)[SCORES] for image in images[:_COMPARED]])} for each in both
    )
    if (error := difference(found, expected)) > _BROKEN:
        problem = f"not written: in 8 bits its scores are off by {error:.0%}."
        raise FileError(
            out, f"{problem} Calibrate on images like those that it was trained on, or use --half."
        )
    maps = (
        score(each, unseen.samples, unseen.classes.names, Scoring(), unseen.columns).map_present
        for each in both
    )
    figures = map(Figures, map(len, files), _seconds(both, images[0]), maps)
    report = Int8Report(len(images), len(unseen.samples), len(in_float), *figures)
    return finish(graph, model, out, options, error), report


def _inputs(model: OnnxModel, samples: Sequence[Sample]) -> list[np.ndarray]:
    """Pick evenly spread calibration inputs. A tiled model gets a tile with an object from each image."""
    net, predictor = model.signature, Predictor(model, keep_pixels=True)
    most = max(min(_MOST_IMAGES, _MOST_VALUES // (net.width * net.height * net.channels)), _FEWEST_IMAGES)
    inputs = []
    for index in np.unique(np.linspace(0, len(samples) - 1, most).astype(int)):
        image, boxes = predictor.prepare(samples[index].image), samples[index].boxes
        if net.tile and image.pixels is not None:
            centre = (boxes[0, 1:3] if len(boxes) else 0.5) * np.array(image.size)
            windows = np.array(windows_for(net, image.size))
            left, top, right, bottom = windows[np.abs(windows - np.tile(centre, 2)).max(axis=1).argmin()]
            image = predictor.prepare(image.pixels[top:bottom, left:right])
        inputs.append(np.ascontiguousarray(image.input[None].transpose(TO_NCHW)))
    return inputs


def _seconds(models: Sequence[OnnxModel], image: np.ndarray) -> list[float]:
    """Time the models in turns, so that a busy machine slows both alike."""
    times: list[list[float]] = [[] for _ in models]
    for _ in range(_TURNS):
        for model, own in zip(models, times, strict=True):
            end = time.perf_counter() + _TURN_SECONDS
            while (start := time.perf_counter()) < end:
                model.run(image)
                own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))
