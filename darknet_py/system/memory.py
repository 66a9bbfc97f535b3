"""How much memory this process can still take, and how often it collects garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_CGROUP, _STAT = Path("/sys/fs/cgroup"), "memory.stat"
# For cgroup v2 and v1: the folder, the limit, the use, and the file cache that the kernel would give up.
_CONTAINER_FILES = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def available_bytes() -> int:
    """The least of what the machine, the container and ``ulimit -v`` leave."""
    room = [psutil.virtual_memory().available]
    for folder, limit, usage, cache in _CONTAINER_FILES:
        with suppress(OSError, ValueError, KeyError):  # No such container, or its limit is "max".
            most, used, statistics = ((_CGROUP / folder / name).read_text() for name in (limit, usage, _STAT))
            figures = dict(line.split() for line in statistics.splitlines())
            room.append(int(most) - int(used) + int(figures[cache]))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(cap - process.memory_info().vms)
    return max(min(room), 0)


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Collect garbage less often, for work that makes many objects and little garbage, as Numba does."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, 50_000), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
