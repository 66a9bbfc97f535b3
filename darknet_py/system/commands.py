"""Command lines that are printed for the user to run."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from darknet_py.system.threads import available_cores, thread_count


def command_words(*words: str | Path) -> list[str]:
    # A path that starts with a dash would be read as a flag.
    typed = (f"./{each}" if isinstance(each, Path) and str(each)[0] == "-" else str(each) for each in words)
    return ["darknet-py", *typed]


def quoted(words: Sequence[str]) -> str:
    """Join the words as the user's shell needs them."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def command_line(*words: str | Path, launcher: str = "") -> str:
    return f"  {launcher}{quoted(command_words(*words))}"


def machine_flags(device: str, precision: str) -> Iterator[str]:
    """Give the flags that make another command run on the machine as this one does."""
    for name, value in ("device", device), ("precision", precision):
        if value != "auto":
            yield from (f"--{name}", value)
    if thread_count() != available_cores():
        yield from ("--threads", str(thread_count()))
