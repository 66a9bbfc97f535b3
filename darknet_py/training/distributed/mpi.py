"""Several ranks, through mpi4py. Importing this starts MPI."""

import logging
import math
import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn

import numpy as np
from mpi4py import MPI

from darknet_py.errors import DarknetError
from darknet_py.training.distributed.communicator import Communicator, Error, Value
from darknet_py.training.distributed.log_relay import LogRelay

log = logging.getLogger(__name__)

_LONGEST_NAP = 0.005
_SECONDS_TO_BE_HEARD = 0.3  # A launcher may drop what it has not yet passed on when the job is aborted.


@cache
def world() -> "MpiCommunicator":
    return MpiCommunicator(MPI.COMM_WORLD.Dup())  # So that the caller's own messages never meet ours.


class MpiCommunicator(Communicator):
    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm, self.rank = comm, comm.rank
        self.machines = comm.allgather(MPI.Get_processor_name())
        self._relay = LogRelay(speaks=self.is_root)
        self._shared: BaseException | None = None

    @property
    def has_warnings(self) -> bool:  # type: ignore[override]
        return bool(self._relay.held)

    def allgather(self, value: Value) -> list[Value]:
        return self._exchange(value, None)

    def bcast(self, value: Value) -> Value:
        self.allgather(None)
        sent = self._comm.bcast(value if self.is_root else None)
        return value if self.is_root else sent

    def gather(self, value: Value) -> list[Value]:
        self.allgather(None)
        return self._comm.gather(value) or []

    def allreduce(self, values: np.ndarray) -> None:
        self._meet()
        self._comm.Allreduce(MPI.IN_PLACE, values)

    @contextmanager
    def collective(self) -> Iterator[None]:
        try:
            yield
        except (DarknetError, KeyboardInterrupt) as error:
            # A plain Ctrl-C may have come in the middle of an exchange. Its subclasses are raised on purpose.
            if self.is_shared(error) or type(error) is KeyboardInterrupt:
                raise
            self._exchange(None, error)
        self.allgather(None)

    @contextmanager
    def abort_on_error(self) -> Iterator[None]:
        try:
            with self._relay.alone():
                yield
        except BaseException as error:
            if not self.is_shared(error):
                self._abort(error)
            raise

    def shared(self, error: Error) -> Error:
        self._shared = error
        return error

    def is_shared(self, error: BaseException) -> bool:
        return error is self._shared

    def _meet(self) -> None:
        """Wait for all ranks by sleeping. MPI would spin, on a core that a rank still at work may need."""
        request, began = self._comm.Ibarrier(), time.perf_counter()
        while not request.Test():
            time.sleep(min((time.perf_counter() - began) / 50, _LONGEST_NAP))

    def _exchange(self, value: Any, own: BaseException | None) -> list[Any]:
        """Gather every rank's value, failure and warnings. A failed rank joins the others' next exchange."""
        self._meet()
        failure = DarknetError(str(own)) if isinstance(own, DarknetError) else own
        values, failures, warnings = zip(
            *self._comm.allgather((value, failure, self._relay.take())), strict=True
        )
        for rank, texts in enumerate(warnings):
            self._relay.repeat(self.name_of(rank), texts)
        for rank, error in enumerate(failures):
            if rank and isinstance(error, DarknetError):
                raise self.shared(DarknetError(f"{self.name_of(rank)}: {error}"))
            if error is not None:
                raise self.shared(own if own and str(own) == str(error) else error)
        return list(values)

    def _abort(self, error: BaseException) -> NoReturn:
        interrupted = isinstance(error, KeyboardInterrupt)
        try:
            # Many ranks may have the same error. The lowest says it, and ends the others before they do.
            time.sleep(2 * math.log2(1 + self.rank))
            name, after = self.name_of(self.rank), "All ranks are ended. --resume goes on from the last save."
            if interrupted:
                log.warning("%s was interrupted. %s", name, after)
            elif isinstance(error, DarknetError | OSError | MemoryError):
                log.error("%s failed: %s\n%s", name, str(error) or "out of memory.", after)
            else:
                log.error("%s failed:\n%s%s", name, "".join(traceback.format_exception(error)), after)
            time.sleep(_SECONDS_TO_BE_HEARD)
        finally:
            MPI.COMM_WORLD.Abort(128 + signal.SIGINT if interrupted else 1)
