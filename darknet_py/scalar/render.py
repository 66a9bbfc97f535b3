"""The formulas of ``ops.Render``, on pixels that are packed in words.

Numba widens integers to 64 bits, so every result is cut back: a vector then holds twice as many.
"""

from typing import Any, NamedTuple

import numpy as np

from darknet_py.ops.render import PIECE, PIXEL, UNIT_SCALE
from darknet_py.scalar.common import HALF, F, Memory, inlined
from darknet_py.scalar.random import U, draw

S: Any = np.int32
X, Y = 0, 1


def _word(name: str) -> int:
    assert PIECE.fields
    return PIECE.fields[name][1] // 4


PLACE, COUNT, FIRST, VIEW = map(_word, ("place", "count", "first", "view"))
START, STEP, LOW, HIGH, SOURCE, PITCH = map(_word, ("start", "step", "low", "high", "source", "pitch"))
RECOLOUR, HUE, SATURATION, EXPOSURE = map(_word, ("recolour", "hue", "saturation", "exposure"))
RADIUS, SHARP, NOISE, BLEND = map(_word, ("radius", "sharp", "noise", "blend"))

_EVEN, _ODD, _HALVES = U(0x00FF00FF), U(0xFF00FF00), U(0x00800080)
_PER_CHROMA = 2193  # 2**24 / (255 * 30): a full saturation, and the 30 hues over which a channel fades.


class Sums(NamedTuple):
    """Weighted sums of pixels, with 16 bits for each byte."""

    even: U  # Red and blue.
    odd: U  # Green and alpha.


@inlined
def position(pieces: Memory, axis: int, index: int) -> int:
    """Where a pixel of the view lies in the source. ``axis`` is the piece's first word, plus X or Y."""
    at = np.int64(S(pieces[axis + START])) + (np.int64(index) * S(pieces[axis + STEP]) >> 8)
    return S(min(max(at, S(pieces[axis + LOW])), S(pieces[axis + HIGH])))


@inlined
def mirrored(index: int, side: int) -> int:
    while side > 1 and not 0 <= index < side:
        index = -index if index < 0 else 2 * (side - 1) - index
    return S(index if side > 1 else 0)


@inlined
def weighed(sums: Sums, pixel: U, weight: U) -> Sums:
    return Sums(U(sums.even + U(pixel & _EVEN) * weight), U(sums.odd + U(pixel >> U(8) & _EVEN) * weight))


@inlined
def rounded(sums: Sums) -> U:
    return U(U(sums.even + _HALVES) >> U(8) & _EVEN | U(sums.odd + _HALVES) & _ODD)


@inlined
def between(first: U, second: U, share: U) -> U:
    """Blend two pixels, going ``share`` / 256 of the way from the first to the second."""
    return rounded(weighed(weighed(Sums(U(0), U(0)), first, U(PIXEL - share)), second, share))


@inlined
def _ratio(top: int, bottom: int) -> int:
    """Divide and round, giving 0 for 0 / 0. For numbers this small, IEEE division cannot cross a half."""
    return S(F(S(top)) / F(max(bottom, S(1))) + HALF)


@inlined
def _scaled(value: int, scale: int) -> int:
    return min(S(S(value * scale + UNIT_SCALE // 2) >> 12), S(255))


@inlined
def _channel(value: int, chroma: int, hue: int) -> U:
    """Compute one RGB channel. ``hue`` is below 360, and counts from where this channel starts to fade."""
    hue = S(hue - 180) if hue >= S(180) else hue
    faded = max(min(hue, S(120 - hue), S(30)), S(0))
    return U(value - (S(chroma * faded + 2048) >> 12))


@inlined
def recoloured(pixel: U, shift: int, saturation: int, exposure: int) -> U:
    red, green, blue = S(pixel & U(255)), S(pixel >> U(8) & U(255)), S(pixel >> U(16) & U(255))
    value = max(red, green, blue)
    spread = S(value - min(red, green, blue))
    not_red = S(blue - red + 2 * spread) if value == green else S(red - green + 4 * spread)
    sixths = S(green - blue + 6 * spread) if value == red else not_red
    hue = _ratio(30 * sixths, spread)
    hue = S(hue - 180) if hue >= S(180) else hue
    hue = max(min(S(hue + shift), S(255)), S(0))
    hue = S(hue - 180) if hue >= S(180) else hue
    strength, value = _scaled(_ratio(255 * spread, value), saturation), _scaled(value, exposure)
    chroma = S(S(value * strength * _PER_CHROMA + 2048) >> 12)
    new_red, new_green = _channel(value, chroma, S(hue + 150)), _channel(value, chroma, S(hue + 90))
    new_blue = _channel(value, chroma, S(hue + 30))
    return U(new_red | new_green << U(8) | new_blue << U(16) | pixel & U(0xFF000000))


@inlined
def noisy(pixel: U, amounts: Memory, key: U, index: int) -> U:
    """Add noise to a pixel. ``index`` is the pixel's number within the view."""
    result = U(0)
    for byte in range(4):
        amount = amounts[draw(key, 4 * index + byte) >> U(20)]
        result = U(result | min(U((pixel >> U(8 * byte) & U(255)) + amount), U(255)) << U(8 * byte))
    return result
