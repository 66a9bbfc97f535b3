"""What a GPU's first use checks."""

import pytest

from darknet_py.cuda.kernel import KERNELS
from darknet_py.cuda.kernels import launches_of
from darknet_py.layers.architecture import Architecture
from darknet_py.plan.selection import Search
from darknet_py.runtime.devices import open_backend
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from darknet_py.selftest.runner import check_case
from darknet_py.selftest.trials import all_trials, trials_for
from tests.cuda.kernel_sets import FLOAT32_KERNELS


def launched(trials):
    return {kernel for trial in trials for kernel in trial.kernels}


@pytest.mark.parametrize("half", [None, "bfloat16", "float16"])
def test_every_kernel_has_a_trial(half):
    own = {name for name, kernel in KERNELS.items() if kernel.half in (None, half)}
    assert {kernel.name for kernel in launched(all_trials(half))} == (own if half else FLOAT32_KERNELS)


def test_every_trial_passes(backend):
    results = [check_case(backend, trial.case) for trial in all_trials(None)]
    assert [str(result) for result in results if not result.passed] == []


def test_every_trial_passes_in_half_precision(half_device):
    backend = open_backend(half_device, "half", check_new_gpu=False)
    own = [trial for trial in all_trials(backend.half) if trial not in all_trials(None)]
    results = [check_case(backend, trial.case) for trial in own]
    assert [str(result) for result in results if not result.passed] == []


@pytest.mark.parametrize("precision", ["float32", "half"])
@pytest.mark.parametrize("cfg", ["yolov4-tiny", "yolov4", "yolov3-tiny", "yolo-fastest-1.1", "yolox-nano"])
def test_the_trials_launch_a_programs_kernels_and_no_other(cfg, precision):
    model = Model(Architecture.load(cfg), "emulator", precision)
    heads = tuple((node.index, "y") for node in model.architecture.heads)
    for batch, side in (1, 96), (1, 416), (8, 416):
        shape = model.architecture.input_shape._replace(batch=batch, height=side, width=side)
        for request in Search(shape, "pixels", heads), Solver(model).request(shape):
            needed = {launch.kernel for op in model.plan(request).ops for launch in launches_of(op)}
            assert launched(trials_for(needed, needed, model.backend.half)) == needed
