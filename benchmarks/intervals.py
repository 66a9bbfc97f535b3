"""Counts how often the intervals of ``map`` and ``compare`` hold the true value, for simulated detectors.

python benchmarks/intervals.py [TRIALS]
"""

import sys
from typing import NamedTuple

import numpy as np

from darknet_py.evaluation.bootstrap import Bootstrap, difference_interval
from darknet_py.evaluation.metrics import Evaluation, Tally
from darknet_py.inference.results import Result

POOL = 6000  # The images whose score stands for the true one.


class World(NamedTuple):
    """A kind of image, and how well a detector does on it."""

    classes: int
    objects: float  # In an image, on average.
    skill: float  # How far the logit of a right box's score is above that of a false one.


WORLDS = {
    "one class, easy": World(1, 1.2, 4.5),
    "one class, hard": World(1, 1.5, 1.0),
    "3 classes, crowded": World(3, 10, 3.0),
    "20 classes, some rare": World(20, 3, 2.0),
}


def image(world, rng):
    """Return an image's labels, and the results of a detector and of a weaker one. Images differ in ease."""
    count, false = 1 + rng.poisson(world.objects - 1), rng.poisson(2 * world.objects)
    shares = 1 / np.arange(1, world.classes + 1)
    classes = rng.choice(world.classes, count + false, p=shares / shares.sum())
    boxes = np.full((count + false, 4), 0.005, np.float32)
    boxes[:, 0] = np.arange(count + false) / 100
    right, ease, results = np.arange(count + false) < count, rng.normal(), []
    for skill in world.skill, world.skill - 0.5:
        logits = rng.normal(-2, 1, len(right)) + right * (skill + ease)
        seen = ~right | (rng.normal(size=len(right)) < skill / 2 + ease / 2)
        scores = np.zeros((len(right), world.classes), np.float32)
        scores[np.arange(len(right)), classes] = seen / (1 + np.exp(-logits))
        results.append(Result(100, 100, boxes, scores.max(axis=1), scores))
    return np.column_stack([classes, boxes])[:count], results


def scored(world, images, detector) -> tuple[Evaluation, Bootstrap]:
    tally = Tally(list(map(str, range(world.classes))), 0.5, 0, 0.25, labelled_only=True)
    bootstrap = Bootstrap(world.classes)
    for labels, results in images:
        bootstrap.add(tally.add(results[detector], labels))
    return tally.evaluation(), bootstrap


def coverage(world, sizes, trials, pool=POOL):
    """Yield each size, the shares that held for the mAP, the threshold and a difference, and the width."""
    rng = np.random.default_rng(0)
    images = [image(world, rng) for _ in range(pool)]
    true, true_weaker = (scored(world, images, detector)[0] for detector in (0, 1))
    for size in sizes:
        rows = []
        for _ in range(trials):
            some = [images[each] for each in rng.integers(pool, size=size)]
            (found, draws), (weaker, weaker_draws) = (scored(world, some, detector) for detector in (0, 1))
            low, high = draws.map_interval(found.map)
            least, most = draws.thresh_interval(found.best_thresh) if found.best_thresh else (0, 1)
            moves = draws.resampled_maps() - weaker_draws.resampled_maps()
            below, above = difference_interval(found.map - weaker.map, moves, size, found.truths, 1)
            held = low <= true.map <= high, least <= true.best_thresh <= most
            rows.append((*held, below <= true.map - true_weaker.map <= above, high - low))
        yield size, *np.mean(rows, axis=0)


if __name__ == "__main__":
    print(f"{'':22} images   mAP  threshold  difference  width of the mAP's")
    for name, world in WORLDS.items():
        for row in coverage(world, (5, 10, 30, 100), int(sys.argv[1]) if sys.argv[1:] else 200):
            print("{:22} {:6} {:5.0%} {:10.0%} {:11.0%} {:6.2f}".format(name, *row), flush=True)
