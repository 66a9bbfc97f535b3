"""Plants 12 faults in a dataset's labels, trains on it, and counts those in review's first 40 images.

    python benchmarks/planted_faults.py raccoon --iterations 1000 --seeds 1 2

The faults go into a project's own copies, each in another image, training and validation alike. In turn, a
box is removed, a box is moved by 40% of its size along one axis, and, if there are several classes, a class
is changed. A fault counts as found if a suspect in those images is about that very box.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from darknet_py.inference.boxes import pairwise_iou
from darknet_py.layers.architecture import Architecture
from darknet_py.project.recipe.learning import early_keys, net_keys

FAULTS, IMAGES, SHIFT = 12, 40, 0.4


def command(*words: object) -> str:
    line = [sys.executable, "-m", "darknet_py", *map(str, words)]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def plant(project: Path, seed: int) -> list[dict]:
    """Spoil the labels, and return each fault's image, kind, and boxes before and after."""
    rng, classes = np.random.default_rng(seed), len((project / "model.names").read_text().splitlines())
    files = [each for each in sorted(project.glob("dataset-*/*/*.txt")) if each.read_text().strip()]
    kinds, faults = ["removed", "moved", "class"][: 2 + (classes > 1)], []
    for number, index in enumerate(rng.choice(len(files), FAULTS, replace=False)):
        file, kind = files[index], kinds[number % len(kinds)]
        rows = np.loadtxt(file, ndmin=2)
        row = rows[place := rng.integers(len(rows))]
        before = row[1:].tolist()
        if kind == "removed":
            rows = np.delete(rows, place, axis=0)
        elif kind == "class":
            row[0] = (row[0] + rng.integers(1, classes)) % classes
        else:
            axis = rng.integers(2)
            centre, size = row[1 + axis], row[3 + axis]
            centre += SHIFT * size * (1 if centre < 0.5 else -1)
            low, high = max(centre - size / 2, 0), min(centre + size / 2, 1)
            row[1 + axis], row[3 + axis] = (low + high) / 2, high - low
        file.unlink()  # It may be a link to the dataset's own file.
        np.savetxt(file, rows, "%d %.6f %.6f %.6f %.6f")
        faults.append({"image": file.stem, "kind": kind, "boxes": [before, row[1:].tolist()]})
    return faults


def set_iterations(project: Path, iterations: int) -> None:
    """Write the schedule that init writes for this length, so that no figure depends on a machine's speed."""
    cfg = project / "model.cfg"
    model, text = Architecture.load(cfg), cfg.read_text()
    images = len(next(project.glob("dataset-*-train.txt")).read_text().splitlines())
    keys = net_keys(model, iterations) | early_keys(iterations, iterations * model.net.batch / images)
    for key in "max_batches", "burn_in", "save_early":
        text = re.sub(rf"(?m)^{key} *=.*$", f"{key}={keys[key]}", text)
    cfg.write_text(text)


def found(faults: list[dict], suspects: list[dict]) -> list[str]:
    """The kinds of the faults that a suspect in the first images is about."""
    images = list(dict.fromkeys(Path(each["image"]).stem for each in suspects))[:IMAGES]
    kinds = []
    for fault in (each for each in faults if each["image"] in images):
        own = (each for each in suspects if Path(each["image"]).stem == fault["image"])
        boxes = [(each["label"] or each["detection"])["box"] for each in own]
        if pairwise_iou(np.array(boxes), np.array(fault["boxes"])).max() > 0.5:
            kinds.append(fault["kind"])
    return kinds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--iterations", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--init", default="", metavar="FLAGS", help="more flags for init")
    parser.add_argument("--threads")
    parser.add_argument("--keep", type=Path, help="a folder for the projects")
    arguments = parser.parse_args()
    machine = ["--threads", arguments.threads] * bool(arguments.threads)
    with tempfile.TemporaryDirectory() as temporary:
        for seed in arguments.seeds:
            project = (arguments.keep or Path(temporary)) / f"{arguments.dataset.stem}-{seed}"
            command("init", arguments.dataset, "--out", project, *arguments.init.split(), *machine)
            set_iterations(project, arguments.iterations)
            faults = plant(project, seed)
            project.with_suffix(".json").write_text(json.dumps(faults))
            command("train", project, "--seed", seed, *machine)
            suspects = json.loads(command("review", project, "--json", "-", *machine))["suspects"]
            kinds = found(faults, suspects)
            print(json.dumps({"seed": seed, "found": len(kinds), "kinds": kinds, "suspects": len(suspects)}))


if __name__ == "__main__":
    main()
