"""The calls of ``nccl.core`` that we use, for emulated GPUs, whose addresses are the host's."""

import ctypes
import secrets
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from darknet_py.cuda.emulator.ptx import Fault

_SUM = object()


def stand_in(allreduce: Callable[[np.ndarray], None]) -> Any:
    """Build a stand-in for ``nccl.core``. ``allreduce`` sums a host array over the ranks."""

    def get_unique_id() -> bytes:
        return secrets.token_bytes(16)

    class Communicator:
        @classmethod
        def init(cls, nranks: int, rank: int, unique_id: bytes) -> "Communicator":
            claims = np.zeros((nranks, 1 + len(unique_id)))
            claims[rank] = [1, *unique_id]
            allreduce(claims)
            if (claims != [1, *unique_id]).any():
                raise Fault("the ranks differ in their unique id, or share a number")
            return cls()

        def allreduce(self, sendbuf: Any, recvbuf: Any, op: object, *, stream: Any) -> None:
            if op is not _SUM:
                raise Fault("only sums are emulated")
            source, target = _array(sendbuf), _array(recvbuf)

            def run(arguments: object) -> None:
                target[:] = source
                allreduce(target)

            stream.submit(run, (), late=True)

        def destroy(self) -> None:
            """Do nothing, since this communicator holds no resources."""

    return SimpleNamespace(get_unique_id=get_unique_id, Communicator=Communicator, SUM=_SUM)


def _array(buffer: Any) -> np.ndarray:
    interface = buffer.__cuda_array_interface__
    (count,), dtype = interface["shape"], np.dtype(interface["typestr"])
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(interface["data"][0]), dtype)
