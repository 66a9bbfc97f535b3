"""Cases for rendering training images."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from darknet_py import ops
from darknet_py.ops.render import NOISE_LEVELS, PIECE, PIXEL, UNIT_SCALE
from darknet_py.ops.tensor import Tensor
from darknet_py.selftest.rig import Case, Rig

_SOURCE = np.array([23, 17])  # Width and height.
_SOURCES, _RECTANGLES = 3, 2


def render(shape: tuple[int, ...], each: int, rig: Rig, radius: int = 0, noise: bool = False) -> ops.Op:
    """Render ``each`` pieces an image, which overlap, leave gaps and run off their sources on every side."""
    rng, size = rig.rng, np.array([shape[2], shape[1]])
    pieces = np.zeros((shape[0], each), PIECE)

    def up_to(most: int | np.ndarray, name: str, least: int | np.ndarray = 0) -> None:
        pieces[name] = rng.integers(least, most, pieces[name].shape, endpoint=True)

    up_to(size, "count", size // 3)
    pieces["count"][0, 0], pieces["count"][-1, 1:2] = size, 0
    up_to(size - pieces["count"], "place")
    pieces["view"], pieces["pitch"] = size, _SOURCE[0]
    up_to(size - pieces["count"], "first")
    up_to(PIXEL * _SOURCE, "start", -PIXEL)
    up_to(256 * PIXEL * _SOURCE // size, "step", -256 * PIXEL * _SOURCE // size)
    up_to(100, "low")
    pieces["high"] = PIXEL * (_SOURCE - 1)
    pieces["source"] = rng.integers(_SOURCES, size=pieces.shape) * _SOURCE.prod()
    up_to(3, "recolour")
    up_to(150, "hue", -60)
    up_to(2 * UNIT_SCALE, "saturation")
    up_to(2 * UNIT_SCALE, "exposure", UNIT_SCALE // 2)
    up_to(radius, "radius")
    pieces["radius"][0, 0] = radius
    up_to(_RECTANGLES, "sharp")
    up_to(1, "blend")
    pieces["noise"] = noise * rng.integers(2**32, size=pieces.shape) * (np.arange(each) != 1)

    def words(values: np.ndarray) -> Tensor:
        return rig.input(values, "uint32", packed=True)

    sources = rng.integers(2**32, size=_SOURCES * _SOURCE.prod())
    sources[:60] = np.arange(60) // 20 * 0x7F7F7F7F  # Grey has no hue, and black no saturation.
    effects = {"noise": words(rng.integers(90, size=NOISE_LEVELS))} if noise else {}
    if radius:
        weights = np.zeros((radius + 1, 2 * radius + 1))
        for row, taps in enumerate(range(1, 2 * radius + 2, 2)):
            weights[row, :taps] = rng.multinomial(PIXEL, np.full(taps, 1 / taps))
        corners = np.sort(rng.integers(size + 1, size=(*pieces.shape, _RECTANGLES, 2, 2)), axis=-2)
        effects |= {"gaussians": words(weights), "sharp": words(corners.reshape(*pieces.shape, -1, 4))}
    scene = ops.Scene(words(sources), words(pieces.view(np.uint32).reshape(*pieces.shape, -1)), **effects)
    return ops.Render(scene, rig.input(np.full(shape, 99), "uint8", packed=True))


def cases() -> Iterator[Case]:
    yield Case("render", partial(render, (2, 13, 21, 3), 4), quick=True, rerun=True)
    yield Case("render-several-bands", partial(render, (2, 70, 83, 3), 4), "contiguous")
    yield Case("render-grey", partial(render, (3, 9, 35, 1), 1))
    yield Case("render-alpha", partial(render, (2, 6, 19, 4), 2))
    yield Case("render-noise", partial(render, (2, 7, 20, 4), 2, noise=True))
    yield Case("render-blur", partial(render, (2, 37, 26, 3), 4, radius=3, noise=True), rerun=True)
    yield Case("render-blur-past-both-edges", partial(render, (2, 1, 5, 3), 2, radius=8))
