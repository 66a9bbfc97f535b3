"""Adds a tensor up over the ranks, where it lies."""

from collections.abc import Callable
from typing import NamedTuple

from darknet_py.ops.backend import Backend
from darknet_py.ops.tensor import Tensor
from darknet_py.training.distributed.communicator import Communicator


class Reducer(NamedTuple):
    """An all-reduce for one back end's tensors."""

    allreduce: Callable[[Tensor], None]
    close: Callable[[], None] = lambda: None


def open_reducer(comm: Communicator, backend: Backend) -> Reducer:
    """Choose the all-reduce for this back end. All ranks must call this, with back ends of one kind."""
    if backend.name == "reference":

        def by_copy(tensor: Tensor) -> None:
            comm.allreduce(values := backend.read(tensor))
            backend.write(tensor, values)

        return Reducer(by_copy)
    if backend.name == "cpu":
        from darknet_py.cpu.backend import CpuBackend

        assert isinstance(backend, CpuBackend)
        return Reducer(
            lambda tensor: comm.allreduce(backend.array(tensor.buffer)[tensor.offset :][: tensor.span])
        )

    from darknet_py.cuda import nccl
    from darknet_py.cuda.backend import CudaBackend

    assert isinstance(backend, CudaBackend)
    with comm.collective():
        if backend.name == "emulator":
            from darknet_py.cuda.emulator.nccl import stand_in

            library = stand_in(comm.allreduce)
        else:
            library = nccl.load()
        name = nccl.new_name(library, backend) if comm.is_root else None
    group = nccl.Group(library, backend, comm.size, comm.rank, comm.bcast(name))
    return Reducer(group.allreduce, group.close)
