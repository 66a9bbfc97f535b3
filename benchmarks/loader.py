"""The loader alone, with mosaic, and with every JPEG decoded each time that it is drawn.

    python benchmarks/loader.py ../shared/real/bccd/bccd.data

The peer is OpenCV decoding the same files and doing nothing else. An image takes 2.5 files on average.
With --processes 1 4 16, it times those numbers of worker processes too, as they run beside a GPU.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from darknet_py.architecture import Architecture
from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.loader import batches
from darknet_py.dataset.multiscale import BatchShape
from darknet_py.dataset.samples import Sample, declared_classes, read_samples
from darknet_py.dataset.store import BUDGET, ImageStore
from darknet_py.formats.data import read_data
from darknet_py.threads import available_cores

BATCH, FILES_PER_IMAGE, WARM_UP = 16, 2.5, 3
WITHOUT_THE_LOCK = "imdecode", "warpAffine", "cvtColor", "transform", "sumElems"


def load(augmenter: Augmenter, images: int, threads: int) -> tuple[float, float]:
    """Seconds for each image: of CPU time, and on the clock."""
    shape = BatchShape(augmenter.net.width, augmenter.net.height, BATCH)
    cpu, clock = time.process_time(), time.perf_counter()
    with closing(
        batches(augmenter, lambda _: shape, range(1, max(images // BATCH, 1) + 1), threads)
    ) as loader:
        made = sum(len(batch.images) for batch in loader)
    return (time.process_time() - cpu) / made, (time.perf_counter() - clock) / made


def load_in_processes(augmenter: Augmenter, images: int, processes: int) -> tuple[float, float]:
    """As ``load``, once they have started. The CPU time is the trainer's own, and not theirs."""
    shape = BatchShape(augmenter.net.width, augmenter.net.height, max(BATCH, 4 * processes))
    iterations = range(WARM_UP + max(images // shape.images, 1))
    with closing(batches(augmenter, lambda _: shape, count(1), processes=processes)) as loader:
        ends = [(time.process_time(), time.perf_counter()) for _ in zip(iterations, loader, strict=False)]
    cpu, clock = np.subtract(ends[-1], ends[WARM_UP - 1]) / ((len(ends) - WARM_UP) * shape.images)
    return cpu, clock


def decoding_seconds(samples: list[Sample]) -> float:
    files = [np.fromfile(sample.image, np.uint8) for sample in samples[:300]]
    start = time.process_time()
    for file in files:
        cv2.imdecode(file, cv2.IMREAD_COLOR)
    return (time.process_time() - start) / len(files)


@contextmanager
def timing_opencv() -> Iterator[list[float]]:
    """The CPU time of each call. The rest is taken to hold the GIL, though reads and copies do not."""
    seconds: list[float] = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **keywords: Any) -> Any:
            start = time.thread_time()
            result = function(*args, **keywords)
            seconds.append(time.thread_time() - start)
            return result

        return call

    originals = {name: getattr(cv2, name) for name in WITHOUT_THE_LOCK}
    vars(cv2).update({name: timed(function) for name, function in originals.items()})
    try:
        yield seconds
    finally:
        vars(cv2).update(originals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--size", type=int, default=416)
    parser.add_argument("--images", type=int, default=1600, help="for each figure")
    parser.add_argument("--processes", type=int, nargs="+", default=[], metavar="N")
    args = parser.parse_args()
    data, architecture = read_data(args.data), Architecture.load(Path("yolov4-tiny"))
    samples = read_samples(data.path_of("train"), declared_classes(data), folders=[args.data.parent])
    net = replace(architecture.net, width=args.size, height=args.size, mosaic=True)

    def augmenter(budget: int = 0) -> Augmenter:
        return Augmenter(samples, net, architecture.head, 0, ImageStore(net.channels, budget))

    load(augmenter(), 4 * BATCH, 1)
    each, _ = load(augmenter(), args.images, 1)
    ratio = each / (FILES_PER_IMAGE * decoding_seconds(samples))
    print(
        f"One thread: {1 / each:.0f} images per CPU second, in {ratio:.2f} times the time of decoding alone"
    )
    print(f"With the cache of decoded images: {1 / load(augmenter(BUDGET), args.images, 1)[0]:.0f}")
    with timing_opencv() as seconds:
        each, _ = load(augmenter(), args.images, 1)
    held = each - sum(seconds) / (max(args.images // BATCH, 1) * BATCH)
    print(
        f"Outside OpenCV: {held / each:.0%} of the time, so the GIL caps threads near {1 / held:.0f} images/s"
    )
    for threads in sorted({min(2**power, available_cores()) for power in range(8)}):
        cpu, clock = load(augmenter(), args.images, threads)
        print(f"{threads:3} threads: {1 / clock:5.0f} images/s, {1 / cpu:4.0f} per CPU second")
    for processes in args.processes:
        cpu, clock = load_in_processes(augmenter(), args.images, processes)
        print(f"{processes:3} processes: {1 / clock:5.0f} images/s, {1 / cpu:4.0f} per trainer's CPU second")


if __name__ == "__main__":
    main()
