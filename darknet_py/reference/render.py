"""Rendering training images: each piece's whole view, one step after another, a channel at a time."""

import numpy as np

from darknet_py import ops
from darknet_py.ops.render import PIECE, PIXEL, UNIT_SCALE
from darknet_py.reference.dropout import draw
from darknet_py.reference.memory import Memory, kernel


def _nearest(top: np.ndarray, bottom: np.ndarray | int) -> np.ndarray:
    return (2 * top + bottom) // (2 * np.maximum(bottom, 1))


def _sampled(sources: np.ndarray, piece: np.void) -> np.ndarray:
    x, y = (
        np.clip(start + np.arange(side) * step // 256, low, high)
        for side, start, step, low, high in zip(
            *(piece[name].tolist() for name in ("view", "start", "step", "low", "high")), strict=True
        )
    )

    def across(rows: np.ndarray) -> np.ndarray:
        starts = piece["source"] + rows[:, None] * piece["pitch"]
        left, right = (
            sources[starts + at, None] >> [0, 8, 16, 24] & 255 for at in (x // PIXEL, -(-x // PIXEL))
        )
        return _nearest(left * PIXEL + (right - left) * (x % PIXEL)[:, None], PIXEL)

    upper, lower = across(y // PIXEL), across(-(-y // PIXEL))
    return _nearest(upper * PIXEL + (lower - upper) * (y % PIXEL)[:, None, None], PIXEL)


def _recoloured(rgb: np.ndarray, piece: np.void) -> np.ndarray:
    red, green, blue = np.moveaxis(rgb, -1, 0)
    value, spread = rgb.max(-1), np.ptp(rgb, axis=-1)
    sixths = np.choose(rgb.argmax(-1), [green - blue, blue - red + 2 * spread, red - green + 4 * spread])
    hue = np.clip(_nearest(30 * sixths, spread) % 180 + piece["hue"], 0, 255)
    saturation = np.minimum(_nearest(_nearest(255 * spread, value) * piece["saturation"], UNIT_SCALE), 255)
    value = np.minimum(_nearest(value * piece["exposure"], UNIT_SCALE), 255)
    chroma = _nearest(value * saturation * round(2**24 / (255 * 30)), 2**12)
    distance = np.abs((hue[..., None] - [0, 60, 120] + 90) % 180 - 90)  # From each channel's own hue.
    return value[..., None] - _nearest(chroma[..., None] * np.clip(distance - 30, 0, 30), 2**12)


def _blurred(view: np.ndarray, weights: np.ndarray, sharp: np.ndarray) -> np.ndarray:
    radius = len(weights) // 2
    blurred = np.pad(view, [(radius, radius), (radius, radius), (0, 0)], "reflect")
    for axis in 0, 1:
        blurred = _nearest(
            np.lib.stride_tricks.sliding_window_view(blurred, len(weights), axis) @ weights, PIXEL
        )
    for left, top, right, bottom in sharp:
        blurred[top:bottom, left:right] = view[top:bottom, left:right]
    return blurred


@kernel
def render(op: ops.Render, memory: Memory) -> None:
    scene, images = op.scene, np.zeros((*op.y.shape[:3], 4), np.int64)
    pieces = memory.vector(scene.pieces).view(PIECE).reshape(len(images), -1)
    for (image, slot), piece in np.ndenumerate(pieces):
        if not piece["count"].all():
            continue
        view = _sampled(memory.vector(scene.sources), piece)
        if piece["recolour"]:
            view[..., :3] = _recoloured(view[..., :3], piece)
        if radius := piece["radius"]:
            assert scene.gaussians and scene.sharp
            weights = memory[scene.gaussians][0, 0, radius, : 2 * radius + 1]
            view = _blurred(view, weights, memory[scene.sharp][image, slot, : piece["sharp"]])
        if piece["noise"]:
            assert scene.noise
            draws = draw(piece["noise"], np.arange(view.size, dtype=np.uint32)).reshape(view.shape)
            view = np.minimum(view + memory.vector(scene.noise)[draws >> 20], 255)
        (left, top), (width, height), (x, y) = piece["place"], piece["count"], piece["first"]
        place = images[image, top : top + height, left : left + width]
        part = view[y : y + height, x : x + width]
        place[...] = _nearest(place + part, 2) if piece["blend"] else part
    memory.store(op.y, images[..., : op.y.shape.channels])
