"""Changes to the toy project in the current folder, as users make them. Each maker returns a function."""

import os
import re
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from darknet_py.formats.shipped import find_cfg
from tests.inference import toy

LISTED = "images/a.png"
LABEL = "images/a.txt"
PICTURE = toy.picture(toy.SCENES["a"])
ROWS = toy.labels(toy.SCENES["a"])
TEXT_FILES = ["toy.cfg", "toy.data", "toy.names", "list.txt"]


def write(name, content):
    def change(files):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())

    return change


def edit(name, old, new):
    def change(files):
        text = Path(name).read_bytes().decode()
        assert old in text
        Path(name).write_bytes(text.replace(old, new).encode())

    return change


def resave(function):
    """``function`` turns the text of each text file into its new bytes."""

    def change(files):
        for path in [*map(Path, TEXT_FILES), *Path().glob("*/*.txt")]:
            path.write_bytes(function(path.read_bytes().decode()))

    return change


def move(old, new):
    return lambda files: os.renames(old, new)


def remove(name):
    return lambda files: Path(name).unlink()


def cut(name, length):
    return lambda files: os.truncate(name, length)


def use(**names):
    return lambda files: vars(files).update(names)


def net(**keys):
    def change(files):
        text = re.sub(rf"(?m)^({'|'.join(keys)})=.*\n", "", Path("toy.cfg").read_text())
        lines = "".join(f"{key}={value}\n" for key, value in keys.items())
        Path("toy.cfg").write_text(text.replace("[net]\n", f"[net]\n{lines}"))

    return change


def image(name, pixels=PICTURE, kind=None, mode=None, orientation=None, **options):
    """The first image, saved under another name or in another form."""

    def change(files):
        Path(LISTED).unlink()
        if pixels.dtype == np.uint16:
            cv2.imwrite(name, pixels[..., ::-1])
        else:
            picture = Image.fromarray(pixels).convert(mode or "RGB")
            exif = Image.Exif()
            exif.update({0x0112: orientation} if orientation else {})
            picture.save(name, kind, exif=exif, **options)
        Path(LABEL).rename(Path(name).with_suffix(".txt"))
        edit("list.txt", LISTED, name)(files)
        files.image = name

    return change


def in_folder(name):
    """The whole project, moved below the current folder."""

    def change(files):
        for path in list(Path().iterdir()):
            os.renames(path, Path(name, path))
        for key in "cfg", "data", "weights", "image", "backup":
            setattr(files, key, f"{name}/{getattr(files, key)}")

    return change


def tiny_yolo(width):
    return write("toy.cfg", re.sub(r"(?m)^width *=.*", f"width={width}", find_cfg("yolov4-tiny").read_text()))


def weights(seen=0, values=32):
    return write("toy.weights", struct.pack("<3iQ", 0, 2, 5, seen) + np.full(values, 0.1, "<f4").tobytes())


def png_header(side):
    data = bytearray(cv2.imencode(".png", PICTURE)[1])
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def jpeg(damage):
    """``damage`` turns the bytes of a JPEG of noise into those of the file."""
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    return write(LISTED, damage(cv2.imencode(".jpg", noise)[1].tobytes()))
