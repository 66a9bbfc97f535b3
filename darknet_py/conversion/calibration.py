"""Chooses the images that ``export --int8`` calibrates on, and those that it scores on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.opening import open_dataset
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.seen import scorable
from darknet_py.errors import FileError
from darknet_py.inference.model_files import ModelFiles


@contextmanager
def calibration_images(files: ModelFiles, data: Path) -> Iterator[tuple[list[Sample], Dataset]]:
    """Give the training images, and others to score on. The images of a lone split go to each in turn."""
    with open_dataset(data, model=files.classes(), splits=["train", "valid"]) as dataset:
        fix = "Give --int8 a dataset with other images too, since the loss of mAP is measured on those."
        scored = scorable(dataset.split("valid") or dataset.samples, files.provenance(), data, fix)
        taken = {sample.image for sample in scored}
        if not (calibrating := [sample for sample in dataset.samples if sample.image not in taken]):
            calibrating, scored = scored[::2], scored[1::2]
        if not scored:
            raise FileError(
                data, "it has one image, but one to calibrate on and one to score on are the least."
            )
        yield calibrating, replace(dataset, samples=scored)
