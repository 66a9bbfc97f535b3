import gc
import tracemalloc

import numpy as np

from darknet_py.architecture import Architecture
from darknet_py.formats.shipped import shipped
from darknet_py.learner import Learner
from darknet_py.model import Model

LARGEST = 160, 160


def step(learner, size):
    """Returns the names of the kernels that it ran."""
    images = np.random.default_rng(0).integers(256, size=(1, *size, 3), dtype=np.uint8)
    assert np.isfinite(learner.step(images, np.array([[[1, 0.5, 0.5, 0.4, 0.4]]])).loss)
    _, program = learner.model.runnable(learner.request(learner.model.describe(images, planar=False)[0]))
    return {name for names in program.kernels for name in names.split(" + ")}


def test_resizing_needs_no_other_kernel_and_no_more_memory(tmp_path):
    cfg = tmp_path / "net.cfg"
    cfg.write_text((shipped("cfg") / "yolov4-tiny.cfg").read_text().replace("batch=64", "batch=1"))
    first_kernels = step(Learner(Model(Architecture.load(cfg), "cpu")), LARGEST)
    sizes = (64, 64), (128, 128), (96, 160), (32, 32), (160, 128), (96, 96), LARGEST
    gc.collect()
    tracemalloc.start()
    try:
        learner = Learner(Model(Architecture.load(cfg), "cpu"))
        step(learner, LARGEST)
        first_peak = tracemalloc.get_traced_memory()[1]
        kernels = set().union(*(step(learner, size) for size in sizes))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert kernels <= first_kernels
    assert peak < first_peak + 2**21  # Room for Python's own objects; one more workspace is over 20 MiB.
