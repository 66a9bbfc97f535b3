from importlib.util import find_spec

import pytest

from darknet_py.cuda import probe
from darknet_py.runtime.devices import open_backend, usable_gpus

if find_spec("numba_cuda") is None:  # There is none for macOS.
    collect_ignore_glob = ["test_[!d]*.py"]  # test_devices.py needs none.


def _with_tensor_cores():
    return [index for index in usable_gpus() if not probe.tensor_core_obstacle(probe.survey().gpus[index])]


@pytest.fixture(params=["emulator", *(f"cuda:{index}" for index in usable_gpus()[:1])])
def cuda_device(request):
    return request.param


@pytest.fixture(params=["bfloat16", "float16", *(f"cuda:{index}" for index in _with_tensor_cores()[:1])])
def half_device(request, monkeypatch):
    """A device for half precision: the emulator in each type, and a GPU in its own."""
    if request.param == "float16":
        monkeypatch.setattr("darknet_py.cuda.emulator.driver.SM", 75)
    return request.param if request.param.startswith("cuda") else "emulator"


@pytest.fixture
def tensor_device(cuda_device):
    """As ``half_device``, with the emulator only as sm_80."""
    if cuda_device != "emulator" and int(cuda_device.split(":")[1]) not in _with_tensor_cores():
        pytest.skip("needs tensor cores")
    return cuda_device


@pytest.fixture
def backend(cuda_device):
    return open_backend(cuda_device)
