"""How many augmented images the loader makes in a second."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.loader import Loader
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.shapes import draw_picture
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.backend import Backend
from darknet_py.plan.budget import Need
from darknet_py.system.atomic import write_bytes

_BATCH = 16


def generated_samples(folder: Path, classes: int) -> list[Sample]:
    """Write a few 640x480 JPEG files, and return them with their boxes."""
    rng, samples = np.random.default_rng(0), []
    for index in range(16):
        pixels, boxes = draw_picture(rng)
        boxes[:, 0] %= classes
        samples.append(Sample(folder / f"{index}.jpg", (640, 480), boxes.astype(np.float32)))
        write_bytes(samples[-1].image, cv2.imencode(".jpg", cv2.resize(pixels, (640, 480)))[1].tobytes())
    return samples


def loader_rate(
    architecture: Architecture, samples: Sequence[Sample], threads: int, seconds: float, backend: Backend
) -> float:
    """Measure images a second with each decoded afresh, as in a dataset too large to keep in memory."""
    scales = MultiScale(replace(architecture.net, batch=_BATCH, subdivisions=1), 0, 0)
    loader = Loader(Augmenter(samples, architecture.head, scales), backend, Need(), threads=threads)
    with closing(loader.batches(count(1))) as batches:
        next(batches)  # Its kernel may have to be compiled.
        start, made = time.perf_counter(), 0
        while not made or time.perf_counter() - start < seconds:
            made += len(next(batches).images)
        return made / (time.perf_counter() - start)
