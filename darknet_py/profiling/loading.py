"""How many augmented images the loader makes in a second."""

import time
from collections.abc import Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from darknet_py.architecture import Architecture
from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.loader import batches, loader_processes
from darknet_py.dataset.multiscale import BatchShape
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.store import ImageStore
from darknet_py.formats.atomic import write_bytes
from darknet_py.quickstart.shapes import draw_picture

_BATCH = 16


def generated_samples(folder: Path, classes: int) -> list[Sample]:
    """A few 640x480 JPEG files with boxes."""
    rng, samples = np.random.default_rng(0), []
    for index in range(16):
        pixels, boxes = draw_picture(rng)
        boxes[:, 0] %= classes
        samples.append(Sample(folder / f"{index}.jpg", boxes.astype(np.float32)))
        write_bytes(samples[-1].image, cv2.imencode(".jpg", cv2.resize(pixels, (640, 480)))[1].tobytes())
    return samples


def loader_rate(
    architecture: Architecture, samples: Sequence[Sample], threads: int, seconds: float, device: str
) -> float:
    """With every image decoded afresh, as in a dataset too large to keep in memory."""
    net = architecture.net
    augmenter = Augmenter(samples, net, architecture.head, 0, ImageStore(net.channels, 0))
    processes = loader_processes(device, len(samples))
    shape = BatchShape(net.width, net.height, max(_BATCH, 4 * processes))
    with closing(batches(augmenter, lambda _: shape, count(1), threads, processes=processes)) as loader:
        if processes:
            next(loader)  # Their start is not timed.
        start, made = time.perf_counter(), 0
        while not made or time.perf_counter() - start < seconds:
            made += len(next(loader).images)
        return made / (time.perf_counter() - start)
