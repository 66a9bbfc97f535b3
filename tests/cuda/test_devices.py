"""Choosing a device, on machines with every kind of gap."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from darknet_py.cuda import probe
from darknet_py.errors import DeviceError
from darknet_py.runtime import devices
from tests.cli.running import run
from tests.cuda.nvidia_library import NvidiaLibrary

T4, V100, RTX5090 = ("Tesla T4", (7, 5)), ("V100", (7, 0)), ("RTX 5090", (12, 0))
TOOLKITS = {  # NVVM's release, the linker's, and the targets.
    12: ((12, 4), (12, 4), [(5, 0), (7, 0), (7, 5), (9, 0)]),
    13: ((13, 0), (13, 0), [(7, 5), (9, 0), (10, 7), (12, 0)]),
    "old linker": ((13, 5), (13, 0), [(7, 5)]),
    "mixed": ((12, 4), (13, 0), [(7, 5)]),
}
TORCH_12, TORCH_13 = ["nvidia-nvjitlink-cu12"], ["nvidia-nvjitlink"]


@pytest.fixture
def machine(monkeypatch):
    def build(gpus=None, toolkit=13, packages=(), **driver):
        def load():
            if gpus is None:
                raise OSError("no such library")
            return NvidiaLibrary(gpus, **driver)

        def find_toolkit():
            if toolkit == "broken":
                raise ImportError("libnvvm.so is missing\nand more")
            return TOOLKITS[toolkit]

        def builds_for(capability):
            return toolkit != "old linker" and capability != (10, 7)

        monkeypatch.setattr(probe, "_load_driver", load)
        monkeypatch.setattr(probe, "find_spec", lambda name: toolkit)
        monkeypatch.setattr(probe, "_is_installed", lambda name: name in packages)
        toolchain = SimpleNamespace(toolkit=find_toolkit, builds_for=builds_for)
        monkeypatch.setattr("darknet_py.cuda.toolchain", toolchain, raising=False)
        probe.survey.cache_clear()

    yield build
    probe.survey.cache_clear()


NO_GPU = {
    "no driver": ({}, "No NVIDIA driver is installed.*--device cpu"),
    "hidden": ({"gpus": [], "init_error": 100}, "sees no GPU.*CUDA_VISIBLE_DEVICES"),
}
UNUSABLE = {
    "broken driver": ({"gpus": [T4], "init_error": 803}, r"does not start \(CUDA error 803\)"),
    "no extra": ({"gpus": [T4], "toolkit": None}, r'Tesla T4.*not installed.*pip install "\.\[cuda13\]"'),
    "no extra, older driver": ({"gpus": [T4], "toolkit": None, "version": 12040}, r"\[cuda12\]"),
    "no extra, older GPU": ({"gpus": [V100], "toolkit": None}, r"\[cuda12\]"),
    "no compiler": ({"gpus": [T4], "toolkit": "broken"}, r"\(libnvvm.so is missing\).*\[cuda13\]"),
    "old driver": ({"gpus": [T4], "version": 11080}, "only CUDA 11.8. Update"),
    "toolkit newer than driver": ({"gpus": [T4], "version": 12040}, r"too new for its driver.*\[cuda12\]"),
    "toolkit newer than GPU": ({"gpus": [V100]}, r"13.0 is too new for it\..*\[cuda12\]"),
    "toolkit older than GPU": ({"gpus": [RTX5090], "toolkit": 12}, r"12.4 is too old for it.*\[cuda13\]"),
    "compiler older than GPU": (
        {"gpus": [("Next", (10, 7))]},
        "13.0 is too old.*--upgrade nvidia-nvvm nvidia-nvjitlink ",
    ),
    "old linker": ({"gpus": [T4], "toolkit": "old linker"}, r"nvJitLink 13.0.*NVVM 13.5\. In a.*\[cuda13\]"),
    "linker newer than driver": (
        {"gpus": [T4], "toolkit": "mixed", "version": 12040},
        "13.0 is too new for its driver",
    ),
    "beside CUDA 12": (
        {"gpus": [T4], "toolkit": None, "packages": TORCH_12},
        r"installed\. In a.*\[cuda12\]",
    ),
    "beside both": ({"gpus": [T4], "toolkit": None, "packages": TORCH_12 + TORCH_13}, r"\[cuda13\]"),
    "beside a CUDA that hides the one needed": (
        {"gpus": [V100], "toolkit": None, "packages": TORCH_13},
        r"new Python environment.*\[cuda12\]",
    ),
    "old GPU": ({"gpus": [("K80", (3, 7))]}, "K80.*too old"),
}


@pytest.mark.parametrize("name", NO_GPU | UNUSABLE)
def test_cuda_is_refused_with_the_cause_and_auto_says_why_it_took_the_cpu(machine, name, caplog):
    settings, message = (NO_GPU | UNUSABLE)[name]
    machine(**settings)
    assert devices.usable_gpus() == []
    with pytest.raises(DeviceError, match=message) as caught:
        devices.open_backend("cuda")
    assert devices.open_backend("auto").name == "cpu"
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert len(warnings) == (name in UNUSABLE)
    assert all(warning.removeprefix("Running on the CPU. ") in str(caught.value) for warning in warnings)


def test_auto_skips_a_gpu_that_cannot_be_used(machine):
    machine([V100, T4, RTX5090])
    assert devices.usable_gpus() == [1, 2]
    assert devices._automatic_gpu() == 1


def test_a_missing_gpu_lists_those_that_there_are(machine):
    machine([T4, RTX5090])
    with pytest.raises(
        DeviceError, match=r"no cuda:2\. Use one of: cuda:0 \(Tesla T4\), cuda:1 \(RTX 5090\)"
    ):
        devices.open_backend(" CUDA:2")


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:one", "cuda0", "", 0, None])
def test_an_unknown_name_lists_the_devices(name):
    with pytest.raises(DeviceError, match=r"Unknown device.*auto, cpu, cuda, cuda:N, emulator"):
        devices.open_backend(name)


@pytest.mark.parametrize(
    ("gpus", "device", "cause"),
    [
        ([V100], "auto", r"cuda:0 \(V100\) has compute capability 7.0"),
        ([T4, ("NVIDIA GeForce GTX 1660 Ti", (7, 5))], "cuda:1", "1660 Ti\\) has no tensor cores"),
        ([("Quadro T1000", (7, 5))], "cuda", "has no tensor cores"),
    ],
)
def test_half_precision_is_refused_without_tensor_cores(machine, gpus, device, cause):
    machine(gpus, toolkit=12)
    with pytest.raises(DeviceError, match=rf"needs a GPU with tensor cores.*{cause}.*--precision float32"):
        devices.open_backend(device, "half")


@pytest.mark.parametrize("gpu", [T4, RTX5090, ("NVIDIA GeForce RTX 2080 Ti", (7, 5)), ("NVIDIA T4G", (7, 5))])
def test_these_have_tensor_cores(gpu):
    assert probe.tensor_core_obstacle(probe.Gpu(*gpu)) is None


def test_the_emulator_needs_the_extra(machine):
    machine(toolkit=None)
    with pytest.raises(DeviceError, match=r"emulator.*numba-cuda is not installed.*\[cuda12\]"):
        devices.open_backend("emulator")


def test_the_emulator_names_the_extra_that_goes_with_pytorch(machine):
    machine(toolkit="old linker", packages=TORCH_13)
    with pytest.raises(DeviceError, match=r"emulator.*cannot link.*\[cuda13\]"):
        devices.open_backend("emulator")


def test_selftest_prints_the_versions_even_if_the_device_cannot_be_opened(machine):
    machine([T4], toolkit=None)
    result = run("selftest", "--device", "cuda", status=1)
    assert "numba " in result.stdout and "NVIDIA driver: for CUDA 13.0" in result.stdout
    assert "cuda:0: Tesla T4. numba-cuda is not installed" in result.stdout


@pytest.mark.skipif(probe.survey().driver is not None, reason="this machine has an NVIDIA driver")
def test_auto_imports_nothing_of_cuda_without_a_driver():
    code = "import sys, darknet_py.runtime.devices as d; d.open_backend(); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "darknet_py.cpu.backend" in modules
    assert not [name for name in modules if name.startswith(("numba.cuda", "cuda."))]
