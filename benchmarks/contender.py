"""One engine on one piece of work, in a process of its own, so that its threads and memory are its own.

An earlier commit's package can be a contender too, so the top of this file imports only what that has.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from darknet_py import Network
from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.stand_in import give_stand_in_weights, random_batch
from darknet_py.runtime.model import Model
from darknet_py.system.threads import set_threads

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

    def text(self) -> str:
        """Return the cfg for this batch. A YOLOX that trains gets its batch norm back, as from ``init``."""
        from darknet_py.project.recipe.cfg_text import cfg_text
        from darknet_py.project.recipe.learning import with_batch_norm

        whole = Architecture.load(self.cfg)
        unfold = self.train and not self.folded and _is_folded_yolox(whole)
        layers = with_batch_norm(whole, frozen=-1) if unfold else {}
        return cfg_text(whole, [], {"batch": self.batch, "subdivisions": 1}, layers)

    def architecture(self) -> Architecture:
        with TemporaryDirectory() as folder:
            (cfg := Path(folder, f"{Path(self.cfg).stem}.cfg")).write_text(self.text(), "utf-8")
            return Architecture.load(cfg)

    def __str__(self) -> str:
        kind = "training step" if self.train else "forward pass"
        kind += " with no batch norm" if self.folded else ""
        return f"{self.cfg}, {kind}, batch {self.batch}, {'bfloat16' if self.half else 'float32'}"


def _is_folded_yolox(architecture: Architecture) -> bool:
    from darknet_py.runtime.transfer import is_anchor_free

    has_norm = any(each.rolling for node in architecture.nodes for each in node.parameters)
    heads = architecture.heads
    return bool(heads) and not has_norm and all(is_anchor_free(node.head) for node in heads)


class Contender:
    """An engine is a peer's name, ``OURS``, or the folder of another checkout of ours."""

    def __init__(self, engine: str | Path, work: Work) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        with TemporaryDirectory() as folder:
            (cfg := Path(folder, "model.cfg")).write_text(work.text(), "utf-8")
            give_stand_in_weights(model := Model(Architecture.load(cfg), "cpu"))
            model.save(cfg.with_suffix(".weights"))
            self._process = context.Process(target=_serve, args=(engine, cfg, work, theirs), daemon=True)
            own_path = sys.path  # The new process starts with a copy of it.
            sys.path = [str(engine), *own_path] if isinstance(engine, Path) else own_path
            self._process.start()
            sys.path = own_path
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


def _serve(engine: str | Path, cfg: Path, work: Work, pipe: Connection) -> None:
    call = _prepare(engine, cfg, work)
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


def _prepare(engine: str | Path, cfg: Path, work: Work) -> Callable[[], object]:
    architecture = Architecture.load(cfg)
    pixels, truth = random_batch(architecture, work.batch)
    images = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 255
    if engine == OURS or isinstance(engine, Path):
        set_threads(work.threads)
        network = Network(cfg, cfg.with_suffix(".weights"), "cpu", "half" if work.half else "float32")
        return (lambda: network.train_step(images, truth)) if work.train else lambda: network.forward(images)

    import peers

    if engine.startswith("torch"):
        return peers.torch_call(architecture, images, work, engine == "torch.compile")
    return {"onnxruntime": peers.onnxruntime_call, "openvino": peers.openvino_call}[engine](
        architecture, images, work
    )
