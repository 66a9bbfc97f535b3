"""Starts and joins the ranks of a training command, and lets only the first one print."""

import os
import re
import shutil
import sys
import sysconfig
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
from click.exceptions import Exit

from darknet_py.errors import DarknetError

if TYPE_CHECKING:
    from darknet_py.training.distributed.communicator import Communicator

_WORDS = "darknet_py.words"
_SECONDS_FOR_THE_FIRST = 2  # Some launchers end all ranks as soon as one has failed.


class Gpus(click.ParamType):
    """A list of GPU numbers, such as 0,1."""

    name = "N,N,..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not re.fullmatch(r"[\s,;]*([0-9]{1,9}([\s,;]+|$))+", value):
            self.fail(f"{value!r} is not a list of GPU numbers, such as 0,1.", param, ctx)
        numbers = tuple(map(int, re.findall("[0-9]+", value)))
        if len(set(numbers)) < len(numbers):
            self.fail(f"{value!r} names a GPU twice, but each rank needs its own.", param, ctx)
        return numbers


class Repeatable(click.Command):
    """A command that keeps its words, for the ranks that it starts."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_WORDS] = [self.name, *args]
        return super().parse_args(ctx, args)


def is_echo() -> bool:
    """Whether another rank on this machine prints the same messages, before the ranks have met."""
    from darknet_py.training.distributed.launch import find_launch

    launch = find_launch()
    return launch is not None and not launch.first_on_machine


def refuse_together(error: click.UsageError) -> NoReturn:
    """Report a training command's usage error once, though every rank finds it before they have met."""
    with on_ranks("auto", ()) as comm, comm.collective():
        raise DarknetError(error.format_message()) if comm.size > 1 else error


@contextmanager
def on_ranks(device: str, gpus: Sequence[int]) -> Iterator["Communicator"]:
    """Join the ranks. With several ``gpus`` and no launcher, this process is replaced by mpiexec."""
    from darknet_py.training.distributed.launch import find_launch, join

    try:
        if gpus and device.strip().lower() not in ("auto", "cuda", "emulator"):
            fix = "Leave one out. For several ranks on the CPU, use mpiexec -n N darknet-py."
            raise DarknetError(f"--gpus chooses the devices, so it cannot go with --device {device}. {fix}")
        if len(gpus) > 1 and find_launch() is None:
            _start_ranks(device, gpus)
        comm = join()
    except DarknetError:
        if not is_echo():
            raise
        time.sleep(_SECONDS_FOR_THE_FIRST)
        raise Exit(1) from None
    try:
        yield comm
    except DarknetError:
        if comm.is_root:
            raise
        raise Exit(1) from None  # It is the first rank's too: any other has ended the job already.


def _start_ranks(device: str, gpus: Sequence[int]) -> NoReturn:
    from darknet_py.runtime.devices import open_backend, usable_gpus
    from darknet_py.training.distributed.launch import INSTALL, OWN_SIZE

    for gpu in gpus if device.strip().lower() != "emulator" else ():
        if gpu not in usable_gpus():
            open_backend(f"cuda:{gpu}")  # It says why not.
    if os.name != "posix":
        raise DarknetError("Several GPUs need NCCL, which needs Linux. Use WSL, or give one GPU.")
    # mpi4py too prefers the MPI that pip has installed beside it.
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if not (mpiexec and find_spec("mpi4py")):
        raise DarknetError(
            f"Several GPUs need {'mpi4py' if mpiexec else 'mpiexec'}, which is missing. {INSTALL}"
        )
    count = str(len(gpus))
    # -P keeps the modules in the current folder out, unless that is where this package is.
    python = [sys.executable, *["-P"] * (Path.cwd() != Path(__file__).parents[2]), "-m", "darknet_py"]
    typed = click.get_current_context().meta[_WORDS]
    words = ["./:" if word == ":" else word for word in typed]  # A lone colon is mpiexec's separator.
    here = ["-n", count, "-host", f"localhost:{count}", "--bind-to", "none"]
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Reading the terminal would stop a job in the background.
    # In this process's place, mpiexec gets its signals and gives its exit status.
    os.execve(mpiexec, [mpiexec, *here, *python, *words], os.environ | {OWN_SIZE: count})
