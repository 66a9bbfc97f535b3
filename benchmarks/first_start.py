"""The time to a first detection and training step, with an empty kernel cache, beside another checkout.

    python benchmarks/first_start.py ../older-checkout

Each figure is a whole new process, imports included, with random weights and a batch of one. CPU time
includes the processes that it starts. The checkouts take turns, and their results' bytes are compared.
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

# It uses only names that both checkouts have.
PROGRAM = """
import hashlib, sys
import numpy as np
from dataclasses import replace
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model

work, cfg, device, side = sys.argv[1:]
whole = Architecture.load(cfg, (int(side), int(side)))
model = Model(replace(whole, net=replace(whole.net, batch=1, subdivisions=1, burn_in=0)), device)
images = np.random.default_rng(0).integers(0, 256, model.architecture.input_shape._replace(batch=1), np.uint8)
if work == "detection":
    results = model.candidates(images.astype(np.float32) / 255, 0.25)[0]
else:
    from darknet_py.runtime.solver import Solver

    Solver(model).step(images, np.array([[[0.5, 0.5, 0.3, 0.3, 0]]], np.float32))
    results = [model.backend.read(model.parameters.trained)]
print(hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in results)).hexdigest())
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


def main() -> None:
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
    cfg = str(Path(args.cfg).resolve()) if Path(args.cfg).exists() else args.cfg
    for work in "detection", "training step":
        arguments = [work, cfg, args.device, str(args.size)]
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
    main()
