"""What the training commands do on Ctrl-C and SIGTERM."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from click.exceptions import Exit

from darknet_py.cli.console import DISPLAY, echo
from darknet_py.system.commands import command_line, machine_flags
from darknet_py.training.distributed.communicator import Communicator
from darknet_py.training.distributed.launch import find_launch
from darknet_py.training.interrupts import KILLED_BY, STOP_SIGNALS, Interrupted
from darknet_py.training.settings import Settings
from darknet_py.training.trainer import Trainer, TrainingResult


def run_or_stop(trainer: Trainer, *command: str | Path) -> TrainingResult:
    """Train, and after a signal print how to resume. ``command`` is that command's name and files."""
    try:
        with _watching_signals(speaks=trainer.comm.is_root):
            return trainer.run()
    except Interrupted as stop:
        settings, comm = trainer.job.settings, trainer.comm
        flags, launcher = _flags_outside_the_state(settings), _launcher(comm, settings)
        if comm.is_root:
            resume = command_line(*command, "--resume", *flags, launcher=launcher)
            echo(f"{stop} To resume:\n{resume}", err=True)
        raise Exit(KILLED_BY + stop.signal) from None


def _launcher(comm: Communicator, settings: Settings) -> str:
    if (launch := find_launch()) is None or len(settings.gpus) == comm.size == len(comm.local_ranks):
        return ""
    return f"{'srun' if launch.by_srun else 'mpiexec'} -n {comm.size} "


def _flags_outside_the_state(settings: Settings) -> Iterator[str | Path]:
    if settings.backup is not None:
        yield from ("--backup", settings.backup)
    if settings.numbered_every:
        yield from ("--save-weights", str(settings.numbered_every))
    if settings.gpus:
        yield from ("--gpus", ",".join(map(str, settings.gpus)))
    yield from machine_flags(settings.device, settings.precision)


@contextmanager
def _watching_signals(speaks: bool) -> Iterator[None]:
    """Answer signals from a thread, since Python's handlers wait for kernels that can take seconds."""
    if not speaks or threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    watcher = threading.Thread(target=_watch, args=(reader,), daemon=True)
    watcher.start()
    earlier = signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        writer.close()
        watcher.join()
        reader.close()


def _watch(reader: socket.socket) -> None:
    asked = False
    while number := reader.recv(1):
        if asked and number[0] == signal.SIGINT:
            with suppress(OSError):
                DISPLAY.close()
                echo("Left at once. --resume goes on from the last save.", err=True)
            os._exit(KILLED_BY + signal.SIGINT)
        if not asked and number[0] in STOP_SIGNALS:
            asked = True
            with suppress(OSError):
                echo("Finishing this iteration, then saving. Ctrl-C now leaves at once.", err=True)
