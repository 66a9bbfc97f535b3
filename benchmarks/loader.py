"""Images a second through ``train`` with a network that costs nothing, beside another checkout.

    python benchmarks/loader.py ../older-checkout ../shared/real/bccd/bccd.data

The input is 416x416, with mosaic and colour. It trains on the dataset, and on 12-megapixel copies of it. Each
run is a new process, timed from the start of its first iteration, so the first decoding counts. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.loader import Loader
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.opening import open_dataset
from darknet_py.dataset.samples import Sample
from darknet_py.layers.architecture import Architecture
from darknet_py.plan.budget import Need
from darknet_py.runtime.devices import open_backend
from darknet_py.training.memory import MemoryNeed

CFG = """[net]
batch=64
subdivisions=4
width=416
height=416
channels=3
max_batches=1000000
learning_rate=0.00001
mosaic=1
hue=.1
saturation=1.5
exposure=1.5
[convolutional]
size=1
stride=32
filters={filters}
activation=linear
[yolo]
anchors=80,80
num=1
classes={classes}
jitter=.3
"""

# It uses only names that both checkouts have. ``free`` is the memory that the run is told it has.
PROGRAM = """
import os, resource, sys, time
from types import SimpleNamespace
import psutil
from darknet_py import train
from darknet_py.runtime.devices import open_backend

cfg, data, backup, seconds, free = sys.argv[1:]
if int(free):
    psutil.virtual_memory = lambda: SimpleNamespace(available=int(free))
open_backend("cpu")
before, images = psutil.Process().memory_info().rss, 0

def watch(event):
    global start, images
    if event.kind == "started":
        start = time.perf_counter()
    elif event.kind == "stepped":
        images += event.batch
        if (spent := time.perf_counter() - start) > float(seconds):
            peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(images / spent, peak - before, flush=True)
            os._exit(0)

train(cfg, data, backup=backup, device="cpu", callbacks=[watch])
"""
THIS = Path(__file__).resolve().parents[1]
SMALL_MACHINE = 2**30


def run(checkout: Path, cfg: Path, data: Path, seconds: float, free: int = 0) -> tuple[float, float]:
    """Return the images a second, and how far the memory grew."""
    with tempfile.TemporaryDirectory() as backup:
        command = [sys.executable, "-c", PROGRAM, *map(str, (cfg, data, backup, seconds, free))]
        output = subprocess.check_output(
            command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}
        )
    rate, grown = map(float, output.split())
    return rate, grown


def copied(samples: list[Sample], folder: Path, size: tuple[int, int] | None) -> Path:
    """Copy the samples, and return a .data file for the copies."""
    folder.mkdir()
    for number, sample in enumerate(samples):
        if size:
            cv2.imwrite(str(folder / f"{number}.jpg"), cv2.resize(cv2.imread(str(sample.image)), size))
        else:
            (folder / f"{number}.jpg").write_bytes(sample.image.read_bytes())
        np.savetxt(folder / f"{number}.txt", sample.boxes[sample.boxes[:, 3:].all(1)], "%d %f %f %f %f")
    (folder / "train.txt").write_text("".join(f"{folder}/{n}.jpg\n" for n in range(len(samples))))
    (folder / "a.data").write_text(f"train = {folder}/train.txt\n")
    return folder / "a.data"


def host_rate(architecture: Architecture, samples: list[Sample]) -> float:
    """Images for each second of CPU time, once the sources are on the device, and with nothing rendered."""
    augmenter = Augmenter(samples, architecture.head, MultiScale(architecture.net, 0, 0))
    loader = Loader(augmenter, open_backend("cpu"), Need(2**32))
    list(loader.batches(range(1, 50)))
    start = time.process_time()
    images = sum(len(batch.images) for batch in loader.batches(range(50, 1000)))
    return images / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="the folder that holds the other darknet_py")
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=20, help="for each figure")
    args = parser.parse_args()
    other = args.other.resolve()
    with open_dataset(args.data, splits=["train"]) as dataset:
        samples, classes = dataset.samples, len(dataset.classes)
    with tempfile.TemporaryDirectory() as name:
        cfg = Path(name, "free.cfg")
        cfg.write_text(CFG.format(classes=classes, filters=classes + 5))
        architecture = Architecture.load(cfg)
        print(f"One core prepares {host_rate(architecture, samples):,.0f} cached images a second.")
        for title, size in ("As they are", None), ("At 12 megapixels", (4000, 3000)):
            copy = copied(samples, Path(name, title.replace(" ", "-")), size)
            for checkout, free in () if size else ((other, 0), (THIS, 0), (THIS, SMALL_MACHINE)):
                run(checkout, cfg, copy, 0, free)  # Compiles.
            theirs, ours = (run(checkout, cfg, copy, args.seconds)[0] for checkout in (other, THIS))
            print(f"{title}: {ours:,.0f} images/s against {theirs:,.1f}, {ours / theirs:.1f} times as many.")
        rate, grown = run(THIS, cfg, copy, args.seconds, SMALL_MACHINE)
        needed = MemoryNeed.of(architecture).total
        print(
            f"With 1 GiB free, where they do not fit: {rate:,.0f} images/s, in {grown / 1e6:.0f} MB of "
            f"summary's {(needed + (SMALL_MACHINE - needed) / 4) / 1e6:.0f}."
        )


if __name__ == "__main__":
    main()
