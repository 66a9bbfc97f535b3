"""Runs a plain ``Predictor`` on the tiles of a large image."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from darknet_py.errors import DarknetError
from darknet_py.inference.joining import joined
from darknet_py.inference.predictor import Detecting, Predictor, Prepared, Source, reading_pool
from darknet_py.inference.results import Result
from darknet_py.inference.tiles import windows_for


def make_predictor(model: Detecting, tile: bool | None = None, **settings: Any) -> Predictor:
    """Make a tiled or a plain predictor. If ``tile`` is None, the model decides."""
    if not isinstance(tile, bool | np.bool_ | None):
        raise DarknetError(f"tile must be True, False or None, not {tile!r}. Tiles have the network's size.")
    return (TiledPredictor if (model.signature.tile if tile is None else tile) else Predictor)(
        model, **settings
    )


@dataclass(frozen=True)
class TiledPredictor(Predictor):
    """A predictor that searches overlapping tiles, and gives one box for each object."""

    tile_readers: Executor = field(default_factory=reading_pool)  # The same for every image and frame.

    @property
    def batch_size(self) -> int:
        return 1  # An image's tiles make the batches.

    def prepare(self, source: Source) -> Prepared:
        return self._plain(keep_pixels=True).prepare(source)

    def predict(self, batch: list[Prepared]) -> list[Result]:
        return list(map(self._search, batch))

    def _search(self, image: Prepared) -> Result:
        pixels, windows = image.pixels, windows_for(self.model.signature, image.size)
        assert pixels is not None
        tiles = (pixels[top:bottom, left:right] for left, top, right, bottom in windows)
        result = joined(
            windows, list(self._plain(keep_pixels=False).find_all(tiles, self.tile_readers)), self.nms_iou
        )
        result = self.suppressed(result, result.boxes) if self.agnostic else result
        result = result.best(self.max_objects)
        return replace(result, pixels=pixels if self.keep_pixels else None, seconds=image.seconds)

    def _plain(self, keep_pixels: bool) -> Predictor:
        settings = {each.name: getattr(self, each.name) for each in fields(Predictor)}
        return replace(Predictor(**settings), keep_pixels=keep_pixels, max_objects=None)
