"""Runs a model on whole images: read, resize, predict, correct the boxes, suppress."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from darknet_py.dataset.images import File, read_image
from darknet_py.dataset.resize import letterbox_image, resize_image
from darknet_py.errors import DarknetError, FileError
from darknet_py.inference.boxes import undo_letterbox
from darknet_py.inference.nms import suppress, suppress_across_classes
from darknet_py.inference.results import Result
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.head import Candidates
from darknet_py.layers.signature import Signature
from darknet_py.plan.budget import Budget, Need
from darknet_py.plan.build import Request
from darknet_py.runtime.model import Model
from darknet_py.runtime.pretrained import find_weights
from darknet_py.system.threads import thread_count

Source = File | np.ndarray  # A file, or uint8 (H, W, C) pixels in RGB order with the network's channels.

_DEFAULT_NMS = 0.45
_LARGEST_BATCH = 4  # Whole source images wait in memory, two batches' worth of them.
_BATCH_PIXELS = 1 << 20
_IMAGE_COPIES = 3  # Of one input at a time: resized, letterboxed, and in its batch.


class Detecting(Protocol):
    """A network that gives boxes: a ``Model``, or an exported file."""

    @property
    def signature(self) -> Signature: ...

    def candidates(self, pixels: np.ndarray, thresh: float) -> list[Candidates]: ...


class Prepared(NamedTuple):
    """An image resized for the network."""

    input: np.ndarray
    size: tuple[int, int]
    pixels: np.ndarray | None
    seconds: float | None = None  # Its place in a video.


def load_model(architecture: Architecture, weights: Path, device: str, precision: str) -> Model:
    model = Model(architecture, device, precision)
    _check_memory(model)
    model.load(find_weights(weights))
    return model


def _check_memory(model: Model) -> None:
    """Refuse an input size that cannot fit, before an image is resized to it."""
    architecture, budget = model.architecture, Budget.of(model.backend)
    image = architecture.input_shape
    need = Need(4 * sum(node.shape.size for node in architecture.nodes), 4 * _IMAGE_COPIES * image.size)
    if not budget.fits(need):  # Planning takes a moment, and is of no use if every layer has room of its own.
        heads = tuple((node.index, "y") for node in architecture.heads)
        need = need._replace(device=4 * model.plan(Request(image, "pixels", heads)).layout.size)
    budget.require(need, lambda _: f"Use an input size below {image.width}x{image.height}.")


def reading_pool(batch_size: int = _LARGEST_BATCH) -> ThreadPoolExecutor:
    """Make threads that read and resize images. They start on demand, and end with the pool."""
    return ThreadPoolExecutor(min(thread_count(), batch_size), "darknet-py-read")


@dataclass(frozen=True)
class Predictor:
    """A model with the settings of a detection."""

    model: Detecting
    thresh: float | tuple[float, ...] = 0.25  # One, or one for each class.
    nms: float | None = None  # None follows the model. As in Darknet, 0 turns suppression off.
    letterbox: bool | None = None  # None follows the cfg.
    keep_pixels: bool = False
    nms_in_pixels: bool = False  # DIoU depends on the aspect ratio, and `detector valid` measures it so.
    classes: tuple[int, ...] | None = None  # The only ones to report.
    agnostic: bool = False  # A box suppresses those of every class.
    max_objects: int | None = None  # In an image. The weakest are dropped.
    as_darknet: bool = False  # An image's alpha is dropped, and not composited.

    def __post_init__(self) -> None:
        inside = self.model.signature.nms_inside
        if inside and not 0 < self.nms_iou <= inside:
            raise DarknetError(
                f"--nms {self.nms_iou:g} cannot be applied: this exported file already drops boxes that "
                f"overlap by {inside:g}. Export it with --iou-thresh {self.nms_iou:g}, or without --nms."
            )
        if (most := self.model.signature.max_objects_inside) and (self.max_objects or 0) > most:
            raise DarknetError(
                f"--max-objects {self.max_objects} cannot be applied: this exported file gives {most} at "
                f"most. Export it with --max-objects {self.max_objects}."
            )

    @property
    def nms_iou(self) -> float:
        """The overlap that suppresses a box: the one given, or an exported file's own, or 0.45."""
        inside = self.model.signature.nms_inside
        return (_DEFAULT_NMS if inside is None else inside) if self.nms is None else self.nms

    def find(self, source: Source) -> Result:
        return self.predict([self.prepare(source)])[0]

    def find_all(self, sources: Iterable[Source], readers: Executor | None = None) -> Iterator[Result]:
        """Yield each image's result in order, using batches. A bad image raises after those before it."""
        for outcome in self.try_all(sources, readers):
            if isinstance(outcome, FileError):
                raise outcome
            yield outcome

    def try_all(
        self, sources: Iterable[Source], readers: Executor | None = None
    ) -> Iterator[Result | FileError]:
        """As ``find_all``, but a file that cannot be read gives its error in place of a result.

        ``readers`` prepares the images. Without it, this call has threads of its own.
        """
        size = self.batch_size
        pool = readers or reading_pool(size)
        waiting: deque[Future[Prepared]] = deque()
        remaining, failure = iter(sources), None
        try:
            while True:
                try:
                    for source in islice(remaining, 2 * size - len(waiting)):
                        waiting.append(pool.submit(self.prepare, source))
                except Exception as error:  # Kept until the images that came before it are done.
                    remaining, failure = iter(()), error
                if not waiting:
                    break
                yield from self._finish([waiting.popleft() for _ in range(min(size, len(waiting)))])
        finally:
            if not readers:
                pool.shutdown(wait=False, cancel_futures=True)
        if failure:
            raise failure

    @property
    def batch_size(self) -> int:
        net = self.model.signature
        return min(max(_BATCH_PIXELS // (net.width * net.height), 1), _LARGEST_BATCH)

    @property
    def _letterboxed(self) -> bool:
        return self.model.signature.letterbox if self.letterbox is None else self.letterbox

    def read(self, file: File) -> np.ndarray:
        """Return the pixels of a file that the network is to search."""
        return read_image(file, self.model.signature.channels, composite=False if self.as_darknet else None)

    def prepare(self, source: Source) -> Prepared:
        """Read and resize an image for ``predict``. Any thread may call this."""
        net = self.model.signature
        fit = letterbox_image if self._letterboxed else resize_image
        try:
            pixels = source if isinstance(source, np.ndarray) else self.read(source)
            resized = fit(pixels, net.width, net.height)
        except MemoryError:
            if isinstance(source, np.ndarray):
                raise
            raise FileError(source, "there is not enough memory for this image. Scale it down.") from None
        return Prepared(resized, (pixels.shape[1], pixels.shape[0]), pixels if self.keep_pixels else None)

    def _finish(self, batch: list[Future[Prepared]]) -> Iterator[Result | FileError]:
        errors = [future.exception() for future in batch]
        good = [future.result() for future in batch if not isinstance(future.exception(), FileError)]
        results = iter(self.predict(good) if good else ())
        for error in errors:
            yield error if isinstance(error, FileError) else next(results)

    def predict(self, batch: list[Prepared]) -> list[Result]:
        inputs = np.stack([each.input for each in batch]) if len(batch) > 1 else batch[0].input[None]
        found = self.model.candidates(
            inputs, min(self.thresh) if isinstance(self.thresh, tuple) else self.thresh
        )
        return [self._result(self._chosen(each), image) for each, image in zip(found, batch, strict=True)]

    def _chosen(self, found: Candidates) -> Candidates:
        scores = found.scores
        if isinstance(self.thresh, tuple):
            scores = scores * (scores > np.array(self.thresh, np.float32))
        if self.classes is not None:
            scores = scores * np.isin(range(scores.shape[1]), self.classes)
        return found._replace(scores=scores)

    def _result(self, found: Candidates, image: Prepared) -> Result:
        net, boxes = self.model.signature, found.boxes
        if self._letterboxed:
            boxes = undo_letterbox(boxes, image.size, net.size)
        # Diverged weights give infinite boxes, which neither JSON nor a drawing can hold.
        result = Result(
            *image.size, np.nan_to_num(boxes), found.objectness, found.scores, image.pixels, image.seconds
        )
        if self.nms_in_pixels:
            boxes = boxes * np.tile(np.array(image.size, np.float32), 2)
        return self.suppressed(result, boxes).best(self.max_objects)

    def suppressed(self, result: Result, boxes: np.ndarray) -> Result:
        """Apply NMS to a result. ``boxes`` are its boxes, in the units in which overlaps are measured."""
        if not self.nms_iou or (self.nms_iou == self.model.signature.nms_inside and not self.agnostic):
            return result
        net, method = self.model.signature, suppress_across_classes if self.agnostic else suppress
        order, scores = method(boxes, result.scores, self.nms_iou, net.nms_kind, net.beta_nms)
        return replace(result, boxes=result.boxes[order], objectness=result.objectness[order], scores=scores)
