"""How much memory this process can still take."""

from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")
# The limit, the use, the statistics, and the statistic for file cache that the kernel would give up.
_CONTAINER_FILES = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        "total_inactive_file",
    ),
)


def available_bytes() -> int:
    """The least of what the machine, the container and ``ulimit -v`` leave."""
    room = [psutil.virtual_memory().available]
    for limit, usage, statistics, cache in _CONTAINER_FILES:
        try:
            figures = dict(line.split() for line in (_CGROUP / statistics).read_text().splitlines())
            room.append(
                int((_CGROUP / limit).read_text()) - int((_CGROUP / usage).read_text()) + int(figures[cache])
            )
        except (OSError, ValueError, KeyError):
            continue  # No such container, or its limit is "max".
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(cap - process.memory_info().vms)
    return max(min(room), 0)
