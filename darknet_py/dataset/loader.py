"""Gets batches ready for a device to render, with their sources decoded on threads ahead of the network."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from math import prod
from typing import NamedTuple

import cv2
import numpy as np

from darknet_py import ops
from darknet_py.dataset.augment import Augmenter, Draw, most_layers, most_pieces
from darknet_py.dataset.store import ImageStore
from darknet_py.errors import FileError
from darknet_py.ops.backend import Backend
from darknet_py.ops.render import PIECE, PIECE_WORDS, PIXEL, Scenes
from darknet_py.ops.tensor import Buffer, Shape, Tensor, vector
from darknet_py.plan.budget import Need
from darknet_py.system.threads import available_cores

_MOST_THREADS_BESIDE_CPU = 8  # They outrun any network on the CPU, and each holds a whole source image.


class Batch(NamedTuple):
    iteration: int
    images: Scenes
    truth: np.ndarray  # float32 (N, max, 5), padded with rows of zeros.


class _Pending(NamedTuple):
    """A batch whose sources are still being decoded."""

    batch: Batch
    work: list[tuple[int, Future[None]]]  # Each with its source.


def loader_threads(device: str) -> int:
    """Return the loader's threads for a back end's name. A GPU leaves every core to the loader."""
    return min(available_cores(), _MOST_THREADS_BESIDE_CPU) if device == "cpu" else available_cores()


class Loader:
    """The batches of a run. They are the same on any number of threads, and with any ``cache``.

    A piece whose source has no room on the device is rendered on the host, by the same formula, and sent with
    its mini-batch. With ``part``, only the sources of those subdivisions are read.
    """

    def __init__(
        self,
        augmenter: Augmenter,
        backend: Backend,
        cache: Need,
        part: range | None = None,
        threads: int | None = None,
    ) -> None:
        self._augmenter, self._net = augmenter, augmenter.net
        self._part = range(self._net.subdivisions) if part is None else part
        self._threads = threads or loader_threads(backend.name)
        most_pixels = max(map(prod, augmenter.scales.all_shapes())) // self._net.subdivisions
        self.store = ImageStore(augmenter.sources, backend, cache, most_layers(self._net) * most_pixels)
        self._gaussians, self._noise = _constant(augmenter.gaussians), _constant(augmenter.noise)
        self._scenes: dict[int, ops.Scene] = {}  # By the size of the mini-batch.
        self._uploads: dict[int, Future[None]] = {}

    def batches(self, iterations: Iterable[int]) -> Generator[Batch, None, None]:
        """Yield batches, preparing one while the caller works on another. Close this to stop the threads."""
        pool, opencv_threads = ThreadPoolExecutor(self._threads, "loader"), cv2.getNumThreads()
        pending: deque[_Pending] = deque()
        cv2.setNumThreads(1)  # Its own workers would spin on the cores that the network needs.
        try:
            for iteration in iterations:
                pending.append(self._start(pool, iteration))
                if len(pending) > 1:
                    yield self._finish(pool, pending.popleft())
            if pending:
                yield self._finish(pool, pending.pop())
        finally:
            pool.shutdown(cancel_futures=True)
            self._uploads.clear()
            cv2.setNumThreads(opencv_threads)

    def _start(self, pool: ThreadPoolExecutor, iteration: int) -> _Pending:
        store, draw = self.store, self._augmenter.draw(iteration, self.store.lost)
        width, height, images = self._augmenter.scales.shape(iteration)
        size = images // self._net.subdivisions
        pieces, source, scene = draw.pieces.copy(), draw.pieces["source"], self._scene(size)
        wanted = pieces["count"].min(2) > 0
        wanted[: self._part.start * size] = wanted[self._part.stop * size :] = False
        resident = wanted & (source < store.on_device)
        pieces["source"] = np.where(resident, store.starts[source], 0)
        rows = {scene.pieces: pieces.view(np.uint32)}
        if scene.sharp and draw.sharp is not None:
            rows[scene.sharp] = draw.sharp

        work = []
        for missing in dict.fromkeys(source[resident & ~store.uploaded[source]].tolist()):
            if missing not in self._uploads:
                self._uploads[missing] = pool.submit(store.upload, missing)
            work.append((missing, self._uploads[missing]))
        if not store.all_on_device:
            staged = np.empty((images, most_layers(self._net) * width * height), np.uint32)
            rows[store.words.window(0, vector(size * staged.shape[1]))] = staged
            areas = pieces["count"].prod(2)
            for image, slot in np.argwhere(wanted & ~resident).tolist():
                start = int(areas[image, :slot].sum())
                out = staged[image, start : start + areas[image, slot]]
                pieces[image, slot] = _copy_of(pieces[image, slot], image % size * staged.shape[1] + start)
                work.append((int(source[image, slot]), pool.submit(self._render, draw, image, slot, out)))
        scenes = Scenes(Shape(images, height, width, self._net.channels), scene, rows)
        return _Pending(Batch(iteration, scenes, draw.truth), work)

    def _finish(self, pool: ThreadPoolExecutor, pending: _Pending) -> Batch:
        while True:
            whole = True
            for source, future in pending.work:
                try:
                    future.result()
                except FileError as error:
                    self.store.lose(source, error)
                    whole = False
                self._uploads.pop(source, None)
            if whole:
                return pending.batch
            pending = self._start(pool, pending.batch.iteration)

    def _scene(self, images: int) -> ops.Scene:
        if images not in self._scenes:
            each, rectangles = most_pieces(self._net), self._augmenter.rectangles
            pieces = Tensor.new("pieces", Shape(1, images, each, PIECE_WORDS), "uint32")
            sharp = self._gaussians and Tensor.new("sharp", Shape(images, each, rectangles, 4), "uint32")
            self._scenes[images] = ops.Scene(self.store.words, pieces, self._gaussians, sharp, self._noise)
        return self._scenes[images]

    def _render(self, draw: Draw, image: int, slot: int, out: np.ndarray) -> None:
        from darknet_py.cpu.kernels.render import render_piece

        piece = draw.pieces[image, slot : slot + 1].copy()
        words = self.store.on_host(int(piece["source"][0]))
        piece["source"] = piece["place"] = piece["blend"] = 0
        sharp = None if draw.sharp is None else draw.sharp[image, slot]
        render_piece(words, piece, self._augmenter.gaussians, sharp, self._augmenter.noise, out)


def _copy_of(piece: np.void, start: int) -> np.ndarray:
    """Make a piece that copies finished pixels, from the word ``start`` on, to this piece's place."""
    copy = np.zeros((), PIECE)
    for name in "place", "count", "blend":
        copy[name] = piece[name]
    copy["source"], copy["pitch"], copy["view"] = start, piece["count"][0], piece["count"]
    copy["step"], copy["high"] = 256 * PIXEL, PIXEL * (piece["count"] - 1)
    return copy


def _constant(values: np.ndarray | None) -> Tensor | None:
    if values is None:
        return None
    shape = Shape(*(1,) * (4 - values.ndim), *values.shape)
    return Tensor(Buffer("table", shape.size, "uint32", initial=values.ravel()), 0, shape, shape.channels)
