"""Draws what the trained network finds in the pictures that it never trained on."""

from pathlib import Path

from darknet_py.dataset.images import read_image, write_image
from darknet_py.inference.detector import Detector
from darknet_py.inference.drawing import draw_detections
from darknet_py.inference.sources import drawing_paths, find_images
from darknet_py.project.quickstart.project import Project


def draw_unseen(project: Project, weights: Path, device: str, precision: str) -> None:
    detector = Detector(project.cfg, weights, project.names, device, precision=precision)
    images = find_images([project.unseen])
    drawings = drawing_paths(images, project.detections)
    for image, drawing, detections in zip(images, drawings, detector.detect_many(images), strict=True):
        write_image(drawing, draw_detections(read_image(image), detections))
