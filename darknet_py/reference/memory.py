"""The reference back end's buffers, and the table of the functions that do its ops."""

from collections.abc import Callable
from typing import Any, get_type_hints
from weakref import WeakKeyDictionary

import numpy as np

from darknet_py.ops import Op
from darknet_py.ops.tensor import Buffer, Tensor


class Memory:
    """One flat array for each buffer. Floats of every size are held as float64."""

    def __init__(self) -> None:
        self._arrays: WeakKeyDictionary[Buffer, np.ndarray] = WeakKeyDictionary()

    def flat(self, buffer: Buffer) -> np.ndarray:
        if buffer not in self._arrays:
            array = np.zeros(buffer.size, "float64" if "float" in buffer.dtype else buffer.dtype)
            if buffer.initial is not None:
                array[:] = buffer.initial
            self._arrays[buffer] = array
        return self._arrays[buffer]

    def __getitem__(self, tensor: Tensor) -> np.ndarray:
        """Return a writable view of the tensor."""
        return tensor.view_of(self.flat(tensor.buffer)[tensor.offset :])

    def vector(self, tensor: Tensor) -> np.ndarray:
        """A flat view of a contiguous tensor."""
        assert tensor.contiguous
        return self.flat(tensor.buffer)[tensor.offset : tensor.offset + tensor.shape.size]

    def store(self, tensor: Tensor, values: np.ndarray, accumulate: bool = False) -> None:
        assert values.shape == tensor.shape, f"{values.shape} does not fit {tensor}"
        self[tensor][...] = self[tensor] + values if accumulate else values


Kernel = Callable[[Any, Memory], None]
KERNELS: dict[type[Op], Kernel] = {}


def kernel(function: Kernel) -> Kernel:
    """Registers a function for the class that its ``op`` argument is annotated with."""
    KERNELS[get_type_hints(function)["op"]] = function
    return function
