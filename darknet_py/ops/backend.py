"""What a back end must do. ``runtime.devices`` picks one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from darknet_py.ops import Op, Render
from darknet_py.ops.render import Scenes
from darknet_py.ops.tensor import Buffer, DType, Tensor


class Program(ABC):
    """Ops made ready to run. It keeps the buffers that they use alive."""

    kernels: Sequence[str]  # For each op, the name of the kernel or kernels that do it.
    workspace: int = 0  # The size of its working memory. Later programs share that, or take a larger one.

    @abstractmethod
    def run(self) -> None:
        """Run all the ops in order. A later ``read`` sees the result."""

    @abstractmethod
    def profile(self) -> list[float]:
        """Run all the ops, and return the seconds that each took."""

    def refresh(self) -> None:  # noqa: B027
        """Tell a program compiled with ``constant_weights`` that the weights have changed."""


class Backend(ABC):
    """Gives a buffer memory when it is first used, and frees that when the buffer is collected."""

    name: str
    half: DType | None = None  # The 16-bit type that plans for it are to use, if any.
    in_strips = False  # It does the ops of ``ops.strips``, and not those for tensor cores.

    @abstractmethod
    def compile(self, ops: Sequence[Op], constant_weights: bool = False) -> Program:
        """Prepare the ops.

        With ``constant_weights``, what a ``Conv`` derives from its weights may be kept.
        """

    @abstractmethod
    def upload(self, buffer: Buffer, start: int, values: np.ndarray) -> None:
        """Copy the flat ``values`` into the buffer from element ``start`` on, converting their type."""

    @abstractmethod
    def download(self, buffer: Buffer, start: int, count: int) -> np.ndarray:
        """A new flat array with a copy of these elements."""

    def prepare(self, ops: Sequence[Op]) -> None:  # noqa: B027
        """Compile the kernels of many programs to come, which keeps more cores busy than each would."""

    def free_bytes(self) -> int | None:
        """The memory that buffers may still take, if that is known."""
        return None

    def exchange(
        self, program: Program, inputs: Mapping[Tensor, np.ndarray], results: Sequence[Tensor]
    ) -> list[np.ndarray]:
        """Write the inputs, run, and read the results. Ops that come after those may still be running."""
        for tensor, values in inputs.items():
            self.write(tensor, values)
        program.run()
        return [self.read(result) for result in results]

    def render(self, images: Scenes, first: int = 0) -> np.ndarray:
        """Render the mini-batch that starts with image ``first``, and return its bytes."""
        y = Tensor.new("images", images.mini_batch, "uint8")
        return self.exchange(self.compile([Render(images.scene, y)]), images.inputs(first), [y])[0]

    def synchronize(self) -> None:  # noqa: B027
        """Wait for all that has been started. Only a timing needs this, since ``read`` waits by itself."""

    def write(self, tensor: Tensor, values: np.ndarray) -> None:
        assert tensor.contiguous and values.size == tensor.shape.size
        self.upload(tensor.buffer, tensor.offset, values.reshape(-1))

    def read(self, tensor: Tensor) -> np.ndarray:
        return tensor.view_of(self.download(tensor.buffer, tensor.offset, tensor.span))
