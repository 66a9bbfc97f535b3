"""Which channels of a temporary buffer a tensor covers, as the bits of an integer."""

from darknet_py.ops.tensor import Tensor

ALL = -1


def channel_bits(tensor: Tensor) -> int:
    """Return the tensor's channels as bits, or ``ALL`` if it is not a slice of channels."""
    channels = tensor.shape.channels
    if tensor.pitch == channels:
        return ALL
    return ((1 << channels) - 1) << tensor.offset


def runs(bits: int) -> list[tuple[int, int]]:
    """The first channel and the length of each run of set bits."""
    found = []
    while bits:
        first = (bits & -bits).bit_length() - 1
        length = ((bits >> first) + 1 & ~(bits >> first)).bit_length() - 1
        found.append((first, length))
        bits &= ~(((1 << length) - 1) << first)
    return found
