from importlib.util import find_spec

import pytest

from darknet_py.devices import open_backend, usable_gpus

if find_spec("numba_cuda") is None:  # There is none for macOS.
    collect_ignore_glob = ["test_[!d]*.py"]  # test_devices.py needs none.


@pytest.fixture(params=["emulator", *(f"cuda:{index}" for index in usable_gpus()[:1])])
def cuda_device(request):
    return request.param


@pytest.fixture
def backend(cuda_device):
    return open_backend(cuda_device)
