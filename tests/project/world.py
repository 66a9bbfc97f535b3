"""Tiny datasets and a toy network, with which a project goes round the whole loop in a moment."""

import re
from pathlib import Path

import cv2
import numpy as np

import darknet_py
from darknet_py.dataset.opening import open_dataset
from tests.inference import toy

TOY = {"model": "toy/toy.cfg", "weights": "toy/toy.weights", "size": 64, "device": "cpu"}


def write_toy():
    Path("toy").mkdir()
    toy.write_project(Path("toy"))


def photo(seed):
    """A square of one of the toy's colours on a ground of its own, with its label as a name and a box."""
    rng = np.random.default_rng(seed)
    pixels = cv2.resize(rng.integers(0, 90, (8, 8, 3), dtype=np.uint8), (64, 64))
    kind, (x, y) = seed % 3, rng.integers(0, 4, 2).tolist()
    pixels[16 * y + 2 : 16 * y + 14, 16 * x + 2 : 16 * x + 14] = 255 * np.eye(3)[2 - kind]
    return pixels, (toy.NAMES[kind], (x + 0.5) / 4, (y + 0.5) / 4, 0.24, 0.24)


def dataset(folder, seeds, names=toy.NAMES, stem="i{seed}", suffix=".jpg", labelled=True):
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    if labelled:
        (folder / "classes.txt").write_text("\n".join(names) + "\n")
    for index, seed in enumerate(seeds):
        (pixels, (name, *box)), path = photo(seed), folder / f"{stem.format(seed=seed, index=index)}{suffix}"
        cv2.imwrite(str(path), pixels)
        if labelled:
            path.with_suffix(".txt").write_text(f"{names.index(name)} {' '.join(map(str, box))}\n")
    return folder


def init(sources, out, **options):
    return darknet_py.init(sources, out, **({"device": "cpu"} if options.get("earlier") else TOY) | options)


def train(project, **options):
    return darknet_py.train(project, iterations=1, device="cpu", **options)


def seed_of(image):
    return int(re.match(r"i(\d+)", Path(image).name)[1])


def side(project, split):
    """The seeds of the images in one of a project's lists."""
    return {
        seed_of(Path(line))
        for path in Path(project).glob(f"*-{split}.txt")
        for line in path.read_text().split()
    }


def label_file(project, seed):
    (path,) = Path(project).glob(f"dataset-*/*/i{seed}.txt")
    return path


def labels(source):
    """Each image's boxes by its seed, as sets of a name and four numbers."""
    with open_dataset(Path(source), search=True) as found:
        return {
            seed_of(each.image): {
                (found.classes.names[int(kind)], *(round(value, 4) for value in box))
                for kind, *box in each.boxes.tolist()
            }
            for each in found.samples
        }
