"""One iteration on several ranks: each runs some of the subdivisions, and one sum joins what they found."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from darknet_py import ops
from darknet_py.ops.backend import Backend
from darknet_py.ops.normalization import ROLLING_RATE
from darknet_py.ops.tensor import Tensor, vector
from darknet_py.plan.build import Request
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import HeadReport, Images, Solver
from darknet_py.training.distributed.communicator import Communicator
from darknet_py.training.interrupts import STOP_SIGNALS, StopRequest

_FLAGS = len(STOP_SIGNALS) + 1  # The last is for ``Communicator.has_warnings``.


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


def broadcast_tensors(comm: Communicator, model: Model, tensors: list[Tensor]) -> None:
    """Copy these tensors of a model from the first rank to the others."""
    for tensor in tensors if comm.size > 1 else ():
        values = comm.bcast(model.backend.read(tensor) if comm.is_root else None)
        if values is not None and not comm.is_root:
            model.backend.write(tensor, values)
    model.weights_changed()


class DistributedSolver(Solver):
    """A solver that sums its gradients with those of the other ranks.

    ``step`` takes the arrays of the whole batch, and reads only the images of this rank's ``part``.

    What is summed is one buffer: the gradients, how far the rolling statistics moved, and some notes, which
    are the heads' totals of each subdivision and the flags. Then every rank makes the same update.
    """

    def __init__(self, model: Model, comm: Communicator, stop: StopRequest) -> None:
        parameters, architecture = model.parameters, model.architecture
        self.comm, self.part = comm, comm.shard(architecture.net.subdivisions)
        self._stop = stop
        self._totals_shape = architecture.net.subdivisions, len(architecture.heads), len(ops.Total)
        trained, rolling = parameters.trained.shape, parameters.rolling.shape
        notes = vector(int(np.prod(self._totals_shape)) + _FLAGS)
        self._summed = Tensor.new("gradients", vector(trained.size + rolling.size + notes.size))
        parameters.gradients = self._summed.window(0, trained)  # Before any plan has seen the old one.
        self._moves = self._summed.window(trained.size, rolling)
        self._notes = self._summed.window(trained.size + rolling.size, notes)
        self._reducer: Reducer | None = None
        super().__init__(model)

    @property
    def summed_bytes(self) -> int:
        return 4 * self._summed.shape.size

    def connect(self) -> None:
        """Make every rank's weights and optimiser those of the first, and get ready to sum."""
        model, comm = self.model, self.comm
        model.ensure_values()
        kept = [tensor for name, tensor in self.buffers.items() if name != "gradients"]
        kept += [model.loss_scale] if model.loss_scale else []
        broadcast_tensors(comm, model, [model.parameters.trained, model.parameters.rolling, *kept])
        model.seen, self.averaging = comm.bcast((model.seen, self.averaging))
        self._reducer = open_reducer(comm, model.backend)

    def close(self) -> None:
        if self._reducer:
            self._reducer.close()
        self._reducer = None

    def _accumulate_all(self, request: Request, images: Images, truth: np.ndarray) -> list[list[HeadReport]]:
        assert self._reducer
        model, size = self.model, request.shape.batch
        # Gradients that wait for their update, as with dont_update, are already a sum. One rank keeps them.
        if not self.comm.is_root:
            self._run("forget", lambda: [ops.Fill(model.parameters.gradients)])
        totals = np.zeros(self._totals_shape)
        for index in self.part:
            totals[index] = [head.totals for head in self._accumulate(request, images, truth, index * size)]
        if not self.part:
            model.set_clock()  # For the update.
        self._run("before the sum", lambda: self._weighed_moves(request))
        flags = [*(self._stop.signal == number for number in STOP_SIGNALS), self.comm.has_warnings]
        model.backend.write(self._notes, np.append(totals, flags))
        self._reducer.allreduce(self._summed)
        self._run("after the sum", self._moved)

        notes = model.backend.read(self._notes).ravel().astype(np.float64)
        *signals, news = notes[-_FLAGS:]
        self._stop.agreed = next((n for n, count in zip(STOP_SIGNALS, signals, strict=True) if count), None)
        if news:
            self.comm.allgather(None)
        heads = model.architecture.heads
        return [
            [HeadReport(node, node.head.cost(sums), sums) for node, sums in zip(heads, rows, strict=True)]
            for rows in notes[:-_FLAGS].reshape(self._totals_shape)
        ]

    def _weighed_moves(self, request: Request) -> list[ops.Op]:
        """Return the ops that weigh this rank's change to the rolling statistics before the sum.

        An update shrinks all that came before it by ``1 - ROLLING_RATE``. Every rank starts from the same
        value, so the change over all the subdivisions in order is the sum of the ranks' changes, each
        shrunk once for every update that the later ranks make.
        """
        rolling = self.model.parameters.rolling
        shrunk = (1 - ROLLING_RATE) ** (self.net.subdivisions - self.part.stop)
        written = (tensor for op in self.model.plan(request).ops for tensor in op.writes())
        updates = Counter(tensor for tensor in written if tensor.buffer is rolling.buffer)
        return [
            ops.Copy(self._rolling_before, rolling, -1.0, True),
            ops.Copy(rolling, self._moves, shrunk),
            *(
                ops.Copy(tensor, self._moves.window(tensor.offset, tensor.shape), shrunk**count)
                for tensor, count in updates.items()
                if count > 1  # With share_index, several layers update one statistic.
            ),
        ]

    def _moved(self) -> list[ops.Op]:
        rolling = self.model.parameters.rolling
        return [ops.Copy(self._rolling_before, rolling), ops.Copy(self._moves, rolling, 1.0, True)]
