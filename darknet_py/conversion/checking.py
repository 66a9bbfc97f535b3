"""Compares an exported file with our own forward pass, before the file is put in place."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from darknet_py.conversion.build import raw_name
from darknet_py.conversion.suppression import Suppression
from darknet_py.conversion.values import TO_NCHW, TO_NHWC
from darknet_py.errors import FileError
from darknet_py.inference.exported.description import BOXES, SCORES
from darknet_py.inference.nms import suppress
from darknet_py.runtime.model import Model

Outputs = Mapping[str, np.ndarray]

FLOAT32, FLOAT16 = 1e-3, 5e-2  # Relative errors. A wrong layer gives errors near 1.
_BLOCK = 12  # Pixels.
_NEAR_TIES = 0.02  # The share of boxes that two right implementations of NMS may disagree on.


def probe_image(model: Model) -> np.ndarray:
    """Make an NCHW image of coloured blocks and a little noise, on which a one-pixel shift shows."""
    (_, height, width, channels), rng = model.architecture.input_shape, np.random.default_rng(0)
    blocks = rng.random((1, channels, height // _BLOCK + 1, width // _BLOCK + 1))
    picture = blocks.repeat(_BLOCK, 2).repeat(_BLOCK, 3)[..., :height, :width]
    return (0.8 * picture + 0.2 * rng.random(picture.shape)).astype(np.float32)


def our_outputs(model: Model, images: np.ndarray, raw: bool = False) -> Outputs:
    """Run our own network, and name its outputs as the file does."""
    heads, pixels = model.architecture.heads, images.transpose(TO_NHWC)
    if raw:
        outputs = model.outputs(pixels, [node.sources[0] for node in heads])
        return {raw_name(node): y.transpose(TO_NCHW) for node, y in zip(heads, outputs, strict=True)}
    boxes, _, scores = zip(*model.candidates(pixels, -np.inf), strict=True)
    return {BOXES: np.stack(boxes), SCORES: np.stack(scores)}


def difference(found: Outputs, expected: Outputs) -> float:
    """Return the largest relative L2 error. A wrong shape or a non-finite value gives infinity."""
    if any(found[name].shape != values.shape for name, values in expected.items()):
        return np.inf
    with np.errstate(all="ignore"):
        errors = [
            np.linalg.norm(found[name].astype(float) - values) / (np.linalg.norm(values.astype(float)) or 1)
            for name, values in expected.items()
        ]
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max())


def checked(found: Outputs, expected: Outputs, tolerance: float, out: Path) -> float:
    if not all(np.isfinite(each).all() for each in expected.values()):
        raise FileError(out, "not written, as this network's outputs are not finite. Export other weights.")
    if (error := difference(found, expected)) > tolerance:
        fix = "Please report this, with the cfg." if tolerance == FLOAT32 else "Export it in float32."
        raise FileError(
            out, f"not written: its outputs differ from ours by {error:.2g}, over {tolerance:g}. {fix}"
        )
    return error


def check_suppression(rows: np.ndarray, before: Outputs, how: Suppression, out: Path) -> None:
    """Check that the file's ``rows`` are as many as our NMS keeps of the outputs ``before`` it."""
    scores = before[SCORES][0] * (before[SCORES][0] > how.thresh)
    kept = suppress(before[BOXES][0], scores, how.iou, how.kind, how.beta)[1] if how.iou else scores
    expected = min(int(np.count_nonzero(kept)), how.max_objects or kept.size)
    if abs(len(rows) - expected) > _NEAR_TIES * expected:
        raise FileError(
            out, f"not written: it keeps {len(rows)} boxes where our NMS keeps {expected}. Leave out --nms."
        )
