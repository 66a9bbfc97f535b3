"""How a thread finds its elements. Numba widens integers to 64 bits, so divisions are cut back to 32."""

from typing import NamedTuple

from numba import cuda, int32, uint32

from darknet_py.cuda.kernel import FLOATS, AnyView, View
from darknet_py.cuda.toolchain import as_halves, assembly, member_or_zero
from darknet_py.ops import Window
from darknet_py.ops.tensor import Shape
from darknet_py.scalar.common import Real, inlined

_FLOAT32, _FLOAT16 = FLOATS.index("float32"), FLOATS.index("float16")
_from_float16 = assembly("cvt.f32.f16 $0, $1;", "f", "h", pure=True)
_to_float16 = assembly("cvt.rn.f16.f32 $0, $1;", "h", "f", pure=True)
from_bits = assembly("mov.b32 $0, $1;", "f", "r", pure=True)
_to_bits = assembly("mov.b32 $0, $1;", "r", "f", pure=True)


@inlined
def thread() -> int:
    return int32(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x)


@inlined
def split(index: int, size: int) -> tuple[int, int]:
    """``divmod`` for numbers that are not negative."""
    quotient = int32(uint32(index) // uint32(size))
    return quotient, int32(index - quotient * size)


@inlined
def place_of(pixel: int, height: int, width: int) -> tuple[int, int, int]:
    """Return a pixel's image, row and column."""
    line, column = split(pixel, width)
    image, row = split(line, height)
    return image, row, column


@inlined
def pixel_at(shape: Shape, image: int, row: int, column: int) -> int:
    return int32((image * shape.height + row) * shape.width + column)


@inlined
def read(x: View | AnyView, at: int) -> Real:
    kind = member_or_zero(x, 2)
    if kind == _FLOAT32:
        return x.data[at]
    bits = as_halves(x.data)[at]
    return _from_float16(bits) if kind == _FLOAT16 else from_bits(uint32(bits) << 16)


@inlined
def write(y: View | AnyView, at: int, value: Real, accumulate: bool) -> None:
    kind = member_or_zero(y, 2)
    if accumulate:
        value += read(y, at)
    if kind == _FLOAT32:
        y.data[at] = value
    elif kind == _FLOAT16:
        as_halves(y.data)[at] = _to_float16(value)
    else:  # Older GPUs, for which this is compiled too, have no instruction that rounds to bfloat16.
        bits = _to_bits(value)
        as_halves(y.data)[at] = int32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16 if value == value else 0x7FFF


@inlined
def load(x: View | AnyView, pixel: int, channel: int) -> Real:
    return read(x, int32(pixel * x.pitch + channel))


@inlined
def store(y: View | AnyView, pixel: int, channel: int, value: Real, accumulate: bool) -> None:
    write(y, int32(pixel * y.pitch + channel), value, accumulate)


class Slide(NamedTuple):
    """A window along one axis: tap ``t`` of output ``i`` is input ``i * stride - before + t * dilation``."""

    taps: int
    stride: int
    before: int
    dilation: int
    inputs: int
    outputs: int


def slides(window: Window, x: Shape, y: Shape) -> tuple[Slide, Slide]:
    """Return the window's vertical and horizontal slides."""
    return (
        Slide(window.height, window.stride_y, window.top, window.dilation, x.height, y.height),
        Slide(window.width, window.stride_x, window.left, window.dilation, x.width, y.width),
    )


@inlined
def _steps_to_cover(distance: int, step: int) -> int:
    distance = int32(max(distance, 0))
    return distance if step == 1 else split(distance + step - 1, step)[0]


@inlined
def input_at(slide: Slide, output: int, tap: int) -> int:
    return int32(output * slide.stride - slide.before + tap * slide.dilation)


@inlined
def input_pixel(down: Slide, across: Slide, image: int, row: int, column: int) -> int:
    return int32((image * down.inputs + row) * across.inputs + column)


@inlined
def output_pixel(down: Slide, across: Slide, image: int, row: int, column: int) -> int:
    return int32((image * down.outputs + row) * across.outputs + column)


@inlined
def taps_inside(slide: Slide, output: int) -> tuple[int, int]:
    """The range of this output's taps that fall inside the image."""
    start = input_at(slide, output, 0)
    end = min(slide.taps, _steps_to_cover(slide.inputs - start, slide.dilation))
    return _steps_to_cover(-start, slide.dilation), end


@inlined
def outputs_over(slide: Slide, position: int) -> tuple[int, int]:
    """The range of outputs whose windows span this input."""
    reach = position + slide.before
    first = _steps_to_cover(reach - (slide.taps - 1) * slide.dilation, slide.stride)
    return first, min(slide.outputs, _steps_to_cover(reach + 1, slide.stride))


@inlined
def tap_on(slide: Slide, output: int, position: int) -> int:
    """Return the tap of this output that reads this input, or -1 if dilation steps over the input."""
    distance = int32(position - input_at(slide, output, 0))
    if slide.dilation == 1:
        return distance
    tap, rest = split(distance, slide.dilation)
    return tap if rest == 0 else int32(-1)
