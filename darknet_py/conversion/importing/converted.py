"""Converts a YOLOX in memory, and checks the result against the file."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from darknet_py.conversion.checking import probe_image
from darknet_py.conversion.importing import stem
from darknet_py.conversion.importing.cfg_writer import cfg_text, weights_bytes
from darknet_py.conversion.importing.evaluator import run_file
from darknet_py.conversion.importing.maps import Convolution
from darknet_py.conversion.importing.onnx_file import OnnxFile
from darknet_py.conversion.importing.translation import Translation, translate
from darknet_py.errors import FileError
from darknet_py.formats.limits import MOST_ONNX_BFLOPS
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model
from darknet_py.runtime.pretrained import coco_names
from darknet_py.system.atomic import write_bytes, write_text

BOX_TOLERANCE, SCORE_TOLERANCE = 0.5, 0.005  # In pixels of the input, and in confidence.
_REACH = 6  # Cells. A centre that is further from its own is bent by the sigmoid: see SCALE_X_Y.


@dataclass(frozen=True)
class Converted:
    """A cfg and its weights that give the boxes of an ONNX file."""

    cfg: str
    weights: bytes
    architecture: Architecture  # Its path is gone: ``cfg`` has the text.
    pixels: stem.Pixels  # What the ONNX file takes.
    box_error: float
    score_error: float

    def likely_names(self) -> list[str] | None:
        """A file does not name its classes, but a YOLOX that has as many as COCO is taken to have COCO's."""
        names = coco_names()
        return names if len(names) == self.architecture.head.classes else None

    def has_layers_of(self, other: Architecture) -> bool:
        """Whether the weights mean the same in another cfg."""
        ours, theirs = ([(x.layer, x.sources) for x in each.nodes] for each in (self.architecture, other))
        return ours == theirs


def convert(path: Path, pixels: stem.Pixels | None = None) -> Converted:
    file = OnnxFile.read(path)
    translation = translate(file, pixels)
    layers = (each for each in translation.maps if isinstance(each, Convolution))
    if not all(np.isfinite(each.weights).all() and np.isfinite(each.bias).all() for each in layers):
        raise FileError(path, "some of its weights are NaN or infinite. Export an earlier checkpoint.")
    _, _, height, width = file.input_shape
    text = cfg_text(translation.maps, width, height)
    with TemporaryDirectory(prefix="darknet-py-") as folder:
        architecture = _architecture(text, Path(folder, "converted.cfg"), path)
        model = Model(architecture, "reference")  # This device needs no compiler.
        weights = weights_bytes(translation.maps)
        write_bytes(Path(folder, "converted.weights"), weights)
        model.load(Path(folder, "converted.weights"))
    box_error, score_error = _errors(model, file, translation)
    if not (box_error <= BOX_TOLERANCE and score_error <= SCORE_TOLERANCE):
        found = (
            f"its boxes differ from the file's by {box_error:.2g} pixels, and its scores by {score_error:.2g}"
        )
        fix = "If the model is trained and --pixels is right for it, please report this."
        raise FileError(path, f"the conversion is not used, since {found}. {fix}")
    return Converted(text, weights, architecture, translation.pixels, box_error, score_error)


def _architecture(text: str, place: Path, source: Path) -> Architecture:
    write_text(place, text)
    try:
        architecture = Architecture.load(place)
    except FileError as error:
        raise FileError(source, f"its network cannot be a cfg: {error.problem}") from None
    if architecture.bflops > MOST_ONNX_BFLOPS:
        problem = f"it takes {architecture.bflops:,.0f} BFLOPs, past the limit of {MOST_ONNX_BFLOPS:,}."
        raise FileError(source, f"{problem} Export it at a smaller size, which a cfg is not tied to.")
    return architecture


def _errors(model: Model, file: OnnxFile, translation: Translation) -> tuple[float, float]:
    """Return the largest differences between our predictions and the file's, in boxes and in scores."""
    images, layout, size = probe_image(model), translation.layout, np.array(model.signature.size * 2)
    rows = layout.predictions(run_file(file, stem.for_the_file(images[0], translation.pixels)))
    assert rows is not None
    if np.isnan(rows).any():
        raise FileError(file.path, "its own outputs are NaN. Export an earlier checkpoint.")
    (ours,) = model.candidates(images.transpose(0, 2, 3, 1), -np.inf)
    cells, strides = layout.grid()
    near = abs(rows[:, :2] - (cells + 0.5) * strides) <= _REACH * strides
    # Float32 does not hold a side that is many times the input's to half a pixel.
    compared = np.hstack([near, rows[:, 2:4] <= 2 * size[:2]])
    boxes = (ours.boxes * size)[compared] - rows[:, :4][compared]
    scores = np.column_stack([ours.objectness - rows[:, 4], ours.scores - rows[:, 4:5] * rows[:, 5:]])
    return float(abs(boxes).max(initial=0)), float(abs(scores).max())
