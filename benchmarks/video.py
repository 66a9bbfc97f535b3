"""Times ``detect`` on a generated 720p video against the bare network, or follows its memory."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import psutil
from sparse import limit_detections

from darknet_py.dataset.resize import resize_image
from darknet_py.inference.video.writing import VideoWriter
from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.runtime.model import Model

WIDTH, HEIGHT = 1280, 720
BATCH = 4  # As detect's.
WARM = 20  # Frames. The first ones wait for the kernels.


def scenes(count: int) -> Iterator[np.ndarray]:
    """A pan over a textured ground with moving discs, so that every frame has something to decode."""
    rng = np.random.default_rng(0)
    ground = cv2.resize(rng.integers(0, 256, (90, 200, 3), np.uint8), (WIDTH + 320, HEIGHT))
    starts = rng.random((12, 2))
    speeds = rng.normal(0, 0.004, (12, 2))
    colours = rng.integers(0, 256, (12, 3))
    for index in range(count):
        left = abs(index % 640 - 320)
        frame = ground[:, left : left + WIDTH].copy()
        for centre, colour in zip((starts + index * speeds) % 1 * (WIDTH, HEIGHT), colours, strict=True):
            cv2.circle(frame, centre.astype(int).tolist(), 50, colour.tolist(), cv2.FILLED)
        yield frame


def give_boxes_a_class(model: Model) -> None:
    """Raise the class biases, or no box passes the threshold and NMS and JSON have nothing to do."""
    for node in model.architecture.heads:
        tensor = model.parameters.of(model.architecture.nodes[node.sources[0]])["bias"]
        bias = model.backend.read(tensor).copy()
        bias[..., node.head.box_entries + 1 :: node.head.entries] += 20
        model.backend.write(tensor, bias)
    model.weights_changed()


def prepare(folder: Path, cfg: str, size: int, frames: int) -> tuple[Model, np.ndarray, list[str]]:
    """The model, a batch for it, and the command."""
    writer = VideoWriter(folder / "clip.mp4", 30)
    for frame in scenes(frames):
        writer.write(frame)
    writer.close()
    model = Model(Architecture.load(cfg, (size, size)), "cpu")
    batch = np.stack([resize_image(frame[..., ::-1], size, size) for frame in scenes(BATCH)])
    give_stand_in_weights(model)
    limit_detections(model, batch)
    give_boxes_a_class(model)
    model.save(folder / "stand-in.weights")
    words = ["detect", cfg, folder / "stand-in.weights", writer.path, "--size", size, "--device", "cpu"]
    return model, batch, [sys.executable, "-m", "darknet_py", *map(str, words), "--dont-show", "--json", "-"]


def frames_done(command: list[str], frames: int) -> Iterator[psutil.Popen]:
    """Gives the process once for each line, and checks that they are all there, in order."""
    number = 0
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for number, line in enumerate(process.stdout, 1):
            assert json.loads(line)["frame_id"] == number
            yield process
    assert (process.returncode, number) == (0, frames)


def bare_rate(model: Model, batch: np.ndarray, frames: int) -> float:
    heads = [node.index for node in model.architecture.heads]
    model.outputs(batch, heads)
    start, runs = time.perf_counter(), max(frames // len(batch), 1)
    for _ in range(runs):
        model.outputs(batch, heads)
    return runs * len(batch) / (time.perf_counter() - start)


def speed(model: Model, batch: np.ndarray, command: list[str], frames: int, rounds: int) -> None:
    def bare() -> float:
        return max(bare_rate(model, each, frames // 8) for each in (batch[:1], batch))

    shares, before = [], bare()
    for _ in range(rounds):
        start = time.perf_counter()
        times = [time.perf_counter() for _ in frames_done(command, frames)]
        whole = time.perf_counter() - start
        last = frames - 3 * BATCH  # By the last ones, nothing is left to decode.
        rate, after = (last - WARM) / (times[last - 1] - times[WARM - 1]), bare()
        shares.append(rate / statistics.mean([before, after]))
        figures = f"detect: {rate:.1f} frames/s, and {whole - frames / rate:.1f} s to start and end."
        print(f"{figures} The bare network: {before:.1f} before, {after:.1f} after")
        before = after
    print(f"detect reaches {statistics.median(shares):.0%} of the bare rate")


def memory(command: list[str], frames: int) -> None:
    for number, process in enumerate(frames_done(command, frames), 1):
        if number % (frames // 10) == frames // 20:
            print(f"Frame {number}: {process.memory_info().rss / 1e6:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cfg", default="yolov4-tiny")
    parser.add_argument("--size", type=int, default=416)
    parser.add_argument("--frames", type=int, default=320)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--draw", action="store_true", help="write the drawn video too")
    parser.add_argument("--memory", action="store_true", help="follow the memory, and time nothing")
    arguments = parser.parse_args()
    if arguments.frames < 2 * WARM:
        parser.error(f"--frames must be at least {2 * WARM}")
    with tempfile.TemporaryDirectory() as folder:
        model, batch, command = prepare(Path(folder), arguments.cfg, arguments.size, arguments.frames)
        command += ["--out", str(Path(folder, "drawn"))] * arguments.draw
        if arguments.memory:
            memory(command, arguments.frames)
        else:
            speed(model, batch, command, arguments.frames, arguments.rounds)


if __name__ == "__main__":
    main()
