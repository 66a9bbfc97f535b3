"""Renders training images, with a thread for each pixel. A blur first leaves its views in scratch memory."""

from typing import NamedTuple

from numba import int32

from darknet_py import ops
from darknet_py.cuda.kernel import BytesOut, Kernel, Words, WordsOut
from darknet_py.cuda.kernels.indexing import place_of, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.ops.render import PIECE_WORDS, PIXEL
from darknet_py.ops.tensor import Shape
from darknet_py.scalar import render as r
from darknet_py.scalar.common import Memory, inlined
from darknet_py.scalar.random import U
from darknet_py.scalar.render import Sums, X, Y


class Blur(NamedTuple):
    """A blur's tables and working memory.

    The planes hold each piece as it is sampled, with its radius around it, and then as blurred down.
    """

    sampled: Words
    blurred: Words
    height: int
    width: int
    gaussians: Words
    taps: int
    sharp: Words
    rectangles: int


@inlined
def _sample(sources: Memory, pieces: Memory, piece: int, row: int, column: int) -> U:
    across, down = r.position(pieces, piece + X, column), r.position(pieces, piece + Y, row)
    right, lower = U(across & 255), U(down & 255)
    pitch = int32(pieces[piece + r.PITCH])
    above = int32(int32(pieces[piece + r.SOURCE]) + (down >> 8) * pitch + (across >> 8))
    below, beside = int32(above + (pitch if lower else 0)), int32(right != 0)
    first = r.between(sources[above], sources[above + beside], right)
    pixel = r.between(first, r.between(sources[below], sources[below + beside], right), lower)
    if not pieces[piece + r.RECOLOUR]:
        return pixel
    scales = int32(pieces[piece + r.SATURATION]), int32(pieces[piece + r.EXPOSURE])
    return r.recoloured(pixel, int32(pieces[piece + r.HUE]), scales[0], scales[1])


@inlined
def _blurred(x: Memory, first: int, stride: int, radius: int, blur: Blur) -> U:
    sums = Sums(U(0), U(0))
    for tap in range(2 * radius + 1):
        sums = r.weighed(sums, x[first + tap * stride], blur.gaussians[radius * blur.taps + tap])
    return r.rounded(sums)


@inlined
def _is_sharp(blur: Blur, index: int, count: int, row: int, column: int) -> bool:
    found = False
    for number in range(count):
        box = int32(4 * (index * blur.rectangles + number))
        inside = int32(blur.sharp[box]) <= column < int32(blur.sharp[box + 2])
        found |= inside and int32(blur.sharp[box + 1]) <= row < int32(blur.sharp[box + 3])
    return found


@Kernel
def sample_for_blur(count: int, sources: Words, pieces: Words, height: int, width: int, y: WordsOut) -> None:
    if thread() < count:
        index, row, column = place_of(thread(), height, width)
        piece = int32(index * PIECE_WORDS)
        radius = int32(pieces[piece + r.RADIUS])
        rows, columns = int32(pieces[piece + r.COUNT + Y]), int32(pieces[piece + r.COUNT])
        if radius and rows and columns and row < rows + 2 * radius and column < columns + 2 * radius:
            top, left = int32(pieces[piece + r.FIRST + Y]) - radius, int32(pieces[piece + r.FIRST]) - radius
            row = r.mirrored(top + row, int32(pieces[piece + r.VIEW + Y]))
            column = r.mirrored(left + column, int32(pieces[piece + r.VIEW]))
            y[thread()] = _sample(sources, pieces, piece, row, column)


@Kernel
def blur_down(count: int, pieces: Words, blur: Blur, y: WordsOut) -> None:
    if thread() < count:
        index, row, column = place_of(thread(), blur.height, blur.width)
        piece = int32(index * PIECE_WORDS)
        radius = int32(pieces[piece + r.RADIUS])
        rows, columns = int32(pieces[piece + r.COUNT + Y]), int32(pieces[piece + r.COUNT])
        if radius and columns and row < rows and column < columns + 2 * radius:
            y[thread()] = _blurred(blur.sampled, thread(), blur.width, radius, blur)


@Kernel
def render(
    count: int, sources: Words, pieces: Words, each: int, blur: Blur, noise: Words, y: BytesOut, shape: Shape
) -> None:
    if thread() >= count:
        return
    image, y_row, y_column = place_of(thread(), shape.height, shape.width)
    result = U(0)
    for index in range(image * each, (image + 1) * each):
        piece = int32(index * PIECE_WORDS)
        down, across = U(y_row - pieces[piece + r.PLACE + Y]), U(y_column - pieces[piece + r.PLACE])
        if down >= pieces[piece + r.COUNT + Y] or across >= pieces[piece + r.COUNT]:
            continue
        row, column = int32(pieces[piece + r.FIRST + Y] + down), int32(pieces[piece + r.FIRST] + across)
        radius = int32(pieces[piece + r.RADIUS])
        if radius and not _is_sharp(blur, index, int32(pieces[piece + r.SHARP]), row, column):
            first = int32((index * blur.height + int32(down)) * blur.width + int32(across))
            pixel = _blurred(blur.blurred, first, 1, radius, blur)
        else:
            pixel = _sample(sources, pieces, piece, row, column)
        key = pieces[piece + r.NOISE]
        if key:
            pixel = r.noisy(pixel, noise, key, row * int32(pieces[piece + r.VIEW]) + column)
        result = r.between(result, pixel, U(PIXEL // 2)) if pieces[piece + r.BLEND] else pixel
    for byte in range(shape.channels):
        y[thread() * shape.channels + byte] = result >> U(8 * byte)


@lower.register
def _render(op: ops.Render, scratch: Scratch) -> Launches:
    scene, shape, each = op.scene, op.y.shape, op.scene.pieces.shape.width
    blur = Blur(None, None, 0, 0, None, 0, None, 0)
    if scene.gaussians and scene.sharp:
        taps = scene.gaussians.shape.channels
        planes = Shape(shape.batch * each, shape.height + taps, shape.width + taps, 1)
        sampled, blurred = scratch.take(planes, "uint32"), scratch.take(planes, "uint32")
        blur = Blur(
            sampled, blurred, *planes[1:3], scene.gaussians, taps, scene.sharp, scene.sharp.shape.width
        )
        yield sample_for_blur.over(planes.size, scene.sources, scene.pieces, *planes[1:3], sampled)
        yield blur_down.over(planes.size, scene.pieces, blur._replace(blurred=None), blurred)
    yield render.over(shape.pixels, scene.sources, scene.pieces, each, blur, scene.noise, op.y, shape)
