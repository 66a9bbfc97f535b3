"""The public way to find objects."""

from collections.abc import Iterable, Iterator

import numpy as np

from darknet_py.errors import DarknetError
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.inference.arguments import Size, as_fraction, as_source, load_detector_cfg
from darknet_py.inference.finder import Finder, load_model
from darknet_py.inference.names import class_names
from darknet_py.inference.results import Detection

Image = PathLike | np.ndarray


class Detector:
    """A trained network that finds objects in images. Several threads may share one.

    ``names`` is a .names file, a .data file or a list. ``size``, a side or (width, height), replaces
    the cfg's input size. ``letterbox`` keeps each image's aspect ratio; None follows the cfg.
    """

    def __init__(
        self,
        cfg: PathLike,
        weights: PathLike,
        names: PathLike | Iterable[str] | None = None,
        device: str = "auto",
        size: Size | None = None,
        letterbox: bool | None = None,
        precision: str = "auto",
    ) -> None:
        if not isinstance(letterbox, int | np.bool_ | None):
            raise DarknetError(f"letterbox must be True, False or None, not {letterbox!r}.")
        architecture = load_detector_cfg(cfg, size)
        self.names = class_names(names, architecture)
        self._model = load_model(architecture, as_path("weights", weights), device, precision)
        self._channels = architecture.net.channels
        self._letterbox = letterbox

    def detect(self, image: Image, thresh: float = 0.25, nms: float = 0.45) -> list[Detection]:
        """The objects in an image file, or in a uint8 array as OpenCV gives it (BGR), best first."""
        return self._finder(thresh, nms).find(as_source(image, self._channels)).detections(self.names)

    def detect_many(
        self, images: Iterable[Image], thresh: float = 0.25, nms: float = 0.45
    ) -> Iterator[list[Detection]]:
        """``detect`` for each image in turn. A few are read ahead, and they run in batches."""
        one_image = isinstance(images, str | bytes) or (isinstance(images, np.ndarray) and images.ndim < 4)
        if one_image or not isinstance(images, Iterable):
            raise DarknetError("detect_many takes a list or an iterator of images. For one, use detect.")
        results = self._finder(thresh, nms).find_all(as_source(image, self._channels) for image in images)
        return (result.detections(self.names) for result in results)

    def _finder(self, thresh: float, nms: float) -> Finder:
        return Finder(self._model, as_fraction("thresh", thresh), as_fraction("nms", nms), self._letterbox)
