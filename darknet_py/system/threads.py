"""How many threads this process computes on."""

import math
import os
from functools import cache
from pathlib import Path

from darknet_py.errors import DarknetError

MOST_THREADS = 1024
_CGROUP = Path("/sys/fs/cgroup")
_chosen: int | None = None
_share: float = math.inf


def set_threads(count: int | None) -> None:
    """Set the threads for the networks made from now on. None goes back to the cores available."""
    global _chosen
    if count is not None and not 1 <= count <= MOST_THREADS:
        raise DarknetError(f"The number of threads must be from 1 to {MOST_THREADS}, not {count}.")
    _chosen = count


def limit_cores(count: int) -> None:
    """Count no more than these as available, since other ranks have the rest."""
    global _share
    _share = count


def thread_count() -> int:
    return _chosen or available_cores()


def available_cores() -> int:
    """The cores that this process may run on, or its container's quota if that is less."""
    return max(1, math.ceil(min(len(allowed_cores()), core_quota(), _share)))


def allowed_cores() -> set[int]:
    return set(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def core_quota() -> float:
    return _quota_in(_CGROUP)


@cache  # Each detection asks.
def _quota_in(cgroup: Path) -> float:
    # cgroup v2 has both numbers in one file, and v1 a file each. "max" and -1 mean no limit.
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
        except (OSError, ValueError):
            continue
        if quota > 0:
            return quota / period
    return math.inf
