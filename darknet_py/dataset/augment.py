"""Draws the parameters of a batch's images and moves their boxes, with Darknet's distributions.

No pixel is touched here: ``ops.Render`` makes the images from these parameters.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from darknet_py.dataset import photometric
from darknet_py.dataset.mosaic import Tiles
from darknet_py.dataset.multiscale import MultiScale, Stream, generator
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.sources import Sources
from darknet_py.dataset.window import Boxes, Windows, ranks, smallest_share
from darknet_py.errors import FileError
from darknet_py.formats.limits import MOST_BOXES
from darknet_py.layers.head import Head
from darknet_py.layers.net_options import NetOptions
from darknet_py.ops.render import PIECE

# The columns of a piece's uniform draws. Only those of an image's first piece decide the last two.
_SAMPLE, _ORDER, _CORNER, _BLUR, _NOISE = range(5)
_WINDOW, _COLOUR, _MIXED, _CUT = slice(5, 12), slice(12, 17), 17, slice(18, 20)
_DRAWS = 20
_MOSAIC, _MIXUP = 4, 2  # Pieces.


class Draw(NamedTuple):
    """The parameters of one batch. Each array has a row for each image."""

    pieces: np.ndarray  # Of ``PIECE``. The field ``source`` has its number in ``Sources``.
    sharp: np.ndarray | None  # As ``Scene.sharp``.
    truth: np.ndarray  # float32 (images, max, 5), padded with rows of zeros.


def most_pieces(net: NetOptions) -> int:
    """The most source images that one training image can show."""
    # Darknet keeps mixup, cutmix and mosaic in one number, so mixup=3 and mixup=4 mean mosaic.
    mode = 0 if net.cutmix else net.mixup
    return _MOSAIC if net.mosaic or mode >= 3 else _MIXUP if mode == 1 else 1


def truth_rows(samples: Sequence[Sample], net: NetOptions) -> int:
    """The rows of truth that hold every box of any image."""
    crowded = max(samples, key=lambda sample: len(sample.boxes))
    if (rows := most_pieces(net) * len(crowded.boxes)) > MOST_BOXES:
        problem = f"with its {len(crowded.boxes):,} boxes, an image could pass the limit of {MOST_BOXES:,}."
        raise FileError(crowded.image, f"{problem} Cut it into tiles, or set max= in the cfg's heads.")
    return rows


def most_layers(net: NetOptions) -> int:
    """How many times over an image's pieces can cover it."""
    return 2 if most_pieces(net) == _MIXUP else 1


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, total: int) -> np.ndarray:
    return generator(Stream.ORDER, seed, int(epoch)).random(total).argsort()


