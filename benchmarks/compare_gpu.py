"""Times both of darknet-py's precisions on a GPU, beside PyTorch with cuDNN and autocast, in one run.

Every engine starts from the same uint8 images on the host. A forward pass ends with the heads on the host.
Each has the GPU to itself, in a process of its own, since together they might not fit in its memory.
"""

import argparse
import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import NamedTuple

from contender import Work

from darknet_py.errors import DarknetError
from darknet_py.profiling.stand_in import give_stand_in_weights, random_batch
from darknet_py.runtime.devices import describe, open_backend
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from darknet_py.system.threads import available_cores

TRAINING_BATCHES = {"yolov4-tiny": 64, "yolox-nano": 16, "yolox-tiny": 16, "yolox-s": 16, "yolov4": 16}
OURS = {"darknet-py half": "half", "darknet-py float32": "float32"}
EAGER, COMPILED = "torch", "torch.compile"
_WARM_UP = 4  # Calls. Both sides compile, tune and capture their graphs in these.
_TURNS = 3  # At least.
_ENGINE_BYTES, _ENGINE_CORES = 16 * 2**30, 3  # The room that each gets when several compile at once.


class Engine(NamedTuple):
    call: Callable[[], object]
    synchronize: Callable[[], None]
    peak_bytes: Callable[[], int]
    reset_peak: Callable[[], None] = lambda: None


class Figures(NamedTuple):
    milliseconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.milliseconds:10.3f} ms{self.peak_bytes / 1e6:8.0f} MB"


def our_engine(work: Work, device: str, precision: str) -> Engine:
    model = Model(work.architecture(), device, precision)
    backend, (images, truth) = model.backend, random_batch(model.architecture, work.batch)
    free = backend.free_bytes() or 0
    give_stand_in_weights(model)

    def taken() -> int:
        """Return the GPU memory in use, with kernels and graphs. Nothing is freed, so this is the peak."""
        return free - (backend.free_bytes() or 0)

    if work.train:
        solver = Solver(model)
        return Engine(lambda: solver.step(images, truth), backend.synchronize, taken)
    heads = [node.index for node in model.architecture.heads]
    return Engine(lambda: model.outputs(images, heads), backend.synchronize, taken)


def torch_engine(work: Work, device: str, compiled: bool) -> Engine:
    from peers import Autocast

    architecture = work.architecture()
    peer = Autocast(architecture, random_batch(architecture, work.batch)[0], work.train, compiled, device)
    return Engine(
        peer.step if work.train else peer.forward, peer.synchronize, peer.peak_bytes, peer.reset_peak
    )


def timed(engine: Engine, calls: int, seconds: float) -> Figures:
    """The median over turns of ``calls``. Only a turn's end waits, so one step can overlap the next."""
    for _ in range(_WARM_UP):
        engine.call()
    engine.synchronize()
    engine.reset_peak()
    turns: list[float] = []
    while len(turns) < _TURNS or sum(turns) < seconds:
        start = time.perf_counter()
        for _ in range(calls):
            engine.call()
        engine.synchronize()
        turns.append(time.perf_counter() - start)
    return Figures(1000 * statistics.median(turns) / calls, engine.peak_bytes())


def _serve(name: str, work: Work, device: str, seconds: float, pipe: Connection) -> None:
    try:
        if name in OURS:
            engine = our_engine(work, device, OURS[name])
        else:
            engine = torch_engine(work, device, name == COMPILED)
        pipe.send(timed(engine, 8 if work.train else 1, seconds))
    except Exception as error:
        if not isinstance(error, DarknetError) and "OutOfMemory" not in type(error).__name__:
            raise
        pipe.send(f"failed: {str(error).splitlines()[0][:200]}")


def measure(name: str, work: Work, device: str, seconds: float, deadline: float) -> Figures | str:
    """Time one engine in a new process. Returns its figures, or why there are none."""
    if (left := deadline - time.monotonic()) <= 0:
        return "out of time"
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(name, work, device, seconds, theirs))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(None if math.isinf(left) else left) else "out of time"
    except EOFError:
        return "failed: see the error above"
    finally:
        process.kill()
        process.join()


def compile_side_by_side(works: list[Work], device: str, free_bytes: int, deadline: float) -> None:
    """Fill the disk cache of torch.compile, with as many processes at once as there is room for.

    Whatever fails here, or is not finished in time, is compiled or reported when it is measured.
    """
    room = min(free_bytes // _ENGINE_BYTES, available_cores() // _ENGINE_CORES)
    with ThreadPoolExecutor(max(room, 1)) as pool:
        outcomes = pool.map(lambda work: measure(COMPILED, work, device, 0, deadline), works)
        for work, outcome in zip(works, outcomes, strict=True):
            print(
                f"{work}, {COMPILED}: {'compiled' if isinstance(outcome, Figures) else outcome}", flush=True
            )


def report(work: Work, found: dict[str, Figures | str]) -> list[str]:
    lines, eager, half = [str(work)], found[EAGER], found[next(iter(OURS))]
    for name, figures in found.items():
        line = f"  {name:<20}{figures}"
        if name != EAGER and isinstance(figures, Figures) and isinstance(eager, Figures):
            line += f"   {eager.milliseconds / figures.milliseconds:.2f} times as fast as {EAGER}"
            if eager.peak_bytes:
                line += f", in {figures.peak_bytes / eager.peak_bytes:.0%} of its memory"
        lines.append(line)
    if isinstance(half, Figures) and isinstance(eager, Figures):
        factor, aim = (1, "as fast") if work.train else (2, "twice as fast")
        met = factor * half.milliseconds <= eager.milliseconds and half.peak_bytes <= eager.peak_bytes
        lines.append(
            f"  The aim for half, {aim} as {EAGER} in no more memory, is {'met' if met else 'MISSED'}."
        )
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cfgs", nargs="*", default=list(TRAINING_BATCHES), help="files, or shipped names")
    parser.add_argument("--only", choices=["train", "forward"])
    parser.add_argument("--batch", type=int, help="for training")
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N; emulator tries the script out")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each engine on each piece of work")
    parser.add_argument("--within", type=float, default=math.inf, help="seconds for the whole run")
    parser.add_argument("--compile-only", action="store_true", help="only fill the cache of torch.compile")
    options = parser.parse_args()
    deadline = time.monotonic() + options.within

    works = [
        Work(cfg, train, (options.batch or TRAINING_BATCHES.get(cfg, 16)) if train else 1)
        for cfg in options.cfgs
        for train in (True, False)
        if options.only in (None, "train" if train else "forward")
    ]
    try:
        print(describe(backend := open_backend(options.device)), flush=True)
        for work in works:
            work.architecture()
    except DarknetError as error:
        parser.error(str(error))
    if options.compile_only:
        compile_side_by_side(works, options.device, backend.free_bytes() or 0, deadline)
        return 0

    results: dict[Work, dict[str, Figures | str]] = {work: {} for work in works}
    needed = [(work, name) for work in works for name in (*OURS, EAGER)]
    # Compiling takes minutes, so it comes last, where a time limit costs nothing else.
    for work, name in [*needed, *((work, COMPILED) for work in works)]:
        results[work][name] = measure(name, work, options.device, options.seconds, deadline)
        print(f"{work}, {name}: {str(results[work][name]).strip()}", file=sys.stderr, flush=True)
    for work, found in results.items():
        print("\n".join(report(work, found)))
    return int(not all(isinstance(results[work][name], Figures) for work, name in needed))


if __name__ == "__main__":
    sys.exit(main())
