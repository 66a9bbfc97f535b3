"""Shows that ten times the input costs about ten times the time, where a careless algorithm would not.

python benchmarks/growth.py
"""

import gc
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from darknet_py import DarknetError, Project, init, review, train
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.lists import read_data_file
from darknet_py.formats.data import DataFile
from darknet_py.formats.record import Record
from darknet_py.inference.joining import joined
from darknet_py.inference.results import Result
from darknet_py.inference.tiles import tile_windows

CFG = """[net]
width=32
height=32
channels=3
batch=2
learning_rate=0.00001
max_batches={}
[convolutional]
filters=6
size=1
stride=16
activation=linear
[yolo]
classes=1
num=1
anchors=16,16
"""
VOC = """<annotation><filename>frame.jpg</filename><object><name>cat</name>
<bndbox><xmin>4</xmin><ymin>4</ymin><xmax>20</xmax><ymax>20</ymax></bndbox></object></annotation>"""


def write_image(path: Path, seed: int = 0) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.random.default_rng(seed).integers(0, 256, (32, 32, 3), np.uint8))


def namesakes(folder: Path, count: int) -> Callable[[], object]:
    """Folders with equal file names, through init"""
    for index in range(count):
        write_image(folder / f"in/{index}/images/frame.jpg", index)
        (folder / f"in/{index}/annotations").mkdir()
        (folder / f"in/{index}/annotations/frame.xml").write_text(VOC)
    return lambda: new_project(folder)


def new_project(folder: Path) -> Project:
    (folder / "net.cfg").write_text(CFG.format(1))
    return init(folder / "in", folder / "out", model=folder / "net.cfg", size=32, device="cpu")


def many_images(count: int) -> dict[str, float]:
    """The seconds that each step takes on this many small images, which have no split of their own."""
    with tempfile.TemporaryDirectory() as name:
        folder, times = Path(name), {}
        for index in range(count):
            write_image(image := folder / f"in/{index // 1000}/{index}.jpg", index)
            image.with_suffix(".txt").write_text("0 0.5 0.5 0.5 0.5\n")
        steps: dict[str, Callable[[], object]] = {
            "init": lambda: new_project(folder),
            "the record, read and written": lambda: Record.read(folder / "out/project.json").write(
                folder / "copy.json"
            ),
            "review": lambda: review(folder / "out", weights=folder / "out/start.weights", device="cpu"),
        }
        for step, work in steps.items():
            gc.collect()  # Or this step would pay for the garbage of the last.
            start = time.perf_counter()
            work()
            times[step] = time.perf_counter() - start
    return times


def long_field(folder: Path, count: int) -> Callable[[], object]:
    """Digits in a label's field"""
    write_image(folder / "a.jpg")
    (folder / "a.txt").write_text(f"0 0.5 0.5 0.5 {'1' * count}x\n")
    (folder / "list.txt").write_text("a.jpg\n")

    def read() -> None:
        with suppress(DarknetError):
            read_data_file(DataFile(folder / "a.data", {}), [], Findings(), list_file=folder / "list.txt")

    return read


def tiles(folder: Path, count: int) -> Callable[[], object]:
    """Megapixels whose tiles are joined"""
    side = round(1000 * count**0.5)
    windows, results = tile_windows((side, side), (320, 320)), []
    for window in windows:
        size = window[2:] - window[:2]
        steps = (np.arange(-(-window[axis] // 100) * 100, window[axis + 2], 100) for axis in (0, 1))
        centres = np.stack(np.meshgrid(*steps), -1).reshape(-1, 2)[: 99 if size.max() <= 640 else 0]
        boxes = np.hstack([centres - window[:2], np.full_like(centres, 30)]) / np.tile(size, 2)
        scores = np.ones((len(boxes), 1), np.float32)
        results.append(Result(*size, boxes.astype(np.float32), scores[:, 0], scores, None))
    return lambda: joined(windows, results, 0.45)


def iterations(folder: Path, count: int) -> Callable[[], object]:
    """Iterations of a network that costs nothing"""
    write_image(folder / "a.jpg")
    (folder / "a.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    (folder / "list.txt").write_text("a.jpg\n")
    (folder / "net.cfg").write_text(CFG.format(count))
    (folder / "net.data").write_text(f"train = {folder}/list.txt\nbackup = {folder}/backup\n")
    return lambda: train(folder / "net.cfg", folder / "net.data", device="cpu")


def seconds(case: Callable[[Path, int], Callable[[], object]], count: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        work, start = case(Path(name), count), time.perf_counter()
        work()
        return time.perf_counter() - start


def main() -> None:
    logging.disable(logging.WARNING)
    for case, count in (namesakes, 400), (long_field, 60_000), (tiles, 4), (iterations, 4_000):
        seconds(case, count // 4)  # Imports and compilation.
        small, large = seconds(case, count), seconds(case, 10 * count)
        print(f"{case.__doc__}: {count:,} in {small:.3f} s; ten times as many, x{large / small:.1f}")
    many_images(100)
    few, many = many_images(10_000), many_images(100_000)
    for step, small in few.items():
        print(f"Images through {step}: 10,000 in {small:.2f} s; ten times as many, x{many[step] / small:.1f}")


if __name__ == "__main__":
    main()
