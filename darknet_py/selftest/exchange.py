"""Checks a GPU's replays as ``replay`` does, but with copies in the place of kernels, so it compiles none."""

from functools import partial

import numpy as np

from darknet_py.cuda.driver import Driver, Pointer
from darknet_py.cuda.replay import Exchange, Staging, packed_size

_BYTES = 2**24  # Sending this takes long enough that a missing wait shows.
_RUNS = 6


def exchange_problem(driver: Driver) -> str | None:
    x, now, late = (Pointer(driver.allocate(size, True), 0, size, True) for size in (_BYTES, 4, 4))
    tail = x._replace(start=_BYTES - 4, size=4)
    before, after = ([partial(driver.copy, target, tail)] for target in (now, late))
    staging = Staging(driver, packed_size([x]), packed_size([now, late]))
    exchange = Exchange(driver, staging, [x], before, [now, late], after)
    try:
        for run in range(1, _RUNS + 1):
            exchange.inputs()[0].fill(run)
            own, last = map(np.array, exchange.run())
            if (own != run).any():
                return f"replay: run {run} did not give its own results"
            if (last != run - 1).any():
                return "replay: the work after a run's results did not get that run's inputs"
    finally:
        driver.synchronize()  # The memory must outlast the copies.
    return None
