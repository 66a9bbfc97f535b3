"""Times whole commands, each beside what it should be compared with. Needs the ``bench`` extra."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sparse import limit_detections

from darknet_py.dataset.images import read_image
from darknet_py.dataset.resize import resize_image
from darknet_py.errors import DarknetError
from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.loading import generated_samples
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.runtime.model import Model

PROGRAM = ["-m", "darknet_py"]
FIRST_STEP = """
import sys
from dataclasses import replace
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.solver import Solver
from darknet_py.runtime.model import Model
from darknet_py.profiling.stand_in import random_batch
whole = Architecture.load(sys.argv[1])
small = replace(whole, net=replace(whole.net, batch=8, subdivisions=1))
model = Model(small, *sys.argv[2:])
Solver(model).step(*random_batch(small, 8))
model.backend.synchronize()
"""


def seconds(arguments: list[str], **environment: str) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True)
    if done.returncode:
        sys.exit(f"A timed process ended with {done.returncode}:\n{done.stderr.decode(errors='replace')}")
    return time.perf_counter() - start


def detect_command(folder: Path, cfg: str, device: str, precision: str) -> list[str]:
    """Return a ``detect`` command on a generated image, with stand-in weights that find a few boxes."""
    model, weights = Model(Architecture.load(cfg), device, precision), folder / "stand-in.weights"
    net, image = model.architecture.net, generated_samples(folder, 1)[0].image
    give_stand_in_weights(model)
    limit_detections(model, resize_image(read_image(image, net.channels), net.width, net.height)[None])
    model.save(weights)
    flags = ["--out", str(folder / "drawn"), "--device", device, "--precision", precision]
    return [*PROGRAM, "detect", cfg, str(weights), str(image), *flags]


def first_use(name: str, command: list[str]) -> None:
    with tempfile.TemporaryDirectory() as cache:
        first, second = (seconds(command, DARKNET_PY_CACHE=cache) for _ in range(2))
    print(f"With an empty cache, {name}: {first:.1f} s, and then {second:.1f} s", flush=True)


def later_use(detect: list[str]) -> None:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cfg", default="yolov4-tiny")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--first-use", action="store_true", help="time only the starts with an empty cache")
    options = parser.parse_args()
    network = options.cfg, options.device, options.precision
    print("{} on {}, precision {}".format(*network), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        try:
            detect = detect_command(Path(folder), *network)
        except DarknetError as error:
            sys.exit(str(error))
        first_use("detect", detect)
        first_use("a training step", ["-c", FIRST_STEP, *network])
        if not options.first_use:
            later_use(detect)


if __name__ == "__main__":
    main()
