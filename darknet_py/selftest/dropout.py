"""Cases for Dropout and DropBlock, whose masks must be the reference's exactly."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from darknet_py import ops
from darknet_py.ops.tensor import Shape
from darknet_py.selftest.rig import LAYOUTS, Case, Rig

SHAPE = Shape(3, 6, 7, 11)


def _clock(rig: Rig, ramp: float = 0.0) -> ops.Clock:
    seed, iteration = rig.rng.integers(2**31, 2**32, size=2).tolist()  # Beyond int32, and their sums wrap.
    return rig.clock(seed=seed, iteration=iteration, first_image=5, ramp=ramp)


def dropout(
    rig: Rig,
    shape: Shape = SHAPE,
    probability: float = 0.3,
    mask_stride: tuple[int, int, int] = (1, 1, 1),
    accumulate: bool = False,
) -> ops.Op:
    x, y = rig.input(rig.normal(shape)), rig.output(shape, accumulate)
    return ops.Dropout(x, y, probability, _clock(rig), 17, mask_stride, accumulate)


class Blocks(NamedTuple):
    shape: Shape = SHAPE
    probability: float = 0.2
    size: float = 3.0
    ramp: float = 1.0
    channel_stride: int = 1
    accumulate: bool = False


BLOCKS = {
    "drop-block": Blocks(),
    "drop-block-accumulate": Blocks(accumulate=True),
    "drop-block-ramp-0": Blocks(ramp=0),
    "drop-block-half-ramp": Blocks(size=5, ramp=0.5),
    "drop-block-side-of-1": Blocks(probability=0.1, ramp=0.2),
    "drop-block-side-rounds-up-in-float32": Blocks(Shape(2, 9, 12, 5), 0.9, size=10, ramp=0.7),
    "drop-block-larger-than-map": Blocks(probability=0.6, size=9),
    "drop-block-shared-by-channels": Blocks(Shape(6, 5, 8, 4), channel_stride=0),
    "drop-block-everything": Blocks(Shape(8, 2, 2, 1), 0.99, size=2),
    "drop-block-one-pixel": Blocks(Shape(3, 1, 1, 9), 0.5),
    "drop-block-many-channels": Blocks(Shape(2, 3, 4, 300), 0.3, size=2),
    "drop-block-many-pixels": Blocks(Shape(2, 19, 21, 3), size=7),
}


def drop_block(options: Blocks, rig: Rig) -> list[ops.Op]:
    batch, height, width, channels = options.shape
    blocks, clock = rig.output((batch, 1, 4, channels), packed=True), _clock(rig, options.ramp)
    x, y = rig.input(rig.normal(options.shape)), rig.output(options.shape, options.accumulate)
    return [
        ops.DrawBlocks(
            blocks, height, width, options.probability, options.size, clock, 9, options.channel_stride
        ),
        ops.DropBlock(x, blocks, y, options.accumulate),
    ]


def cases() -> Iterator[Case]:
    yield Case("dropout", dropout, quick=True, rerun=True)
    yield Case("dropout-accumulate", partial(dropout, accumulate=True))
    yield Case("dropout-never", partial(dropout, probability=0))
    yield Case("dropout-mostly", partial(dropout, probability=0.9))
    yield Case("dropout-one-pixel", partial(dropout, shape=Shape(4, 1, 1, 37)))
    for name, stride in {"channels": (0, 0, 1), "pixels": (1, 1, 0), "rows": (0, 1, 1)}.items():
        yield Case(f"dropout-whole-{name}", partial(dropout, mask_stride=stride))
    for name, options in BLOCKS.items():
        yield Case(name, partial(drop_block, options), quick=name == "drop-block", rerun=name == "drop-block")
    for layout in LAYOUTS[1:]:
        yield Case(f"dropout-{layout}", partial(dropout, shape=Shape(2, 5, 6, 32)), layout)
        yield Case(f"drop-block-{layout}", partial(drop_block, Blocks(Shape(2, 5, 6, 32))), layout)
