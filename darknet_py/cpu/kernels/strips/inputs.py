"""How the input of a window or a product is brought to a strip's stages."""

from darknet_py import ops
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, Sums, merged_pixels
from darknet_py.cpu.kernels.strips.normalization import add_copy
from darknet_py.cpu.kernels.strips.padding import add_padding
from darknet_py.cpu.steps import Context, round_up
from darknet_py.cpu.target import LINE
from darknet_py.ops.strips import POINTWISE, Activate
from darknet_py.ops.tensor import Shape, Tensor


class PaddedInput:
    """The strip that a window slides over, in the scratch with its padding."""

    def __init__(self, chain: Chain, x: Shape, y: Shape, window: ops.Window, pitch: int) -> None:
        across = (window.width - 1) * window.dilation + 1
        self.chain, self.shape, self.strips = chain, x, chain.under(window, x.height)
        width = max((y.width - 1) * window.stride_x + across, window.left + x.width) + max(-window.left, 0)
        whole = chain.scratch(self.strips.most, width, pitch)
        # A window that starts inside the image leaves pixels before it, which are staged all the same.
        self.whole, self.left = whole, max(window.left, 0)
        self.lines, self.inside = whole.moved(self.left - window.left), whole.moved(self.left)

    def pad(self) -> None:
        add_padding(self.chain, self.strips, self.whole, self.left, self.shape.width)

    def copy(self, source: Lines, prologue: Activate | None = None) -> Lines:
        self.pad()
        add_copy(self.chain, self.strips, source, self.inside, self.shape, prologue)
        return self.lines


def chain_for(x: Shape, y: Shape, window: ops.Window, context: Context, sums: Sums | None) -> Chain:
    row_size = max(window.stride_y * x.width * x.channels, y.width * y.channels)
    overlap = max((window.height - 1) * window.dilation + 1 - window.stride_y, 0)
    return Chain.over(y, row_size, overlap, context, sums)


def as_floats(chain: Chain, strips: Strips, x: Tensor, prologue: Activate | None = None) -> Lines:
    """Stage ``x`` as float32 through its prologue, or return the tensor itself if it needs no change."""
    if not prologue and x.buffer.dtype == "float32":
        return Lines.of(x)
    staged = chain.scratch(strips.most, x.shape.width, x.shape.channels)
    add_copy(chain, strips, Lines.of(x), staged, x.shape, prologue)
    return staged


def for_product(chain: Chain, x: Tensor, y: Shape, window: ops.Window, prologue: Activate | None) -> Lines:
    if window[:6] == POINTWISE[:6]:
        return as_floats(chain, chain.output, x, prologue)
    return PaddedInput(chain, x.shape, y, window, x.shape.channels).copy(Lines.of(x), prologue)


def merging(y: Shape, window: ops.Window, *others: Tensor | None) -> tuple[int, int]:
    """Return how many pixels share a vector in a depthwise layer, and the pitch of its strip."""
    can = window.stride_x == 1 and all(each is None or each.pitch == y.channels for each in others)
    merged = merged_pixels(y.channels, y.width) if can else 1
    return merged, y.channels if merged > 1 or LINE % y.channels == 0 else round_up(y.channels, LINE)
