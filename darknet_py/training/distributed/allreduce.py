"""Adds a tensor up over the ranks, where it lies."""

from collections.abc import Callable
from typing import NamedTuple

from darknet_py.ops.backend import Backend
from darknet_py.ops.tensor import Tensor
from darknet_py.training.distributed.communicator import Team


class Adder(NamedTuple):
    """An all-reduce for one back end's tensors."""

    add_up: Callable[[Tensor], None]
    close: Callable[[], None] = lambda: None


def open_adder(team: Team, backend: Backend) -> Adder:
    """All ranks must call this, with back ends of one kind."""
    if backend.name == "reference":

        def by_copy(tensor: Tensor) -> None:
            team.add_up(values := backend.read(tensor))
            backend.write(tensor, values)

        return Adder(by_copy)
    if backend.name == "cpu":
        from darknet_py.cpu.backend import CpuBackend

        assert isinstance(backend, CpuBackend)
        return Adder(lambda tensor: team.add_up(backend.array(tensor.buffer)[tensor.offset :][: tensor.span]))

    from darknet_py.cuda import nccl
    from darknet_py.cuda.backend import CudaBackend

    assert isinstance(backend, CudaBackend)
    with team.together():
        if backend.name == "emulator":
            from darknet_py.cuda.emulator.nccl import stand_in

            library = stand_in(team.add_up)
        else:
            library = nccl.load()
        name = nccl.new_name(library, backend) if team.leads else None
    group = nccl.Group(library, backend, team.size, team.rank, team.from_first(name))
    return Adder(group.add_up, group.close)
