"""The collective calls of a run, for one rank. ``mpi.py`` has them for several."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import numpy as np

Value = TypeVar("Value")
Error = TypeVar("Error", bound=BaseException)


class Communicator:
    """A communicator, as in MPI. All ranks must make the calls that pass values, in the same order."""

    rank = 0
    machines: Sequence[str] = ("",)  # For each rank.
    has_warnings = False  # This rank holds warnings, which the next ``allgather`` hands to the first.

    @property
    def size(self) -> int:
        return len(self.machines)

    @property
    def is_root(self) -> bool:
        """Whether this is the rank that prints and saves."""
        return self.rank == 0

    @property
    def local_ranks(self) -> list[int]:
        """The ranks on this machine, this one included."""
        return [rank for rank, machine in enumerate(self.machines) if machine == self.machines[self.rank]]

    def name_of(self, rank: int) -> str:
        return f"Rank {rank} on {self.machines[rank]}"

    def shard(self, count: int) -> range:
        """This rank's share of ``count`` things. The first ranks take one more where they do not divide."""
        each, left = divmod(count, self.size)
        return range(*(rank * each + min(rank, left) for rank in (self.rank, self.rank + 1)))

    def allgather(self, value: Value) -> list[Value]:
        """The values of all ranks."""
        return [value]

    def bcast(self, value: Value) -> Value:
        return value

    def gather(self, value: Value) -> list[Value]:
        """Return the values of all ranks on the first rank, and an empty list on the others."""
        return [value]

    def allreduce(self, values: np.ndarray) -> None:
        """Replace a contiguous array with its sum over the ranks."""

    def collective(self) -> AbstractContextManager[None]:
        """Make all ranks leave the block together, and raise one rank's ``DarknetError`` in all of them."""
        return nullcontext()

    def abort_on_error(self) -> AbstractContextManager[None]:
        """Show only the first rank's log, and end every process on an error that is not ``shared``."""
        return nullcontext()

    def shared(self, error: Error) -> Error:
        """Note that all ranks raise this here, so that none is left waiting."""
        return error

    def is_shared(self, error: BaseException) -> bool:
        return True


COMM_SELF = Communicator()
