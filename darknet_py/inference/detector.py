"""The public way to find objects."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.inference.arguments import Size, as_fraction, as_source
from darknet_py.inference.model_files import ModelFiles
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.results import Detection
from darknet_py.inference.tiled_predictor import make_predictor

Image = PathLike | np.ndarray


class Detector:
    """A trained network that finds objects in images. Several threads may share one.

    ``cfg`` may be a published model's name, which needs no ``weights``: they are downloaded once.
    ``names`` is a .names file, a .data file or a list. ``size``, a side or (width, height), replaces
    the cfg's input size. ``letterbox`` keeps each image's aspect ratio; None follows the cfg.
    """

    def __init__(
        self,
        cfg: PathLike,
        weights: PathLike | None = None,
        names: PathLike | Iterable[str] | None = None,
        device: str = "auto",
        size: Size | None = None,
        letterbox: bool | None = None,
        precision: str = "auto",
    ) -> None:
        if not isinstance(letterbox, int | np.bool_ | None):
            raise DarknetError(f"letterbox must be True, False or None, not {letterbox!r}.")
        files = ModelFiles.read(
            as_path("cfg", cfg), None if weights is None else as_path("weights", weights), size
        )
        architecture, weights = files.architecture, files.weights
        self.names = files.names(names)
        self._model = files.load(device, precision)
        self._channels = architecture.net.channels
        self._letterbox = letterbox
        sides = architecture.net.width, architecture.net.height
        located = weights.absolute() if weights.is_file() else weights
        self._arguments = (
            architecture.path.absolute(),
            located,
            tuple(self.names),
            device,
            sides,
            letterbox,
            precision,
        )
        self._stamp = _stamp(located)

    def __reduce__(self) -> tuple:
        """A pickle holds the files' paths, so a process pool's workers load the model for themselves."""
        return _loaded, (self._arguments, self._stamp)

    def detect(
        self, image: Image, thresh: float = 0.25, nms: float = 0.45, tile: bool | None = None
    ) -> list[Detection]:
        """The objects in an image file, or in a uint8 array as OpenCV gives it (BGR), best first.

        ``tile`` also searches overlapping tiles, for small objects in a large image.
        """
        return (
            self._predictor(thresh, nms, tile).find(as_source(image, self._channels)).detections(self.names)
        )

    def detect_many(
        self, images: Iterable[Image], thresh: float = 0.25, nms: float = 0.45, tile: bool | None = None
    ) -> Iterator[list[Detection]]:
        """``detect`` for each image in turn. A few are read ahead, and they run in batches."""
        one_image = isinstance(images, str | bytes) or (isinstance(images, np.ndarray) and images.ndim < 4)
        if one_image or not isinstance(images, Iterable):
            raise DarknetError("detect_many takes a list or an iterator of images. For one, use detect.")
        results = self._predictor(thresh, nms, tile).find_all(
            as_source(image, self._channels) for image in images
        )
        return (result.detections(self.names) for result in results)

    def _predictor(self, thresh: float, nms: float, tile: bool | None) -> Predictor:
        thresh, nms = as_fraction("thresh", thresh), as_fraction("nms", nms)
        return make_predictor(self._model, tile, thresh=thresh, nms=nms, letterbox=self._letterbox)


def _stamp(weights: Path) -> int | None:
    return weights.stat().st_mtime_ns if weights.is_file() else None


@lru_cache(maxsize=1)
def _loaded(arguments: tuple, stamp: int | None) -> Detector:
    """A pool sends the detector along with every task, and a worker loads it once."""
    if _stamp(arguments[1]) != stamp:
        raise FileError(
            arguments[1], "these weights have changed since the Detector was made. Make it again."
        )
    return Detector(*arguments)
