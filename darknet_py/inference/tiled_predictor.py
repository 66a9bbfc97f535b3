"""Runs a plain ``Predictor`` on a large image and on its tiles. ``tiling.py`` has the geometry."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, fields, replace

from darknet_py.inference.predictor import Predictor, Prepared, Source, reading_pool
from darknet_py.inference.results import Result
from darknet_py.inference.tiling import merged, tile_windows


@dataclass(frozen=True)
class TiledPredictor(Predictor):
    """A predictor that also searches overlapping tiles, and gives one box for each object."""

    tile_readers: Executor = field(default_factory=reading_pool)  # The same for every image and frame.

    @property
    def batch_size(self) -> int:
        return 1  # An image's tiles make the batches.

    def prepare(self, source: Source) -> Prepared:
        return self._plain(keep_pixels=True).prepare(source)

    def predict(self, batch: list[Prepared]) -> list[Result]:
        return list(map(self._search, batch))

    def _search(self, image: Prepared) -> Result:
        predictor, net, pixels = self._plain(keep_pixels=False), self.model.architecture.net, image.pixels
        assert pixels is not None
        windows = tile_windows(image.size, (net.width, net.height))
        whole = predictor.predict([image])
        tiles = (pixels[top:bottom, left:right] for left, top, right, bottom in windows[:-1])
        result = merged(windows, [*predictor.find_all(tiles, self.tile_readers), *whole], self.nms)
        return result if self.keep_pixels else replace(result, pixels=None)

    def _plain(self, keep_pixels: bool) -> Predictor:
        settings = {each.name: getattr(self, each.name) for each in fields(Predictor)}
        return replace(Predictor(**settings), keep_pixels=keep_pixels)
