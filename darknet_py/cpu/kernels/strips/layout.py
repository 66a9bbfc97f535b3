"""Which rows a strip has, and where each of its stages finds them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.pointers import Floats, cast, given
from darknet_py.cpu.pool import FOLLOWS, in_turn
from darknet_py.cpu.steps import Context, Step, parts, round_up
from darknet_py.cpu.target import LINE
from darknet_py.ops import Window
from darknet_py.ops.strips import MOST_REACH
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.scalar.common import inlined

_IN_CACHE = 20 * 1024  # Floats in the widest tensor of a strip.
_FEWEST_ROWS = 3  # Of a strip that shares rows with the next, which are copied or worked on twice.
_TASKS_PER_THREAD = 4
_FOR_STATISTICS = 16  # Threads.
RESERVED = 2 * LINE  # At the start of the scratch, for ``lookahead``.

Sums = Literal["statistics", "gradients"]  # What a chain adds up over its strips.


class Strips(NamedTuple):
    """The rows of a tensor in each strip: ``span`` for its first row of output, ``stride`` for each more."""

    per_image: int
    rows: int  # Of output, in the fullest. The others have one fewer, so that threads get equal shares.
    outputs: int  # The rows of output in an image.
    height: int  # The rows that this tensor has. A strip may reach past them, into padding.
    origin: int = 0
    stride: int = 1
    span: int = 1

    @property
    def most(self) -> int:
        return (self.rows - 1) * self.stride + self.span


class Lines(NamedTuple):
    """Where rows of pixels lie: in a tensor, or if ``data`` is None in the thread's scratch."""

    data: Floats
    offset: int  # In the scratch, which holds only the strip's rows.
    image_step: int
    line_step: int
    pitch: int

    @classmethod
    def of(cls, x: Tensor | None) -> "Lines":
        if x is None:
            return cls(None, 0, 0, 0, 0)
        return cls(x, 0, x.shape.height * x.shape.width * x.pitch, x.shape.width * x.pitch, x.pitch)

    def moved(self, pixels: int) -> "Lines":
        return self._replace(offset=self.offset + pixels * self.pitch)


@inlined
def rows_in(strips: Strips, strip: int) -> tuple[int, int, int]:
    """Return a strip's image, its first row and the row after its last."""
    image, index = divmod(strip, strips.per_image)
    top, bottom = index * strips.outputs // strips.per_image, (index + 1) * strips.outputs // strips.per_image
    return (
        image,
        top * strips.stride + strips.origin,
        (bottom - 1) * strips.stride + strips.origin + strips.span,
    )


@inlined
def rows_taken_over(strips: Strips, strip: int, scratch: Floats) -> int:
    """Count the rows that a strip shares with the one before, if that is still in this thread's scratch."""
    return max(strips.span - strips.stride, 0) if scratch[FOLLOWS] and strip % strips.per_image else 0


@inlined
def line_at(lines: Lines, scratch: Floats, image: int, first: int, row: int) -> Floats:
    if given(lines.data):
        return lines.data + image * lines.image_step + row * lines.line_step
    return cast(scratch, lines.data) + lines.offset + (row - first) * lines.line_step


def merged_pixels(channels: int, width: int) -> int:
    """How many pixels of a few channels fill one vector."""
    return LINE // channels if LINE % channels == 0 and width * channels % LINE == 0 else 1


@dataclass
class Chain:
    """Collects the stages of one op while the op is lowered."""

    context: Context
    output: Strips
    total: int
    each: int  # Strips in a task. Sums have a copy for each task.
    before: list[Step] = field(default_factory=list)
    stages: list[Step] = field(default_factory=list)
    after: list[Step] = field(default_factory=list)
    used: int = RESERVED

    @classmethod
    def over(cls, y: Shape, row_size: int, overlap: int, context: Context, sums: Sums | None) -> "Chain":
        """Start a chain that writes ``y``.

        ``row_size`` is the floats that the widest tensor has for one row of ``y``, and neighbouring strips
        share ``overlap`` rows.
        """
        # Statistics have the same bits on any number of threads, and gradients on up to four.
        threads = {
            None: context.threads,
            "gradients": max(context.threads, 4),
            "statistics": _FOR_STATISTICS,
        }[sums]
        least = _FEWEST_ROWS if overlap else 1
        count = parts(y.height, max(_IN_CACHE // row_size - overlap, least))
        if y.batch < _TASKS_PER_THREAD * threads:
            count = round_up(count * y.batch, threads) // y.batch
        most = parts(y.height, least)
        if count > most:
            count = max(most // threads * threads, min(most, threads))
        strips, total = Strips(count, parts(y.height, count), y.height, y.height), y.batch * count
        return cls(context, strips, total, parts(total, _TASKS_PER_THREAD * threads) if sums else 1)

    @property
    def tasks(self) -> int:
        return parts(self.total, self.each)

    def under(self, window: Window, height: int) -> Strips:
        """The strips of an input of this height, over which the window slides to give the output's."""
        span = (window.height - 1) * window.dilation + 1
        return self.output._replace(height=height, origin=-window.top, stride=window.stride_y, span=span)

    def scratch(self, rows: int, width: int, pitch: int) -> Lines:
        """Reserve rows of scratch, with room for reads past the end by a window or a tile's spare vectors."""
        start = self.used
        self.used = self.used + round_up((rows * width + MOST_REACH) * pitch, LINE) + 5 * LINE
        return Lines(None, start, 0, width * pitch, pitch)

    def add(self, kernel: Kernel, *arguments: object) -> None:
        self.stages.append(Step(kernel, 0, arguments))

    def steps(self) -> list[Step]:
        arguments = None, len(self.stages), self.each, self.total
        return [
            *self.before,
            Step(in_turn, self.tasks, arguments, self.used, stages=tuple(self.stages)),
            *self.after,
        ]
