"""Sums a tensor over several GPUs with NCCL, on the stream that the kernels use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from darknet_py.cuda.backend import CudaBackend
from darknet_py.errors import DarknetError, DeviceError
from darknet_py.ops.tensor import Tensor

_INSTALL = (
    'In a checkout, run pip install ".[nccl12]" or ".[nccl13]", to go with the CUDA extra. It needs Linux.'
)


def load() -> Any:
    try:
        library = import_module("nccl.core")
        import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nccl")  # Or its first call would fail.
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise DeviceError(f"Several GPUs need NCCL, which cannot be loaded ({cause}). {_INSTALL}") from None
    return library


def new_name(library: Any, backend: CudaBackend) -> Any:
    """Make a group's unique id. One rank makes it, and every rank of the group needs it."""
    with _calling(backend):
        return library.get_unique_id()


class Group:
    """An NCCL communicator. Making one waits for all the ranks."""

    def __init__(self, library: Any, backend: CudaBackend, size: int, rank: int, name: Any) -> None:
        self._backend, self._sum = backend, library.SUM
        with _calling(backend):
            self._communicator = library.Communicator.init(size, rank, name)

    def allreduce(self, tensor: Tensor) -> None:
        """Queue a sum over the ranks, in place, in order with the stream's other work. This does not wait."""
        assert tensor.contiguous and tensor.buffer.dtype == "float32"
        driver = self._backend.driver
        with self._backend.lent(tensor) as pointer, _calling(self._backend):
            data = driver.address(pointer), False
            interface = {"version": 3, "shape": (tensor.span,), "typestr": "<f4", "data": data}
            array = SimpleNamespace(__cuda_array_interface__=interface)
            self._communicator.allreduce(array, array, self._sum, stream=driver.stream)

    def close(self) -> None:
        self._backend.synchronize()
        with _calling(self._backend):
            self._communicator.destroy()


@contextmanager
def _calling(backend: CudaBackend) -> Iterator[None]:
    try:
        with backend.driver.current():
            yield
    except DarknetError:
        raise
    except Exception as error:  # Those of nccl4py have no other base in common.
        fix = "Each rank needs a GPU of its own. With NCCL_DEBUG=WARN set, NCCL says more."
        raise DeviceError(f"NCCL failed on {backend.name}: {error}. {fix}") from error