class Augmenter:
    """The random choices of a run. An image depends only on the seed, the iteration and its place."""

    def __init__(
        self,
        samples: Sequence[Sample],
        head: Head,
        scales: MultiScale,
        rows: int = 0,
        as_darknet: bool = False,
    ) -> None:
        """``rows`` is how many boxes an image may have, if that is more than the head's ``max``.

        With ``as_darknet``, an image's alpha is dropped and not composited.
        """
        self._rows = max(rows, head.max)
        self.head, self.scales, self.net = head, scales, scales.net
        net, (width, height, _) = self.net, scales.shape(1)
        share = smallest_share(head.jitter, head.resize)
        visible = None if net.tile else (math.ceil(width / share), math.ceil(height / share))
        self.sources = Sources(samples, net.channels, visible, as_darknet)
        self.gaussians = photometric.gaussians(net.blur, max(width, height)) if net.blur else None
        self.noise = photometric.noise_amounts(net.gaussian_noise) if net.gaussian_noise else None
        self.rectangles = max(int(self.sources.label_counts.max()), 1)

    def draw(self, iteration: int, lost: Sequence[int] = ()) -> Draw:
        """Draw a batch from the sources that are not ``lost``, with replacement unless ``shuffle`` is set."""
        net, sources, each = self.net, self.sources, most_pieces(self.net)
        width, height, images = self.scales.shape(iteration)
        size, table = (width, height), self._uniforms(iteration, (images, each, _DRAWS))
        position = self.scales.schedule.position(net, iteration)
        closed = net.close_mosaic and position > (1 - net.close_mosaic) * net.max_batches
        mixed = table[:, 0, _MIXED] < (0 if closed else 0.5)
        if net.shuffle:
            table[:, 0, _SAMPLE] = self._in_turn(iteration, images)
        image, slot = used = np.nonzero(mixed[:, None] | (np.arange(each) == 0))
        uniforms, samples = table[used], self._samples(iteration, table[..., _SAMPLE], lost)[used]
        source = sources.of_sample[samples]

        tiles = Tiles.drawn(table[image, 0, _CUT], mixed[image] & (each == _MOSAIC), slot, size)
        labels, sizes = self._labels(samples, uniforms[:, _ORDER]), sources.sizes[source]
        frames = Windows.whole(sizes)
        if net.tile:
            extra = generator(Stream.TILE, self.scales.seed, iteration).random((images, each, 3))[used]
            frames = Windows.tiles(extra, sizes, labels, (net.width, net.height))
        windows = Windows.drawn(
            uniforms[:, _WINDOW], frames.size, self.head.jitter, self.head.resize, net.flip
        )
        if net.letter_box:
            windows = windows.letterboxed(size)
        windows = windows.in_corner(tiles.tiled & (uniforms[:, _CORNER] < 0.5), tiles.after_cut).usable()
        first, windows = tiles.first(windows, size), windows.inside(frames)
        boxes = windows.moved(labels, size)

        fields = {"place": tiles.place, "count": tiles.count, "first": first, "view": np.array(size)}
        fields |= {"source": source, "pitch": sources.held[source, 0] + 2, "blend": slot * (each == _MIXUP)}
        fields |= windows.positions(sources.held[source], size) | photometric.colours(
            uniforms[:, _COLOUR], net
        )
        if net.gaussian_noise:
            fields["noise"] = (uniforms[:, _NOISE] < 0.5) * ((2**33 * uniforms[:, _NOISE]).astype(int) | 1)
        sharp = None
        if net.blur:
            fields["radius"], spared = photometric.blurs(uniforms[:, _BLUR], net.blur, boxes, size)
            fields["sharp"] = np.bincount(spared.owner, minlength=len(image))
            sharp = np.zeros((images, each, self.rectangles, 4), np.uint32)
            sharp[image[spared.owner], slot[spared.owner], spared.kind] = np.hstack([spared.low, spared.high])
        pieces = np.zeros((images, each), PIECE)
        for name, values in fields.items():
            pieces[name][used] = values
        return Draw(pieces, sharp, self._truth(tiles.moved(boxes, first, size, net.mosaic_bound), image))

    def _uniforms(self, iteration: int, shape: tuple[int, ...], attempt: int = 0) -> np.ndarray:
        return generator(Stream.IMAGE, self.scales.seed, iteration, attempt).random(shape)

    def _in_turn(self, iteration: int, images: int) -> np.ndarray:
        """Return uniforms that pick the images in turn, in an order that is new for each epoch."""
        total = len(self.sources.of_sample)
        passes, places = np.divmod((iteration - 1) * images + np.arange(images), total)
        picks = [
            _order(self.scales.seed, each, total)[place] for each, place in zip(passes, places, strict=True)
        ]
        return (np.array(picks) + 0.5) / total

    def _samples(self, iteration: int, uniforms: np.ndarray, lost: Sequence[int]) -> np.ndarray:
        """Pick samples. Only lost picks are drawn again, so it does not matter when a loss was noticed."""
        for attempt in count(1):
            samples = (uniforms * len(self.sources.of_sample)).astype(int)
            if not lost or not (again := np.isin(self.sources.of_sample[samples], lost)).any():
                break
            uniforms = np.where(again, self._uniforms(iteration, uniforms.shape, attempt), uniforms)
        return samples

    def _labels(self, samples: np.ndarray, uniforms: np.ndarray) -> Boxes:
        """Return each sample's labels, shuffled by keys that are hashed from its one draw."""
        owner = np.repeat(np.arange(len(samples)), self.sources.label_counts[samples])
        rows = self.sources.first_labels[samples][owner] + ranks(owner)
        keys = (2**53 * uniforms).astype(np.uint64)[owner] + rows.astype(np.uint64)
        for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:  # SplitMix64's.
            keys = (keys ^ keys >> 31) * factor
        order = np.argsort(owner.astype(np.uint64) << 40 | keys >> 24, kind="stable")
        return Boxes.of_labels(owner, self.sources.labels[rows[order]])

    def _truth(self, boxes: Boxes, image_of_piece: np.ndarray) -> np.ndarray:
        truth = np.zeros((image_of_piece[-1] + 1, self._rows, 5), np.float32)
        image = image_of_piece[boxes.owner]
        row = ranks(image)
        kept = row < self._rows
        truth[image[kept], row[kept]] = np.column_stack([boxes.kind, boxes.centre, boxes.size])[kept]
        return truth
