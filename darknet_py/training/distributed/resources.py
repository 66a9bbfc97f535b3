"""Each rank's part of its machine: a GPU, and some of the cores."""

import math
from collections import Counter
from collections.abc import Sequence

from darknet_py.errors import DeviceError
from darknet_py.runtime.devices import usable_gpus
from darknet_py.system.threads import allowed_cores, core_quota
from darknet_py.training.distributed.communicator import Communicator


def own_device(comm: Communicator, device: str, gpus: Sequence[int] = ()) -> str:
    """Choose this rank's device from ``gpus``. A device that is named in full stays as it is."""
    if str(device).strip().lower() not in ("auto", "cuda") or (comm.size == 1 and not gpus):
        return device
    choices, local_ranks = gpus or usable_gpus(), comm.local_ranks
    if not choices:
        return device
    if len(choices) == 1 and not gpus:  # A scheduler may show each rank only its own.
        return f"cuda:{choices[0]}"
    if len(choices) < len(local_ranks):
        counts = f"{len(local_ranks)} ranks run on this machine, but it has {len(choices)} GPUs for them"
        raise DeviceError(f"{counts}. Start one rank for each GPU, or use --device cpu.")
    return f"cuda:{choices[local_ranks.index(comm.rank)]}"


def busy_local_ranks(comm: Communicator, subdivisions: int) -> list[int]:
    """The ranks on this machine that have a subdivision to run."""
    return [rank for rank in comm.local_ranks if rank < subdivisions]


def own_cores(comm: Communicator, subdivisions: int) -> int:
    """Count this rank's cores. Each is split among the busy ranks that may run on it, keeping any binding."""
    bindings, busy = comm.allgather(allowed_cores()), busy_local_ranks(comm, subdivisions)
    if comm.rank not in busy:
        return 1
    users = Counter(core for rank in busy for core in bindings[rank])
    share = math.fsum(1 / users[core] for core in bindings[comm.rank])
    return max(int(min(share, core_quota() / len(busy)) + 1e-6), 1)
