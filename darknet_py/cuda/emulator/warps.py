"""The instructions that a warp's 32 lanes do together: ``ldmatrix`` and ``mma``.

Both work on 8x8 matrices of 16-bit values, one to a register: lane ``4 * row + pair`` holds columns
``2 * pair`` and ``2 * pair + 1`` of its row.
"""

import numpy as np

from darknet_py.cuda.emulator.arithmetic import Value
from darknet_py.cuda.emulator.ptx import Fault
from darknet_py.ops.tensor import DType, from_stored

_PRODUCTS: dict[str, tuple[DType, int]] = {
    "sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32": ("bfloat16", 16),
    "sync.aligned.m16n8k8.row.col.f32.f16.f16.f32": ("float16", 8),
}


def product_form(modifiers: tuple[str, ...]) -> tuple[DType, int]:
    """The factors' type, and the terms in each sum."""
    if (form := ".".join(modifiers)) not in _PRODUCTS:
        raise Fault("not modelled")
    return _PRODUCTS[form]


def check_whole(active: Value) -> None:
    if active.ndim and active.shape[-1] > 1:
        lanes = active.reshape(-1, 32)
        if (lanes != lanes[:, :1]).any():
            raise Fault("only part of a warp reaches an instruction that needs all of it")


def deal_matrices(rows: Value, transposed: bool) -> Value:
    """Deal out matrices.

    Lane ``8 * matrix + row`` named a row, whose words are ``rows[:, block, thread]``.
    """
    words = rows.reshape(4, -1, 4, 8).transpose(2, 1, 3, 0)  # matrix, warp, row, pair
    if transposed:
        values = np.ascontiguousarray(words).view(np.uint16)
        words = np.ascontiguousarray(values.swapaxes(2, 3)).view(np.uint32)
    return words.reshape(rows.shape)


def deal_sums(products: Value, shape: tuple[int, ...]) -> Value:
    """Deal a warp's 16x8 sums to four registers: a lane's two columns in the upper half, then the lower."""
    return products.reshape(-1, 2, 32, 2).transpose(1, 3, 0, 2).astype(np.float32, "C").reshape(4, *shape)


class Factors:
    """The matrices that registers hold. Each takes part in several products, so it is put together once."""

    def __init__(self) -> None:
        self._known: dict[tuple[tuple[str, ...], bool], tuple[list[Value], np.ndarray]] = {}

    def matrix(
        self, registers: dict[str, Value], names: tuple[str, ...], dtype: DType, shape: tuple, left: bool
    ) -> np.ndarray:
        """Assemble each warp's factor, which is 16 x depth on the left and depth x 8 on the right."""
        words, known = [registers[name] for name in names], self._known.get((names, left))
        if known and all(old is new for old, new in zip(known[0], words, strict=True)):
            return known[1]
        bits = np.stack([np.broadcast_to(word, shape) for word in words]).view(np.uint16)
        # In float64 the sums are all but exact, so they do not depend on the CPU's matrix routines.
        values, warps = from_stored(bits, dtype).astype(np.float64), bits[0].size // 64
        if left:  # The registers go down first, and then along the terms.
            matrix = values.reshape(-1, 2, warps, 8, 8).transpose(2, 1, 3, 0, 4).reshape(warps, 16, -1)
        else:  # A register's rows are the factor's columns.
            matrix = np.ascontiguousarray(values.reshape(-1, warps, 8, 8).transpose(1, 0, 3, 2))
            matrix = matrix.reshape(warps, -1, 8)
        self._known[names, left] = words, matrix
        return matrix
