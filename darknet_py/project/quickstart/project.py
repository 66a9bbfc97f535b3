"""Writes the quickstart's dataset and cfg, laid out as any Darknet project is, and draws its detections."""

import logging
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.images import read_image, write_image
from darknet_py.dataset.shapes import OUTLINES, draw_picture
from darknet_py.errors import FileError
from darknet_py.formats.shipped import shipped
from darknet_py.formats.text import read_bytes
from darknet_py.inference.detector import Detector
from darknet_py.inference.drawing import draw_detections
from darknet_py.inference.sources import drawing_paths, find_images
from darknet_py.system.atomic import write_bytes, write_text

log = logging.getLogger(__name__)

PICTURES = {"train": 400, "valid": 100}
_MARKER = ".made-by-quickstart"
# Paths are sought in the current folder first, so these names are ones that no other project has.
_DATA = f"""\
classes = {len(OUTLINES)}
train = shapes-train.txt
valid = shapes-valid.txt
names = shapes.names
backup = backup
"""


@dataclass(frozen=True)
class Project:
    """The paths of the quickstart's files."""

    cfg: Path
    data: Path
    names: Path
    unseen: Path  # The folder of validation images.
    detections: Path


def write_project(folder: Path) -> Project:
    """Files that an earlier quickstart left in ``folder`` are kept, with any changes made to them."""
    files = "quickstart.cfg", "shapes.data", "shapes.names", "shapes/valid", "detections"
    project = Project(*(folder / name for name in files))
    _claim(folder)
    for part, (name, count) in enumerate(PICTURES.items()):
        images = [f"shapes/{name}/{number:03}.jpg" for number in range(count)]
        for number, image in enumerate(images):
            if not (folder / image).exists():
                _write_picture(folder / image, np.random.default_rng([part, number]))
        _write_new(folder / f"shapes-{name}.txt", "".join(f"{image}\n" for image in images).encode())
    _write_new(project.names, "".join(f"{name}\n" for name in OUTLINES).encode())
    _write_new(project.data, _DATA.encode())
    _write_new(project.cfg, read_bytes(shipped("cfg") / "quickstart.cfg"))
    return project


def _claim(folder: Path) -> None:
    fix = "Give a new or empty folder with --out."
    try:
        if folder.exists() and not (folder / _MARKER).is_file() and any(folder.iterdir()):
            raise FileError(folder, f"this folder holds files that quickstart did not make. {fix}")
        folder.mkdir(parents=True, exist_ok=True)
        write_text(folder / _MARKER, "darknet-py quickstart made this folder, and may write in it again.\n")
        for name in *(f"shapes/{part}" for part in PICTURES), "detections":
            (folder / name).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(folder, f"cannot be used as a folder: {error.strerror}. {fix}") from None


def _write_picture(path: Path, rng: np.random.Generator) -> None:
    pixels, boxes = draw_picture(rng)
    rows = (f"{class_id:.0f} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for class_id, x, y, w, h in boxes)
    write_text(path.with_suffix(".txt"), "".join(rows))  # First, so that a kill leaves no image unlabelled.
    write_bytes(path, cv2.imencode(".jpg", pixels)[1].tobytes())


def _write_new(path: Path, content: bytes) -> None:
    if not path.exists():
        write_bytes(path, content)
    elif read_bytes(path) != content:
        log.info("%s was changed after an earlier quickstart. It is used as it is.", path)


def draw_unseen(project: Project, weights: Path, device: str, precision: str) -> None:
    """Draw what the trained network finds in the pictures that it never trained on."""
    detector = Detector(project.cfg, weights, project.names, device, precision=precision)
    images = find_images([project.unseen])
    drawings = drawing_paths(images, project.detections)
    for image, drawing, detections in zip(images, drawings, detector.detect_many(images), strict=True):
        write_image(drawing, draw_detections(read_image(image), detections))
