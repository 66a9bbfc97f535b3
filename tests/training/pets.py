"""A tiny project on disk, for tests that train."""

import struct
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest

from darknet_py import train
from darknet_py.training.backup import LOCK_NAME

NET = {"width": 32, "height": 32, "channels": 3, "batch": 4, "max_batches": 6, "hue": 0.1, "mosaic": 1}
HEAD = {"mask": 0, "anchors": "12,12", "num": 1, "classes": 2}
DATA = {"classes": 2, "train": "train.txt", "valid": "valid.txt", "names": "pets.names", "backup": "backup"}
CONV = "[convolutional]\nbatch_normalize=1\nfilters=16\nsize=3\nstride=2\npad=1\nactivation=leaky\n"
LAYERS = f"{CONV * 2}[convolutional]\nfilters=7\nsize=1\nactivation=linear\n"


def _lines(defaults, changes):
    return "".join(f"{key}={value}\n" for key, value in (defaults | changes).items() if value is not None)


@dataclass
class Pets:
    folder: Path

    def __post_init__(self):
        self.cfg, self.data, self.backup = (
            self.folder / name for name in ("pets.cfg", "pets.data", "backup")
        )
        (self.folder / "images").mkdir(parents=True)
        rng = np.random.default_rng(0)
        for number in range(8):
            pixels = rng.integers(0, 60, (40, 48, 3), np.uint8)
            left, top = rng.integers(0, 24, 2)
            pixels[top : top + 16, left : left + 16, number % 2] = 255
            cv2.imwrite(str(self.folder / f"images/{number}.png"), pixels)
            box = f"{number % 2} {(left + 8) / 48} {(top + 8) / 40} {16 / 48} {16 / 40}\n"
            (self.folder / f"images/{number}.txt").write_text(box)
        for name, numbers in ("train", range(6)), ("valid", range(6, 8)):
            (self.folder / f"{name}.txt").write_text("".join(f"images/{number}.png\n" for number in numbers))
        (self.folder / "pets.names").write_text("cat\ndog\n")
        self.write_cfg()
        self.write_data()

    def write_cfg(self, head=None, **net):
        """A value of None leaves the key out."""
        self.cfg.write_text(f"[net]\n{_lines(NET, net)}{LAYERS}[yolo]\n{_lines(HEAD, head or {})}")

    def write_data(self, **keys):
        self.data.write_text(_lines(DATA, keys))

    def saved(self):
        return sorted(path.name for path in self.backup.iterdir() if path.name != LOCK_NAME)

    def train(self, weights=None, **options):
        return train(self.cfg, self.data, weights, **{"device": "cpu", **options})

    def train_until(self, iteration, weights=None, **options):
        """Dies after that iteration and before its saves, with no chance to save."""

        def die(event):
            if event.kind == "stepped" and event.iteration == iteration:
                raise Killed

        with pytest.raises(Killed):
            self.train(weights, callbacks=[die], **options)


class Killed(BaseException):
    pass


def weights_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.weights")}


def seen(path):
    return struct.unpack_from("<Q", path.read_bytes(), 12)[0]
