"""Renders training images, a band of rows at a time. The inner loops are left for LLVM to vectorise."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from darknet_py import ops
from darknet_py.cpu.compiler import specialised
from darknet_py.cpu.pointers import I32, I64, POINTERS, Bytes, Counters, Floats, emitter
from darknet_py.cpu.pool import KERNEL_TYPE
from darknet_py.cpu.simd import call
from darknet_py.cpu.steps import Context, Step, lowers, parts
from darknet_py.ops.render import PIECE_WORDS, PIXEL
from darknet_py.scalar import render as r
from darknet_py.scalar.common import inlined
from darknet_py.scalar.random import U
from darknet_py.scalar.render import S, Sums, X, Y

Wide: Any = np.int64
_BAND = 32  # Rows. A blur samples its radius beyond them on both sides.
_ROWS = 7  # Of scratch memory, for ``_sample``.
_RUN = 32  # Pixels: two of the widest vectors.
_NO_ROW = 2**32 - 1


class _Canvas(NamedTuple):
    data: Bytes
    height: int
    width: int
    channels: int


class _Effects(NamedTuple):
    """The tables of blur and noise."""

    gaussians: Counters
    taps: int
    sharp: Counters
    rectangles: int
    noise: Counters


@intrinsic
def _as_words(typer: Any, memory: Any) -> tuple:
    return emitter(POINTERS[Counters], (memory,), lambda builder, at: builder.bitcast(at, I32.as_pointer()))


@intrinsic
def _copy_pair(typer: Any, target: Any, source: Any) -> tuple:
    """Copies two words as one."""

    def emit(builder: ir.IRBuilder, *pointers: ir.Value) -> None:
        to, start = (builder.bitcast(each, I64.as_pointer()) for each in pointers)
        builder.store(builder.load(start, align=4), to, align=4)

    return emitter(types.void, (target, source), emit)


@intrinsic
def _prefetch(typer: Any, memory: Any) -> tuple:
    def emit(builder: ir.IRBuilder, value: ir.Value) -> None:
        address = builder.bitcast(value, ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return emitter(types.void, (memory,), emit)


@inlined
def _padded(count: int) -> int:
    """Round up to whole vectors, since a scalar tail would take as long as the rest of the row."""
    return (count + _RUN - 1) // _RUN * _RUN


@inlined
def _across(pixels: Counters, ahead: int, rows: Counters, count: int, out: Counters) -> None:
    """Interpolate a row of the source horizontally, and prefetch the row that is ``ahead`` words on."""
    taps = rows + count
    for x in range(count):
        left = pixels + (rows[x] >> U(8))  # The word after the last is read too, with a weight of 0.
        _copy_pair(taps + 2 * x, left)
        _prefetch(left + ahead)
    for x in range(count):
        out[x] = r.between(taps[2 * x], taps[2 * x + 1], U(rows[x] & U(255)))


@inlined
def _sample(sources: Counters, piece: Counters, row: int, rows: Counters, count: int, out: Counters) -> None:
    """Sample one row of the view from its source.

    ``rows`` holds the columns' positions, room for their taps, the last even and odd rows that were
    interpolated across, and the numbers of those two.
    """
    down, pitch = r.position(piece, Y, row), Wide(piece[r.PITCH])
    upper, share, kept = down >> 8, U(down & 255), rows + 5 * count
    lower = upper + (share > 0)
    ahead = ((r.position(piece, Y, row + 2) >> 8) - upper) * pitch
    for line in range(upper, lower + 1):
        if kept[line & 1] != line:
            kept[line & 1] = line
            pixels = sources + (Wide(piece[r.SOURCE]) + line * pitch)
            _across(pixels, ahead, rows, count, rows + (3 + (line & 1)) * count)
    above, below = rows + (3 + (upper & 1)) * count, rows + (3 + (lower & 1)) * count
    for x in range(count):
        out[x] = r.between(above[x], below[x], share)
    if piece[r.RECOLOUR]:
        hue, saturation, exposure = S(piece[r.HUE]), S(piece[r.SATURATION]), S(piece[r.EXPOSURE])
        rest = out + count // 2
        for x in range(count // 2):  # Two at once, since each is one long chain of dependent steps.
            out[x], rest[x] = (
                r.recoloured(out[x], hue, saturation, exposure),
                r.recoloured(rest[x], hue, saturation, exposure),
            )


@inlined
def _blur(x: Counters, stride: int, weights: Counters, taps: int, count: int, rows: Counters) -> None:
    """Blur ``x`` along one axis into the first of three ``rows``. ``x`` may be that row."""
    even, odd = rows + count, rows + 2 * count
    for at in range(2 * count):
        even[at] = 0
    for tap in range(taps):
        pixels, weight = x + tap * stride, weights[tap]
        for at in range(count):
            even[at], odd[at] = r.weighed(Sums(even[at], odd[at]), pixels[at], weight)
    for at in range(count):
        rows[at] = r.rounded(Sums(even[at], odd[at]))


@inlined
def _blurred(
    strip: Counters, piece: Counters, index: int, row: int, effects: _Effects, rows: Counters
) -> Counters:
    """Return a blurred row of piece ``index``. ``strip`` is the first sampled row that the blur reads."""
    radius, first, count = S(piece[r.RADIUS]), S(piece[r.FIRST]), Wide(piece[r.COUNT])
    wide, weights = _padded(count + 2 * radius), effects.gaussians + radius * effects.taps
    line, sharp = rows + wide, strip + (radius * wide + radius)
    _blur(strip, wide, weights, 2 * radius + 1, wide, rows)
    _blur(rows, 1, weights, 2 * radius + 1, count, line)
    for number in range(S(piece[r.SHARP])):
        box = effects.sharp + 4 * (index * effects.rectangles + number)
        if S(box[1]) <= row < S(box[3]):
            for x in range(max(S(box[0]) - first, 0), min(S(box[2]) - first, count)):
                line[x] = sharp[x]
    return line


@inlined
def _add_noise(line: Counters, piece: Counters, row: int, amounts: Counters) -> None:
    key, before = piece[r.NOISE], row * S(piece[r.VIEW]) + S(piece[r.FIRST])
    for x in range(S(piece[r.COUNT])):
        line[x] = r.noisy(line[x], amounts, key, before + x)


@inlined
def _unpack(words: Counters, count: int, channels: int, out: Bytes) -> None:
    if channels == 3:
        for at in range(count):
            word = words[at]
            out[3 * at], out[3 * at + 1], out[3 * at + 2] = word, word >> U(8), word >> U(16)
    elif channels == 4:
        whole = _as_words(out)
        for at in range(count):
            whole[at] = words[at]
    else:
        for byte in range(channels):
            for at in range(count):
                out[at * channels + byte] = words[at] >> U(8 * byte)


@specialised
def _render(has_effects: bool) -> Callable[..., None]:
    def render(
        task: int,
        scratch: Floats,
        sources: Counters,
        pieces: Counters,
        each: int,
        effects: _Effects,
        y: _Canvas,
    ) -> None:
        image, top = divmod(task, (y.height + _BAND - 1) // _BAND)
        top *= _BAND
        bottom, band = min(top + _BAND, y.height), _as_words(scratch)
        rows = band + _BAND * y.width
        strip = rows + _ROWS * (y.width + effects.taps + _RUN)
        for at in range((bottom - top) * y.width):
            band[at] = 0
        for index in range(image * each, (image + 1) * each):
            piece = pieces + index * PIECE_WORDS
            place, count, radius = Wide(piece[r.PLACE + Y]), S(piece[r.COUNT]), S(piece[r.RADIUS])
            start, end = max(top, place), min(bottom, place + S(piece[r.COUNT + Y]))
            if start >= end or not count:
                continue
            wide, first_row = _padded(count + 2 * radius), S(piece[r.FIRST + Y]) + start - place
            for x in range(wide):
                column = S(piece[r.FIRST]) + x - radius
                rows[x] = r.position(piece, X, r.mirrored(column, S(piece[r.VIEW])) if radius else column)
            rows[5 * wide] = rows[5 * wide + 1] = _NO_ROW
            for at in range(end - start + 2 * radius):
                row = r.mirrored(first_row + at - radius, S(piece[r.VIEW + Y]))
                _sample(sources, piece, row, rows, wide, strip + at * wide)
            for at in range(end - start):
                line, out = strip + at * wide, band + ((start - top + at) * y.width + S(piece[r.PLACE]))
                if has_effects:
                    if radius:
                        line = _blurred(line, piece, index, first_row + at, effects, rows)
                    if piece[r.NOISE]:
                        _add_noise(line, piece, first_row + at, effects.noise)
                if piece[r.BLEND]:
                    for x in range(count):
                        out[x] = r.between(out[x], line[x], U(PIXEL // 2))
                else:
                    for x in range(count):
                        out[x] = line[x]
        out_bytes = y.data + (image * y.height + top) * y.width * y.channels
        _unpack(band, (bottom - top) * y.width, y.channels, out_bytes)

    return render


@lowers(ops.Render)
def _lower(op: ops.Render, context: Context) -> Iterator[Step]:
    scene, (images, *size) = op.scene, op.y.shape
    taps, rectangles = (
        (scene.gaussians.shape.channels, scene.sharp.shape.width)
        if scene.gaussians and scene.sharp
        else (0, 0)
    )
    effects = _Effects(scene.gaussians, taps, scene.sharp, rectangles, scene.noise)
    yield _step(scene.sources, scene.pieces, images, scene.pieces.shape.width, effects, _Canvas(op.y, *size))


def render_piece(
    source: np.ndarray,
    piece: np.ndarray,
    gaussians: np.ndarray | None,
    sharp: np.ndarray | None,
    noise: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """Render one piece by itself into the words ``out``, on the calling thread and without the GIL."""
    effects = _Effects(gaussians, 0 if gaussians is None else gaussians.shape[1], sharp, 0, noise)
    width, height = piece["count"][0].tolist()
    step = _step(source, piece, 1, 1, effects, _Canvas(out, height, width, 4))

    def resolve(kind: Any, value: Any) -> Any:
        return value if kind not in POINTERS else 0 if value is None else value.ctypes.data

    words = np.array([*step.kernel.words(step.arguments, resolve)])
    scratch = np.empty(step.scratch, np.float32)
    run, addresses = KERNEL_TYPE(step.kernel.address), (scratch.ctypes.data, words.ctypes.data)
    for task in range(step.tasks):
        run(task, *addresses)


def _step(sources: Any, pieces: Any, images: int, each: int, effects: _Effects, y: _Canvas) -> Step:
    kernel = _render(effects.gaussians is not None or effects.noise is not None)
    scratch = (2 * _BAND + _ROWS + effects.taps) * (y.width + effects.taps + _RUN)
    return Step(kernel, images * parts(y.height, _BAND), (sources, pieces, each, effects, y), scratch)
