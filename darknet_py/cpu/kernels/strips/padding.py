"""The zeros around a strip in the scratch, and the rows that it takes over from the strip before."""

from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, rows_in, rows_taken_over
from darknet_py.cpu.pointers import Floats
from darknet_py.cpu.simd import full, load, store, store_first
from darknet_py.cpu.target import LINE
from darknet_py.scalar.common import inlined


@inlined
def _clear(target: Floats, count: int) -> None:
    for at in range(0, count - LINE, LINE):
        store(target + at, full(LINE, 0))
    if count >= LINE:
        store(target + (count - LINE), full(LINE, 0))
    else:
        store_first(target, full(LINE, 0), count)


@inlined
def _move(source: Floats, target: Floats, count: int) -> None:
    """Move values to an earlier address. The source and the target may overlap."""
    for at in range(0, count, LINE):
        store_first(target + at, load(source + at, LINE), count - at)


@Kernel
def _pad(strip: int, scratch: Floats, strips: Strips, y: Lines, left: int, right: int) -> None:
    """Moves up the rows that a strip takes over, and clears the padding of its new ones.

    That is a whole row outside the image, and inside it what is before ``left`` or from ``right`` on.
    """
    image, first, end = rows_in(strips, strip)
    kept, start = rows_taken_over(strips, strip, scratch), scratch + y.offset
    _move(start + (first - rows_in(strips, strip - 1)[1]) * y.line_step, start, kept * y.line_step)
    for row in range(first + kept, end):
        line = line_at(y, scratch, image, first, row)
        _clear(line, left if 0 <= row < strips.height else right)
        _clear(line + right, y.line_step - right)


def add_padding(chain: Chain, strips: Strips, y: Lines, left: int, width: int) -> None:
    """Add the stage that clears the padding around the ``width`` pixels from ``left`` on."""
    chain.add(_pad, strips, y, left * y.pitch, (left + width) * y.pitch)
