"""Scores what ``init --time`` and ``train`` give on several datasets, with or without changes to the cfg.

    python benchmarks/recipe.py doors:455 raccoon:127 bccd:600 4k:300 --seeds 2

Each dataset comes with its budget in seconds. ``4k`` is generated: large images with small shapes. To choose
between recipes, add ``--held-out``, which leaves the validation list to judge whatever is chosen.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import fields
from pathlib import Path

import cv2
import numpy as np

from darknet_py import evaluate
from darknet_py.formats.data import read_data
from darknet_py.layers.architecture import Architecture
from darknet_py.project.recipe.cfg_text import cfg_text

COMMAND = [sys.executable, "-m", "darknet_py"]
SHAPES = "disc", "square", "triangle"


def write_4k(folder: Path, images: int = 50, objects: int = 40) -> Path:
    """Shapes of 12 to 40 pixels in any colour, on a blotchy ground with lines across it."""
    rng, size = np.random.default_rng(0), (3840, 2160)
    folder.mkdir()
    (folder / "classes.txt").write_text("\n".join(SHAPES))
    for number in range(images):
        pixels = cv2.resize(rng.integers(50, 130, (54, 96, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)
        for _ in range(60):
            cv2.line(pixels, *rng.integers(0, size, (2, 2)).tolist(), rng.integers(0, 256, 3).tolist(), 2)
        rows = []
        for kind, side in zip(rng.integers(0, 3, objects), rng.integers(12, 41, objects), strict=True):
            corner, turns = rng.integers(0, np.subtract(size, side)), np.linspace(0, 2 * np.pi, 32)
            disc = (np.c_[np.cos(turns), np.sin(turns)] + 1) / 2
            outline = disc, [(0, 0), (1, 0), (1, 1), (0, 1)], [(0.5, 0), (1, 1), (0, 1)]
            points = np.rint(corner + np.multiply(outline[kind], side - 1)).astype(np.int32)
            cv2.fillPoly(pixels, [points], rng.permutation([255, *rng.integers(0, 256, 2)]).tolist())
            rows.append("{} {} {} {} {}\n".format(kind, *(corner + side / 2) / size, *side / np.array(size)))
        cv2.imwrite(str(folder / f"{number}.jpg"), pixels)
        (folder / f"{number}.txt").write_text("".join(rows))
    return folder


def hold_out(project: Path) -> None:
    """Score on a fifth of the training list, and train on the rest."""
    data = read_data(project / "dataset.data")
    lines = np.random.default_rng(0).permutation(data.path_of("train").read_text().splitlines())
    for key, part in ("valid", lines[: len(lines) // 5]), ("train", lines[len(lines) // 5 :]):
        data.path_of(key).write_text("\n".join(part))


def changed_text(base: Architecture, changes: list[str]) -> str:
    """Apply changes to a cfg. Each is KEY=VALUE for [net], or starts with a section or layer and a dot."""
    net: dict[str, object] = {}
    layers: dict[int, dict[str, object]] = {node.index: {} for node in base.nodes}
    for change in changes:
        place, equals, value = change.partition("=")
        section, _, key = place.rpartition(".")
        targets = [
            (n.layer, layers[n.index]) for n in base.nodes if section in (n.layer.section, str(n.index))
        ]
        if not (targets := [(base.net, net)] if section in ("", "net") else targets):
            sys.exit(f"{change}: the cfg has no section or layer {section}.")
        for options, keys in targets:
            if not equals or key not in {field.name for field in fields(options)}:
                sys.exit(f"{change}: {section or 'net'} has no key {key}, or it is given no value.")
            keys[key] = value or None
    comments = [line[2:] for line in base.path.read_text().partition("[net]")[0].splitlines() if line]
    return cfg_text(base, comments, net, layers)


def run(dataset: Path, seconds: str, seed: int, project: Path, arguments: argparse.Namespace) -> list[float]:
    """Run ``init`` and ``train``, and return both mAPs of the final weights and the seconds taken."""
    began, machine = time.perf_counter(), ["--threads", arguments.threads] * bool(arguments.threads)
    init = [*COMMAND, "init", dataset, "--out", project, "--time", f"{seconds}s", *arguments.init.split()]
    subprocess.run([*init, *machine], check=True, stdout=sys.stderr)
    if arguments.held_out:
        hold_out(project)
    if arguments.change:
        (project / "model.cfg").write_text(
            changed_text(Architecture.load(project / "model.cfg"), arguments.change)
        )
    subprocess.run([*COMMAND, "train", project, "--seed", str(seed), *machine], check=True, stdout=sys.stderr)
    spent = time.perf_counter() - began
    result = evaluate(project, weights=project / "backup/model_final.weights", coco=True)
    print(
        seed,
        result.map,
        result.coco.ap,
        {each.name: round(each.ap, 3) for each in result.classes},
        file=sys.stderr,
    )
    return [result.map, result.coco.ap, spent]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+", metavar="DATASET:SECONDS")
    parser.add_argument("--change", nargs="+", help="such as mixup=1, yolo.jitter=0.3 or 21.stopbackward=")
    parser.add_argument("--held-out", action="store_true", help="score on a part of the training list")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--init", default="", metavar="FLAGS", help="more flags for init")
    parser.add_argument("--threads")
    parser.add_argument("--keep", type=Path, help="a new folder for the projects")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for number, word in enumerate(arguments.datasets):
            name, _, seconds = word.rpartition(":")
            dataset = write_4k(Path(temporary, name)) if name == "4k" else Path(name)
            projects = [
                (arguments.keep or Path(temporary)) / f"{number}-{seed}" for seed in range(arguments.seeds)
            ]
            runs = [run(dataset, seconds, seed, project, arguments) for seed, project in enumerate(projects)]
            means = dict(
                zip(("map", "tight_map", "seconds"), np.mean(runs, axis=0).round(3).tolist(), strict=True)
            )
            print(json.dumps({"dataset": name, **means}), flush=True)


if __name__ == "__main__":
    main()
