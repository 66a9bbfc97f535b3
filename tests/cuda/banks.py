"""Counts the bank conflicts of the emulator's accesses to shared memory."""

from collections import defaultdict

import numpy as np

from darknet_py.cuda.emulator.machine import Machine
from darknet_py.cuda.emulator.shared import SharedMemory

_BANKS = 32


def watch_banks(monkeypatch) -> dict[Machine, list[int]]:
    """Return the extra turns of each access, by the machine that made it, filled in as they run."""
    conflicts, launched = defaultdict(list), []
    launch, locate = Machine.launch, SharedMemory._locate

    def noting(machine, *arguments):
        launched.append(machine)
        launch(machine, *arguments)

    def counting(shared, address, dtype, count, active):
        word = locate(shared, address, dtype, count, active)
        conflicts[launched[-1]].append(_extra_turns(np.where(active, word, -1) + 0 * shared._thread, count))
        return word

    monkeypatch.setattr(Machine, "launch", noting)
    monkeypatch.setattr(SharedMemory, "_locate", counting)
    return conflicts


def _extra_turns(words: np.ndarray, count: int) -> int:
    """Count the extra turns that bank conflicts cost.

    Lanes that together ask for 128 bytes are served at once, unless they want two words of one bank.
    """
    extra = 0
    for together in words.reshape(-1, _BANKS // count):
        wanted = np.unique(together[together >= 0])
        extra += np.bincount(wanted % _BANKS, minlength=1).max(initial=1) - 1
    return int(extra)
