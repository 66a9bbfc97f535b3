"""The public way to find objects."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.inference.arguments import (
    Names,
    Size,
    as_count,
    as_fraction,
    check_reachable,
    class_thresholds,
)
from darknet_py.inference.feeds import as_input
from darknet_py.inference.model_files import ModelFiles
from darknet_py.inference.names import class_ids
from darknet_py.inference.pictures import Picture, as_source
from darknet_py.inference.predictor import Detecting, Predictor
from darknet_py.inference.results import HIDDEN, Detection, Frame
from darknet_py.inference.sources import find_images
from darknet_py.inference.tiled_predictor import make_predictor
from darknet_py.inference.video.pipeline import OpenVideo, detected, open_video

Thresholds = float | Mapping[str | int | None, float] | Mapping[str, float] | Mapping[int, float] | None
Classes = Iterable[str | int] | str | int | None


class Detector:
    """A trained network that finds objects in images. Several threads may share one.

    ``cfg`` needs no ``weights`` if it is a project's folder, an exported file or a published model's name.
    ``names`` is a .names file, a .data file or a list. ``size``, a side or (width, height), replaces
    the cfg's input size. ``letterbox`` keeps each image's aspect ratio; None follows the cfg.
    """

    def __init__(
        self,
        cfg: PathLike,
        weights: PathLike | None = None,
        names: Names = None,
        device: str = "auto",
        size: Size | None = None,
        letterbox: bool | None = None,
        precision: str = "auto",
    ) -> None:
        if not isinstance(letterbox, int | np.bool_ | None):
            raise DarknetError(f"letterbox must be True, False or None, not {letterbox!r}.")
        self.files = files = ModelFiles.read(
            as_path("cfg", cfg), None if weights is None else as_path("weights", weights), size
        )
        self.names = files.names(names)
        self._load(device, precision)
        self._channels, self._letterbox = files.signature.channels, letterbox
        located = files.weights.absolute() if files.weights.is_file() else files.weights
        settings = tuple(self.names), device, files.signature.size, letterbox, precision
        self._arguments = files.path.absolute(), located, *settings
        self._stamp = _stamp(located)

    def _load(self, device: str, precision: str) -> None:
        self._model = self.files.load(device, precision)

    def __reduce__(self) -> tuple:
        """A pickle holds the files' paths, so a process pool's workers load the model for themselves."""
        return _loaded, (self._arguments, self._stamp)

    def detect(
        self,
        image: Picture,
        thresh: Thresholds = None,
        nms: float | None = None,
        tile: bool | None = None,
        classes: Classes = None,
        agnostic: bool = False,
        max_objects: int | None = None,
    ) -> list[Detection]:
        """Find the objects in an image, best first. It may be a path, bytes, a PIL image or a BGR array.

        ``thresh`` may map classes to thresholds of their own, and ``classes`` are the only ones to report;
        both take names or ids. ``tile`` searches overlapping tiles, and None follows the model. With
        ``agnostic``, a box suppresses those of other classes too. ``max_objects`` keeps only the best.
        """
        predictor = self.predictor(thresh, nms, tile, classes, agnostic, max_objects)
        return predictor.find(as_source(image, self._channels)).detections(self.names)

    def detect_many(
        self,
        images: Iterable[Picture] | PathLike,
        thresh: Thresholds = None,
        nms: float | None = None,
        tile: bool | None = None,
        classes: Classes = None,
        agnostic: bool = False,
        max_objects: int | None = None,
    ) -> Iterator[list[Detection]]:
        """Yield ``detect``'s result for each image, or for a folder's in order of name, using batches."""
        if isinstance(images, str | os.PathLike) and Path(images).is_dir():
            images = find_images([Path(images)])
        one_image = isinstance(images, str | bytes) or (isinstance(images, np.ndarray) and images.ndim < 4)
        if one_image or not isinstance(images, Iterable):
            raise DarknetError(
                "detect_many takes a list or an iterator of images, or a folder. For one, use detect."
            )
        predictor = self.predictor(thresh, nms, tile, classes, agnostic, max_objects)
        results = predictor.find_all(as_source(image, self._channels) for image in images)
        return (result.detections(self.names) for result in results)

    def detect_video(
        self,
        source: PathLike | int,
        thresh: Thresholds = None,
        nms: float | None = None,
        tile: bool | None = None,
        classes: Classes = None,
        agnostic: bool = False,
        every: int = 1,
        max_objects: int | None = None,
    ) -> Iterator[Frame]:
        """Yield one frame in ``every`` of a video file, or the newest frames of a camera or a stream."""
        step = as_count("every", every)
        predictor = replace(
            self.predictor(thresh, nms, tile, classes, agnostic, max_objects), keep_pixels=True
        )
        return self._frames(open_video(as_input(source), predictor), predictor, step)

    def _frames(self, video: OpenVideo, predictor: Predictor, every: int) -> Iterator[Frame]:
        with closing(video.frames(lambda: False)) as frames:
            for number, result in detected(predictor, islice(frames, 0, None, every), video.live):
                assert result.pixels is not None
                image = np.ascontiguousarray(result.pixels[..., 2::-1])
                yield Frame(number - 1, result.seconds or 0.0, image, result.detections(self.names))

    def predictor(
        self,
        thresh: Thresholds,
        nms: float | None,
        tile: bool | None,
        classes: Classes,
        agnostic: bool,
        max_objects: int | None = None,
    ) -> Predictor:
        """Check the settings of a search, and bind them to the model. This is not public."""
        if not isinstance(agnostic, bool | np.bool_):
            raise DarknetError(f"agnostic must be True or False, not {agnostic!r}.")
        if classes is not None and (isinstance(classes, str) or not isinstance(classes, Iterable)):
            classes = [classes]
        net, ids = self.files.signature, None if classes is None else class_ids(classes, self.names)
        check_reachable(limits := class_thresholds(thresh, self.names, max(0.25, net.thresh_inside)), net)
        if max_objects is not None:  # A class that is never shown must not take another's place.
            chosen = range(len(self.names)) if ids is None else ids
            shown = tuple(each for each in chosen if not self.names[each].startswith(HIDDEN))
            ids = shown if len(shown) < len(chosen) else ids
        settings = {
            "thresh": limits,
            "nms": None if nms is None else as_fraction("nms", nms),
            "classes": ids,
            "max_objects": None if max_objects is None else as_count("max_objects", max_objects),
        }
        return make_predictor(self._model, tile, letterbox=self._letterbox, agnostic=agnostic, **settings)


class LazyDetector(Detector):
    """A detector that loads its weights at first use, so that a wrong argument starts no download."""

    def _load(self, device: str, precision: str) -> None:
        self._device = device, precision

    @cached_property
    def _model(self) -> Detecting:  # type: ignore[override]
        return self.files.load(*self._device)


def _stamp(weights: Path) -> int | None:
    return weights.stat().st_mtime_ns if weights.is_file() else None


@lru_cache(maxsize=1)
def _loaded(arguments: tuple, stamp: int | None) -> Detector:
    """Load a pickled detector once in each worker, though a pool sends it along with every task."""
    if _stamp(arguments[1]) != stamp:
        raise FileError(
            arguments[1], "these weights have changed since the Detector was made. Make it again."
        )
    return Detector(*arguments)
