"""Times whole commands, each beside what it should be compared with. Needs the ``bench`` extra."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from darknet_py.architecture import Architecture
from darknet_py.dataset.images import read_image
from darknet_py.dataset.resize import resize_image
from darknet_py.learner import Learner
from darknet_py.model import Model
from darknet_py.profiling.loading import generated_samples
from darknet_py.profiling.stand_in import give_stand_in_weights, limit_detections, random_batch
from darknet_py.training.train import train

PROGRAM = ["-m", "darknet_py"]
FIRST_STEP = """
import numpy as np
from dataclasses import replace
from darknet_py.architecture import Architecture
from darknet_py.learner import Learner
from darknet_py.model import Model
from darknet_py.profiling.stand_in import random_batch
tiny = Architecture.load("yolov4-tiny")
tiny = replace(tiny, net=replace(tiny.net, batch=8, subdivisions=1))
Learner(Model(tiny, "cpu")).step(*random_batch(tiny, 8))
"""


def seconds(arguments: list[str], **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def starting(folder: Path) -> None:
    model, image = Model(Architecture.load("yolov4-tiny"), "cpu"), generated_samples(folder, 80)[0].image
    give_stand_in_weights(model)
    limit_detections(model, resize_image(read_image(image, 3), 416, 416)[None])
    model.save(folder / "tiny.weights")
    detect = [
        *PROGRAM,
        "detect",
        "yolov4-tiny",
        str(folder / "tiny.weights"),
        str(image),
        "--out",
        str(folder / "drawn"),
    ]

    print(f"With an empty cache, detect: {seconds(detect, DARKNET_PY_CACHE=str(folder / 'a')):.1f} s")
    first_step = seconds(["-c", FIRST_STEP], DARKNET_PY_CACHE=str(folder / "b"))
    print(f"With an empty cache, a training step: {first_step:.1f} s")
    commands = {
        "detect": detect,
        "import torch, cv2": ["-c", "import torch, cv2"],
        "--help": [*PROGRAM, "--help"],
    }
    rounds = [{name: seconds(command) for name, command in commands.items()} for _ in range(8)][1:]
    medians = {name: statistics.median(each[name] for each in rounds) for name in commands}
    for name, median in medians.items():
        print(f"{name}: {median:.2f} s")
    print(f"detect takes {medians['detect'] / medians['import torch, cv2']:.2f} times as long as that import")


def training(folder: Path, cfg: Path, data: Path, weights: Path | None, iterations: int) -> None:
    """Short real runs take turns with bare steps. A run's first iterations fill its cache of images."""
    model = Model(Architecture.load(cfg), "cpu")
    learner, batch = (
        Learner(model),
        random_batch(model.architecture, model.architecture.net.images_per_iteration),
    )
    real: list[float] = []
    bare: list[float] = []
    for _ in range(3):
        ends: list[float] = []

        def note(event: object, ends: list[float] = ends) -> None:
            if event.kind == "stepped":
                ends.append(time.perf_counter())

        train(
            cfg,
            data,
            weights,
            clear=True,
            iterations=iterations,
            backup=folder,
            callbacks=[note],
            device="cpu",
        )
        real.append((ends[-4] - ends[0]) / (len(ends) - 4))  # By the last three, the loader has stopped.
        learner.step(*batch)
        start = time.perf_counter()
        for _ in range(iterations // 2):
            learner.step(*batch)
        bare.append((time.perf_counter() - start) / (iterations // 2))
    in_run, alone = statistics.mean(real), statistics.mean(bare)
    print(f"An iteration takes {1000 * in_run:.0f} ms in a run, and {1000 * alone:.0f} ms bare")
    print(f"A run reaches {alone / in_run:.0%} of the bare rate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--train", nargs="+", type=Path, metavar="FILE", help="CFG DATA [WEIGHTS]: time a run"
    )
    parser.add_argument("--iterations", type=int, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.train:
            cfg, data, weights, *_ = [*arguments.train, None]
            training(Path(folder), cfg, data, weights, arguments.iterations)
        else:
            starting(Path(folder))


if __name__ == "__main__":
    main()
