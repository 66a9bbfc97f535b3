"""A detector whose answers can be worked out by hand, and a small dataset for it.

Its input is a 4x4 grid of 16-pixel cells. A cell that is red, green or blue is one box of that class.
"""

import struct

import numpy as np
from PIL import Image

NAMES = ["red", "green", "blue"]
CFG = """[net]
width=64
height=64
channels=3
batch=4
subdivisions=2
max_batches=4
learning_rate=0.0001

[maxpool]
size=16
stride=16
padding=0

[convolutional]
size=1
filters=8
activation=linear

[yolo]
classes=3
num=1
anchors=16,16
"""
SCENES = {"a": [(0, 0, 1), (2, 3, 2)], "b": [(1, 1, 1)], "c": []}  # Class, column and row of each square.


def picture(squares, cell=16, rows=4):
    """RGB. The squares keep clear of the cells' edges, so that resizing does not smear them into others."""
    pixels = np.zeros((rows * cell, 4 * cell, 3), np.uint8)
    for class_id, column, row in squares:
        top, left = row * cell + cell // 4, column * cell + cell // 4
        pixels[top : top + cell // 2, left : left + cell // 2, class_id] = 255 - 16 * class_id
    return pixels


def labels(squares):
    return "".join(f"{class_id} {(x + 0.5) / 4} {(y + 0.5) / 4} 0.25 0.25\n" for class_id, x, y in squares)


def write_project(folder):
    """toy.cfg, toy.weights, toy.names, toy.data, list.txt and images/ with their labels."""
    biases = [0, 0, 0, 0, -30, -33, -33, -33]
    weights = np.vstack([np.zeros((4, 3)), np.full((1, 3), 60), 40 * np.eye(3)])
    values = np.concatenate([biases, weights.ravel()]).astype("<f4")
    (folder / "toy.weights").write_bytes(struct.pack("<3iQ", 0, 2, 5, 0) + values.tobytes())
    (folder / "toy.cfg").write_text(CFG)
    (folder / "toy.names").write_text("\n".join(NAMES))
    (folder / "toy.data").write_text("classes = 3\ntrain = list.txt\nvalid = list.txt\nnames = toy.names\n")
    (folder / "list.txt").write_text("".join(f"images/{name}.png\n" for name in SCENES))
    (folder / "images").mkdir()
    for name, squares in SCENES.items():
        Image.fromarray(picture(squares)).save(folder / "images" / f"{name}.png")
        (folder / "images" / f"{name}.txt").write_text(labels(squares))
    return folder


def write_trained(folder, names=NAMES, valid=("a",), train=("b", "c")):
    """A project's folder, with the toy's weights as its best."""
    (folder / "backup").mkdir(parents=True)
    write_project(folder)
    for old, new in ("toy.cfg", "model.cfg"), ("toy.weights", "backup/model_best.weights"):
        (folder / old).rename(folder / new)
    (folder / "model.names").write_text("\n".join(names), encoding="utf-8")
    for key, listed in ("train", train), ("valid", valid):
        (folder / f"own-{key}.txt").write_text(
            "".join(f"{folder.absolute()}/images/{name}.png\n" for name in listed)
        )
    (folder / "dataset.data").write_text(
        "train = own-train.txt\nvalid = own-valid.txt\nnames = model.names\n"
    )
    for name in "toy.names", "toy.data", "list.txt":
        (folder / name).unlink()
    return folder
