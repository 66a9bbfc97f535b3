"""The time to a first detection and training step, with an empty kernel cache, beside another checkout.

    python benchmarks/first_start.py ../older-checkout

Each figure is a whole new process, imports included, with stand-in weights and a training batch of two.
CPU time includes the processes that it starts. The checkouts take turns, and their results are compared.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.project.recipe.cfg_text import cfg_text
from darknet_py.runtime.model import Model

# It uses only public names, which every checkout has.
PROGRAM = """
import hashlib, sys
import numpy as np
from darknet_py import Detector, Network

work, cfg, weights, device, side = sys.argv[1:]
image = np.random.default_rng(0).integers(0, 256, (int(side), int(side), 3), np.uint8)
if work == "detection":
    detector = Detector(cfg, weights, device=device, size=int(side))
    result = [(found.class_id, found.confidence, found.box) for found in detector.detect(image)]
else:
    images = np.stack([image.transpose(2, 0, 1) / 255] * 2)
    result = Network(cfg, weights, device).train_step(images, [[[0, 0.5, 0.5, 0.3, 0.3]]] * 2)
print(hashlib.sha256(repr(result).encode()).hexdigest())
"""


class Start(NamedTuple):
    clock: float
    cpu: float  # Zero on Windows, which does not report it.
    digest: str


def start(checkout: Path, arguments: list[str], cache: str) -> Start:
    environment = os.environ | {"PYTHONPATH": str(checkout), "DARKNET_PY_CACHE": cache}
    before, clock = os.times(), time.perf_counter()
    command = [sys.executable, "-c", PROGRAM, *arguments]
    digest = subprocess.check_output(command, cwd=checkout, env=environment, text=True)
    clock, after = time.perf_counter() - clock, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Start(clock, cpu, digest)


def first_and_second(checkout: Path, arguments: list[str]) -> tuple[Start, Start]:
    with tempfile.TemporaryDirectory() as cache:
        return start(checkout, arguments, cache), start(checkout, arguments, cache)


def write_model(cfg: str, folder: Path) -> list[str]:
    files = [folder / "net.cfg", folder / "net.weights"]
    files[0].write_text(cfg_text(Architecture.load(cfg), [], {"batch": 2, "subdivisions": 1}, {}))
    give_stand_in_weights(model := Model(Architecture.load(files[0]), "cpu"))
    model.save(files[1])
    return list(map(str, files))


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="the folder that holds the other darknet_py")
    parser.add_argument("--cfg", default="yolov4-tiny")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--size", type=int, default=416)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if not (args.other / "darknet_py").is_dir():
        parser.error(f"{args.other} has no folder darknet_py")
    checkouts = {"other": args.other.resolve(), "this": Path(__file__).resolve().parents[1]}
    files = write_model(args.cfg, folder)
    for work in "detection", "training step":
        arguments = [work, *files, args.device, str(args.size)]
        rounds = [
            [first_and_second(each, arguments) for each in checkouts.values()] for _ in range(args.rounds)
        ]
        print(f"{args.cfg} on {args.device}, {work}")
        for name, pairs in zip(checkouts, zip(*rounds, strict=True), strict=True):
            firsts, seconds = zip(*pairs, strict=True)
            print(
                f"  {name:5} {median(each.clock for each in firsts):5.1f} s, "
                f"{median(each.cpu for each in firsts):5.1f} s of CPU time; "
                f"with the cache {median(each.clock for each in seconds):4.1f} s"
            )
        ratio = median(ours[0].clock / theirs[0].clock for theirs, ours in rounds)
        same = len({each.digest for pairs in rounds for pair in pairs for each in pair}) == 1
        print(
            f"  {ratio:.0%} of the other's time, with {'the same' if same else 'different'} results",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
