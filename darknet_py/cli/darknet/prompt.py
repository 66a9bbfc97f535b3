"""Darknet's ``detector test``, which answers each image before it asks for the next."""

import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from darknet_py.cli.console import echo
from darknet_py.cli.options import STANDARD_OUTPUT
from darknet_py.dataset.images import write_image
from darknet_py.errors import DarknetError, FileError, raise_all
from darknet_py.formats import outputs
from darknet_py.formats.lists import Locator
from darknet_py.formats.outputs import PREDICTIONS
from darknet_py.formats.text import decoded
from darknet_py.inference.drawing import draw_detections
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.records import json_frame, json_writer, result_lines
from darknet_py.inference.results import FrameResult
from darknet_py.layers.architecture import Architecture
from darknet_py.project.labelling.writer import LabelWriter
from darknet_py.runtime.model import Model

log = logging.getLogger(__name__)

_PROMPT = "Enter Image Path: "
_LAYER_TYPES = {"region": 27, "yolo": 28, "gaussian_yolo": 29}  # Darknet's numbers for them.


def head_lines(architecture: Architecture) -> list[str]:
    return [
        f" Detection layer: {node.index} - type = {_LAYER_TYPES[node.name.lower()]} "
        for node in architecture.heads
    ]


def asked_paths() -> Iterator[str]:
    """Read paths from standard input one by one, since a script may wait for each answer."""
    echo(_PROMPT, end="")
    for chunk in sys.stdin.buffer:
        if b"\0" in chunk or (text := decoded(chunk)) is None:
            raise DarknetError("Standard input must be image paths, one on each line, in UTF-8.")
        for path in filter(None, map(str.strip, text.splitlines())):
            yield os.fsdecode(path.encode())  # This differs only where file names are not in UTF-8.
            echo(_PROMPT, end="")


def answer_paths(
    predictor: Predictor,
    names: list[str],
    paths: Iterable[str],
    coordinates: bool,
    json_file: Path | None = None,
    labels: LabelWriter | None = None,
) -> None:
    """Detect in each image and print the result. A bad image fails the command after the others."""
    model = predictor.model
    heads = list(head_lines(model.architecture)) if isinstance(model, Model) else []
    failed = number = 0
    held: list[str] = []  # On standard output, the JSON waits until the answers are done.
    with ExitStack() as stack:  # Ctrl-C is the usual way to leave the prompt.
        stack.callback(lambda: echo("".join(held), end=""))
        target = held.append if json_file == STANDARD_OUTPUT else json_file
        add_frame = stack.enter_context(json_writer(target, as_array=True))
        for number, text in enumerate(paths, 1):
            path = found.path if (found := Locator().find(text)) else Path(text)
            try:
                pixels = predictor.read(path)
                if labels:
                    labels.prepare([path], None)
            except FileError as error:
                echo(f"Error: {error}", err=True)
                failed += 1
                continue
            start = time.perf_counter()
            result = predictor.find(pixels)
            timing = f"{text}: Predicted in {1000 * (time.perf_counter() - start):f} milli-seconds."
            add_frame(json_frame(FrameResult(text, number, result, names)))
            echo("\n".join([*heads, timing, *result_lines(result, names, coordinates)]))
            if labels:
                labels.write(path, result)
            if PREDICTIONS.is_file() and PREDICTIONS.samefile(path):
                log.warning("%s is the input, so it is not drawn over.", path)
            else:
                outputs.make_way(PREDICTIONS, outputs.DRAWING)
                write_image(PREDICTIONS, draw_detections(pixels, result.detections(names)))
    if labels:
        labels.close()
        raise_all(labels.kept_problems())
    if not number:
        raise DarknetError("No image was given. Name one, or list their paths on standard input.")
    if failed:
        raise DarknetError(f"{failed} of {number} images were left out, for the reasons above.")
