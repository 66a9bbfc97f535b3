"""Compares the memory that ``summary`` announces with how far a process's peak really grows, on the CPU.

Each figure comes from a new process, measured from the end of its imports. Linux and macOS only.
"""

import argparse
import multiprocessing
import re
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import psutil

from darknet_py import Network, train
from darknet_py.formats.shipped import find_cfg
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.devices import open_backend
from darknet_py.training.memory import MemoryNeed

# The cfg, and the keys to replace in it.
CASES = [
    ("yolov4-tiny", {"batch": 64, "subdivisions": 1}),
    ("yolov4-tiny", {"batch": 16, "subdivisions": 2}),
    ("yolov4", {"batch": 2, "subdivisions": 1, "width": 416, "height": 416, "random": 0}),
    ("yolov4", {"batch": 2, "subdivisions": 2, "width": 416, "height": 416, "random": 1}),
]
ITERATIONS = 4  # Enough for the loader to get ahead.


def write_project(folder: Path, name: str, keys: dict[str, int]) -> tuple[Path, Path]:
    text = find_cfg(name).read_text()
    for key, value in keys.items():
        text = re.sub(rf"(?m)^{key}=.*", f"{key}={value}", text)
    cfg, data = folder / "net.cfg", folder / "net.data"
    cfg.write_text(text)
    for number in range(4):
        cv2.imwrite(str(folder / f"{number}.jpg"), np.full((480, 640, 3), 60 * number, np.uint8))
        (folder / f"{number}.txt").write_text("0 0.5 0.5 0.3 0.3\n")
    (folder / "train.txt").write_text("".join(f"{folder}/{number}.jpg\n" for number in range(4)))
    data.write_text(f"train = {folder}/train.txt\n")
    return cfg, data


def growth(work: Callable[[], object]) -> int:
    open_backend("cpu")  # Imports Numba and the kernels.
    before = psutil.Process().memory_info().rss
    work()
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        - before
    )


def bare_step(cfg: Path, data: Path) -> int:
    net = MemoryNeed.of(Architecture.load(cfg)).step.architecture.net  # At the largest size.
    images = np.full((net.batch, net.channels, net.height, net.width), 0.5, np.float32)
    truth = np.tile(np.float32([0, 0.5, 0.5, 0.3, 0.3]), (net.batch, 1, 1))
    return growth(lambda: Network(cfg, device="cpu").train_step(images, truth))


def whole_run(cfg: Path, data: Path) -> int:
    with tempfile.TemporaryDirectory() as backup:
        return growth(lambda: train(cfg, data, iterations=ITERATIONS, backup=backup, device="cpu"))


def in_new_process(measure: Callable[[Path, Path], int], cfg: Path, data: Path) -> int:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (cfg, data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cached", action="store_true", help="the kernels are compiled: skip the first pass")
    arguments = parser.parse_args()
    for name, keys in CASES:
        with tempfile.TemporaryDirectory() as folder:
            cfg, data = write_project(Path(folder), name, keys)
            announced = MemoryNeed.of(Architecture.load(cfg)).total
            print(f"{name} {keys}: summary says {announced / 1e6:.0f} MB", flush=True)
            for measure in bare_step, whole_run:
                if not arguments.cached:
                    in_new_process(measure, cfg, data)  # The compiler's memory is not the network's.
                found = in_new_process(measure, cfg, data)
                print(
                    f"  {measure.__name__:<10}{found / 1e6:8.0f} MB  {announced / found - 1:+.1%}", flush=True
                )


if __name__ == "__main__":
    main()
