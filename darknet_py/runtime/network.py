"""The public ``Network``, which takes arrays in Darknet's own layout and checks every argument."""

import logging
from collections.abc import Iterable
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from darknet_py.errors import DarknetError
from darknet_py.formats import outputs
from darknet_py.formats.labels import LARGEST_FRACTION
from darknet_py.formats.paths import as_path
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver

log = logging.getLogger(__name__)


class Network:
    """A cfg with its weights. Without ``weights`` they are Darknet's random start, drawn from ``seed``."""

    def __init__(
        self,
        cfg: str | PathLike[str],
        weights: str | PathLike[str] | None = None,
        device: str = "auto",
        precision: str = "auto",
        seed: int = 0,
    ) -> None:
        self._model = Model(Architecture.load(as_path("cfg", cfg)), device, precision, seed)
        self._solver: Solver | None = None
        if weights is not None:
            loaded = self._model.load(as_path("weights", weights), partial=True)
            if loaded < (layers := len(self._model.architecture.nodes)):
                log.warning("%s has the first %d of %d layers. The rest are random.", weights, loaded, layers)

    def forward(
        self, images: ArrayLike, layers: Iterable[int] | None = None, training: bool = False
    ) -> list[np.ndarray]:
        """Return the NCHW outputs of ``layers``: by default the heads, or the last layer if there is none.

        ``images`` is NCHW, RGB, in 0..1. With ``training``, dropout draws the masks of the next iteration
        and batch norm uses the statistics of these images; nothing in the network changes.
        """
        nodes = self._model.architecture.nodes
        if layers is None:
            layers = [node.index for node in self._model.architecture.heads or nodes[-1:]]
        wanted = list(layers) if isinstance(layers, Iterable) else [None]
        if not all(
            isinstance(index, int | np.integer) and -len(nodes) <= index < len(nodes) for index in wanted
        ):
            raise DarknetError(
                f"layers must be a list of numbers from 0 to {len(nodes) - 1}, not {layers!r}."
            )
        indices = [int(index) % len(nodes) for index in wanted]
        found = self._model.outputs(self._checked(images), indices, planar=True, training=training)
        return [output.transpose(0, 3, 1, 2) for output in found]

    def train_step(self, images: ArrayLike, truth: ArrayLike) -> float:
        """Run one iteration on a whole batch, and return its loss.

        ``truth`` is (batch, boxes, 5): class, centre x, centre y, width, height. Rows of zeros are padding.
        """
        with self._model.lock:
            self._solver = self._solver or Solver(self._model)
        pixels, batch = self._checked(images), self._model.architecture.net.images_per_iteration
        if len(pixels) != batch:
            raise DarknetError(f"train_step needs the cfg's batch of {batch} images, but got {len(pixels)}.")
        return self._solver.step(pixels, self._checked_truth(truth, batch), planar=True).loss

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .weights file that Darknet reads."""
        outputs.check_replaceable(target := as_path("path", path), outputs.WEIGHTS)
        parameters = self._model.parameters
        with self._model.lock:
            for tensor in parameters.trained, parameters.rolling:
                if not np.isfinite(self._model.backend.read(tensor)).all():
                    raise DarknetError("The weights have overflowed, so they are not saved. Lower the rate.")
            self._model.save(target)

    def _checked(self, images: ArrayLike) -> np.ndarray:
        array, channels = _numbers(images, "images"), self._model.architecture.net.channels
        if array.ndim != 4 or array.shape[1] != channels or 0 in array.shape:
            raise DarknetError(
                f"images must be shaped (batch, {channels}, height, width), not {array.shape}."
            )
        if array.dtype.kind != "f":
            raise DarknetError(f"images must be floats from 0 to 1, not {array.dtype}. Divide them by 255.")
        if not np.isfinite(array).all():
            raise DarknetError("images must be floats from 0 to 1, but some are NaN or infinite.")
        return array

    def _checked_truth(self, truth: ArrayLike, batch: int) -> np.ndarray:
        array, classes = _numbers(truth, "truth").astype(np.float32), self._model.architecture.head.classes
        if array.ndim != 3 or array.shape[::2] != (batch, 5):
            raise DarknetError(f"truth must be shaped ({batch}, boxes, 5), not {array.shape}.")
        used = array.any(2)
        label, centre, size = array[..., 0], array[..., 1:3], array[..., 3:]
        valid = np.isin(label, range(classes)) & (
            (centre >= 0) & (centre <= 1) & (size > 0) & (size <= LARGEST_FRACTION)
        ).all(2)
        if (used & ~valid).any():
            image, row = np.argwhere(used & ~valid)[0]
            rule = f"a class from 0 to {classes - 1}, then a box in fractions of the image, not in pixels"
            raise DarknetError(f"truth[{image}, {row}] is {array[image, row].tolist()}, but a row is {rule}.")
        # The heads stop at the first x of 0, so padding goes last and a centre on the edge moves inside.
        array[..., 1] = np.where(used, np.maximum(array[..., 1], np.finfo(np.float32).tiny), 0)
        return np.take_along_axis(array, np.argsort(~used, axis=1, kind="stable")[..., None], 1)


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise DarknetError(f"{name} must be one array, with the same shape for every image.") from None
    if array.dtype.kind not in "fiu":
        raise DarknetError(f"{name} must be an array of numbers, not of {array.dtype}.")
    return array
