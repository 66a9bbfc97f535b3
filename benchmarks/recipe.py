"""Scores changes to the cfg that ``init`` wrote, on a part of the project's training list.

The project's validation list is never read, so it can still judge whatever is chosen here.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from darknet_py import evaluate, train
from darknet_py.dataset.samples import read_samples
from darknet_py.formats.data import read_data
from darknet_py.layers.architecture import Architecture
from darknet_py.project.recipe.cfg_text import cfg_text
from darknet_py.system.threads import set_threads


def write_split(project: Path, classes: int, held_out: int, folder: Path) -> Path:
    source = read_data(project / "dataset.data")
    samples = read_samples(source.path_of("train"), classes, folders=[project])
    images = [samples[index].image.resolve() for index in np.random.default_rng(0).permutation(len(samples))]
    lines = [f"names = {source.path_of('names').resolve()}"]
    for name, part in ("valid", images[:held_out]), ("train", images[held_out:]):
        (folder / f"{name}.txt").write_text("".join(f"{image}\n" for image in part))
        lines.append(f"{name} = {folder / name}.txt")
    (folder / "split.data").write_text("\n".join(lines))
    return folder / "split.data"


def write_changed(base: Architecture, changes: list[str], folder: Path) -> Path:
    keys: dict[str, dict[str, object]] = {}
    for change in changes:
        place, _, value = change.partition("=")
        section, _, key = place.rpartition(".")
        keys.setdefault(section or "net", {})[key] = value or None
    layers = {
        node.index: keys.get(node.layer.section, {}) | keys.get(str(node.index), {}) for node in base.nodes
    }
    (folder / "changed.cfg").write_text(cfg_text(base, changes, keys.get("net", {}), layers))
    return folder / "changed.cfg"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="a folder that init wrote, with --weights")
    parser.add_argument("changes", nargs="*", help="such as mixup=1, yolo.jitter=0.3 or 40.stopbackward=1")
    parser.add_argument("--held-out", type=int, required=True, help="images to score on")
    parser.add_argument("--iterations", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--keep", type=Path, help="a folder for the cfg, the lists and the weights")
    arguments = parser.parse_intermixed_args()
    set_threads(arguments.threads)
    project = arguments.project
    base = Architecture.load(project / "model.cfg")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        data = write_split(project, base.head.classes, arguments.held_out, folder)
        cfg = write_changed(base, arguments.changes, folder)
        options = {"iterations": arguments.iterations, "seed": arguments.seed, "backup": folder}
        final = train(cfg, data, project / "start.weights", **options).paths["final"]
        result = evaluate(cfg, data, final)
    print(json.dumps({"map": result.map, **{each.name: each.ap for each in result.classes}}))


if __name__ == "__main__":
    main()
