"""Images that are cut into many strips, which take over rows from one another."""

import pytest

from darknet_py.runtime.solver import Solver
from darknet_py.system.threads import set_threads
from tests.networks import arrays, random_batch, random_model, worst_error, write_cfg

WIDE, NARROW = "bn size=1 filters=96 activation=swish", "bn size=1 filters=8 activation=linear"


def outputs_and_changes(cfg, device):
    model = random_model(cfg, device)
    (images, truth), start = random_batch(model), arrays(model)
    (output,) = model.outputs(images, [node.index for node in model.architecture.heads])
    Solver(model).step(images, truth)
    return {"head": output}, {key: array - start[key] for key, array in arrays(model).items()}


@pytest.mark.parametrize("window", ["size=3", "size=3 stride=2", "size=5", "size=3 dilation=3"])
def test_each_strip_has_its_own_rows_whichever_thread_did_the_last(window, tmp_path):
    layers = f"bn filters=8 | {WIDE} | bn filters=96 groups=96 activation=swish {window} | {NARROW} | head"
    cfg = write_cfg(tmp_path, layers, width=70, height=38)
    expected = outputs_and_changes(cfg, "reference")
    try:
        for threads in 1, 3:
            set_threads(threads)
            found = outputs_and_changes(cfg, "cpu")
            assert worst_error(found[0], expected[0]) < 1e-4
            assert worst_error(found[1], expected[1]) < 1e-3
    finally:
        set_threads(None)
