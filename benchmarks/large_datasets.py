"""Shows that ``check`` and ``review`` take time in proportion to the dataset, and ``detect`` flat memory.

    python benchmarks/large_datasets.py

It draws its own images in a temporary folder. Linux and macOS only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model

CHECKED, DETECTED = (2_000, 20_000), (500, 5_000)
CONVOLUTION = "[convolutional]\nbatch_normalize=1\nfilters=16\nsize=3\nstride=2\npad=1\nactivation=leaky\n"
CFG = (
    "[net]\nwidth=64\nheight=64\nchannels=3\nbatch=8\nmax_batches=100\n"
    f"{CONVOLUTION * 4}[convolutional]\nfilters=8\nsize=1\nactivation=linear\n"
    "[yolo]\nclasses=3\nnum=1\nanchors=16,16\n"
)


def write_project(folder: Path) -> None:
    rng = np.random.default_rng(0)
    (folder / "images").mkdir()
    for index in range(max(CHECKED)):
        pixels = cv2.resize(rng.integers(0, 256, (6, 8, 3), np.uint8), (320, 240))
        cv2.imwrite(str(folder / f"images/{index}.jpg"), pixels)
        rows = (
            f"{kind} {x:.4f} {y:.4f} 0.25 0.3\n" for kind, (x, y) in enumerate(rng.uniform(0.2, 0.8, (3, 2)))
        )
        (folder / f"images/{index}.txt").write_text("".join(rows))
    for count in *CHECKED, *DETECTED:
        (folder / f"{count}.txt").write_text("".join(f"images/{index}.jpg\n" for index in range(count)))
        (folder / f"{count}.data").write_text(f"train = {count}.txt\n")
    (folder / "net.cfg").write_text(CFG)
    Model(Architecture.load(folder / "net.cfg"), "cpu").save(folder / "net.weights")


def measure(folder: Path, line: str) -> str:
    command = [sys.executable, "-m", "darknet_py", *line.split(), "--device", "cpu"]
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(errors.read())
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {peak:.0f} MiB at most"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        write_project(folder := Path(name))
        for count in CHECKED:
            print(f"check, {count:,} images: {measure(folder, f'check net.cfg {count}.data')}", flush=True)
        for count in CHECKED:
            cost = measure(folder, f"review net.cfg {count}.data net.weights")
            print(f"review, {count:,} images: {cost}", flush=True)
        detect = "detect net.cfg net.weights {}.txt --thresh 0.1 --json out.json --out drawn"
        measure(folder, detect.format(DETECTED[0]))  # Compiling has a peak of its own.
        for count in DETECTED:
            print(f"detect, {count:,} images: {measure(folder, detect.format(count))}", flush=True)


if __name__ == "__main__":
    main()
