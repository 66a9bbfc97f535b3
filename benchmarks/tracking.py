"""The tracker's accuracy on published detections, and what it adds to ``detect``.

python benchmarks/tracking.py score DET.txt GT.txt    # in the MOT challenge's format; needs motmetrics
python benchmarks/tracking.py cost [CFG]
"""

import sys
import time
from collections import defaultdict

import numpy as np
import psutil

from darknet_py import Box, Detection, Tracker
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.results import Result
from darknet_py.inference.tracking.scene import Scene, Tracking
from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.runtime.model import Model

OBJECTS, FRAMES = 50, 100_000


def by_frame(path: str) -> dict[int, list[np.ndarray]]:
    frames = defaultdict(list)
    for row in np.loadtxt(path, delimiter=","):
        frames[int(row[0])].append(row)
    return frames


def centred(boxes: list) -> np.ndarray:
    rows = np.array(boxes, float).reshape(-1, 4)
    return np.hstack([rows[:, :2] + rows[:, 2:] / 2, rows[:, 2:]])


def score(detections: str, labels: str) -> None:
    import motmetrics

    found = by_frame(detections)
    truth = by_frame(labels)
    tracker = Tracker()
    tally = motmetrics.MOTAccumulator()
    for frame in range(1, max(truth) + 1):
        tracks = tracker.update(Detection(0, "person", row[6], Box(*row[2:6])) for row in found[frame])
        iou = pairwise_iou(
            centred([row[2:6] for row in truth[frame]]), centred([each.box for each in tracks])
        )
        ids = [int(row[1]) for row in truth[frame]], [each.track_id for each in tracks]
        tally.update(*ids, np.where(iou >= 0.5, 1 - iou, np.nan), frame)
    print(motmetrics.metrics.create().compute(tally, metrics=["idf1", "mota", "num_switches"]))


def cost(cfg: str = "yolov4-tiny") -> None:
    """Time the tracker between a network's passes, on objects that drift across and are replaced."""
    model, rng = Model(Architecture.load(cfg), "cpu"), np.random.default_rng(0)
    give_stand_in_weights(model)
    predictor = Predictor(model, thresh=1.0)  # Stand-in weights would flood NMS, and flatter the tracker.
    image = rng.integers(0, 256, (720, 1280, 3), np.uint8)
    scene = Scene(Tracking(0.25, [np.array([(0.5, 0), (0.5, 1)])]), ["a"] * 80, 25, 1)
    starts, speeds = rng.random((OBJECTS, 2)), rng.uniform(-0.004, 0.004, (OBJECTS, 2))
    scores, times, memory = np.float32(0.8) * np.eye(80, dtype=np.float32)[[0] * OBJECTS], [], []
    for frame in range(1, FRAMES + 1):
        boxes = np.hstack([(starts + frame * speeds) % 1, np.full((OBJECTS, 2), 0.05)]).astype(np.float32)
        result, began = Result(1280, 720, boxes, scores[:, 0], scores), time.perf_counter()
        if timed := frame <= 200:
            predictor.find(image)
        detected = time.perf_counter()
        scene.add(frame, result)
        times += [(detected - began, time.perf_counter() - detected)] * timed
        memory += [psutil.Process().memory_info().rss >> 20] if frame % (FRAMES // 4) == 0 else []
    detecting, tracking = 1000 * np.median(times, axis=0)
    print(
        f"{tracking:.2f} ms to track, {detecting:.1f} ms to detect: {tracking / detecting:.1%}. MiB: {memory}"
    )


if __name__ == "__main__":
    {"score": score, "cost": cost}[sys.argv[1]](*sys.argv[2:])
