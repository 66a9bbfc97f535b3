"""One engine on one piece of work, in a process of its own, so that its threads and memory are its own."""

import multiprocessing
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection

from darknet_py.layers.architecture import Architecture
from darknet_py.project.recipe.learning import with_batch_norm
from darknet_py.runtime.transfer import is_anchor_free

OURS = "darknet-py"
_SETTLE = 0.3  # Seconds for the last engine's threads to stop spinning.


@dataclass(frozen=True)
class Work:
    cfg: str
    train: bool
    batch: int
    threads: int = 1
    half: bool = False
    folded: bool = False  # Train a YOLOX with no batch norm, as its cfg stands.

    def architecture(self) -> Architecture:
        """Load the cfg. A YOLOX that trains gets its batch norm back, as it does from ``init``."""
        whole = Architecture.load(self.cfg)
        if self.train and not self.folded and _is_folded_yolox(whole):
            whole = _unfolded(whole)
        return replace(whole, net=replace(whole.net, batch=self.batch, subdivisions=1))

    def __str__(self) -> str:
        kind = "training step" if self.train else "forward pass"
        kind += " with no batch norm" if self.folded else ""
        return f"{self.cfg}, {kind}, batch {self.batch}, {'bfloat16' if self.half else 'float32'}"


def _is_folded_yolox(architecture: Architecture) -> bool:
    has_norm = any(each.rolling for node in architecture.nodes for each in node.parameters)
    heads = architecture.heads
    return bool(heads) and not has_norm and all(is_anchor_free(node.head) for node in heads)


def _unfolded(architecture: Architecture) -> Architecture:
    keys = with_batch_norm(architecture, frozen=-1)
    nodes = (
        replace(each, layer=replace(each.layer, **keys.get(each.index, {}))) for each in architecture.nodes
    )
    return replace(architecture, nodes=tuple(nodes))


class Contender:
    def __init__(self, engine: str, work: Work) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(engine, work, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self.times: list[float] = []
        self.peak_bytes = self._pipe.recv()

    def take_turn(self, seconds: float) -> None:
        time.sleep(_SETTLE)
        self._pipe.send(seconds)
        times, self.peak_bytes = self._pipe.recv()
        self.times += times

    def close(self) -> None:
        self._pipe.send(None)
        self._process.join()


def _serve(engine: str, work: Work, pipe: Connection) -> None:
    call = _prepare(engine, work)
    call()
    call()
    pipe.send(_peak_bytes())
    while (seconds := pipe.recv()) is not None:
        times: list[float] = []
        while not times or sum(times) < seconds:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        pipe.send((times, _peak_bytes()))


def _peak_bytes() -> int:
    import resource  # Windows lacks it, and can still run compare_gpu.py.

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _prepare(engine: str, work: Work) -> Callable[[], object]:
    import numpy as np

    from darknet_py.profiling.stand_in import give_stand_in_weights, random_batch
    from darknet_py.runtime.model import Model
    from darknet_py.runtime.solver import Solver
    from darknet_py.system.threads import set_threads

    architecture = work.architecture()
    pixels, truth = random_batch(architecture, work.batch)
    images = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 255
    if engine == OURS:
        set_threads(work.threads)
        model = Model(architecture, "cpu", "half" if work.half else "float32")
        give_stand_in_weights(model)
        if work.train:
            solver = Solver(model)
            return lambda: solver.step(images, truth, planar=True)
        heads = [node.index for node in architecture.heads]
        return lambda: model.outputs(images, heads, planar=True)

    import peers

    if engine.startswith("torch"):
        return peers.torch_call(architecture, images, work, engine == "torch.compile")
    return {"onnxruntime": peers.onnxruntime_call, "openvino": peers.openvino_call}[engine](
        architecture, images, work
    )
