"""Which GPUs there are, and what keeps one from being used.

The NVIDIA driver is asked directly, so a machine without one never pays for importing numba-cuda.
"""

import ctypes
import re
import sys
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import NamedTuple

from darknet_py.errors import first_line

COMPILER_PACKAGES = {  # NVVM, nvJitLink and NVRTC, for each CUDA release.
    12: ("nvidia-cuda-nvcc-cu12", "nvidia-nvjitlink-cu12", "nvidia-cuda-nvrtc-cu12"),
    13: ("nvidia-nvvm", "nvidia-nvjitlink", "nvidia-cuda-nvrtc"),
}
_NO_GPU = (34, 100)  # The library is only a stub; the driver sees no device.
_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_OLDEST_GPU = {12: (5, 0), 13: (7, 5)}  # For each CUDA release that has an extra.
_NO_TENSOR_CORES = re.compile(
    r"\b(GTX 16\d\d|MX\d{3}|T\d{3,4})\b"
)  # Among those of 7.5. The driver does not say.


class Gpu(NamedTuple):
    name: str
    capability: tuple[int, int]


class Survey(NamedTuple):
    """What the NVIDIA driver reports."""

    driver: tuple[int, int] | None = None  # The newest CUDA that it supports; None if there is no driver.
    gpus: tuple[Gpu, ...] = ()
    error: int = 0  # CUDA's code, if the driver is there but does not work.


class _Refused(Exception):
    """The driver returned an error code."""


def _load_driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@cache
def survey() -> Survey:
    try:
        library = _load_driver()
    except OSError:
        return Survey()

    def call(function: str, *arguments: object) -> None:
        if code := getattr(library, function)(*arguments):
            raise _Refused(code)

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        call(function, ctypes.pointer(answer), *arguments)
        return answer.value

    driver, gpus = None, []
    try:
        driver = divmod(ask("cuDriverGetVersion") // 10, 100)
        call("cuInit", 0)
        for index in range(ask("cuDeviceGetCount")):
            device, name = ask("cuDeviceGet", index), ctypes.create_string_buffer(256)
            call("cuDeviceGetName", name, len(name), device)
            major, minor = (ask("cuDeviceGetAttribute", attribute, device) for attribute in _CAPABILITY)
            gpus.append(Gpu(name.value.decode(errors="replace"), (major, minor)))
    except _Refused as refusal:
        return Survey(driver, error=0 if refusal.args[0] in _NO_GPU else refusal.args[0])
    return Survey(driver, tuple(gpus))


def absence() -> str:
    """Explain why there is no GPU at all."""
    driver, _, error = survey()
    if error:
        return f"The NVIDIA driver does not start (CUDA error {error}). Check nvidia-smi, or reboot."
    if driver is None:
        return "No NVIDIA driver is installed. Install one; in Colab, pick a GPU runtime."
    return "The NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."


def tensor_core_obstacle(gpu: Gpu) -> str | None:
    """Explain why this GPU cannot work in half precision, or return None if it can."""
    if gpu.capability < (7, 5):
        return f"has compute capability {gpu.capability[0]}.{gpu.capability[1]}, and the kernels need 7.5"
    return "has no tensor cores" if gpu.capability == (7, 5) and _NO_TENSOR_CORES.search(gpu.name) else None


def _dotted(release: tuple[int, ...]) -> str:
    return f"{release[0]}.{release[1]}"


def _install(release: int) -> str:
    return f'In a checkout of darknet-py, run: pip install ".[cuda{release}]"'


def _installed_release() -> int | None:
    """The newest CUDA that pip has installed, for PyTorch perhaps. Its libraries hide an older one's."""
    installed = [release for release, names in COMPILER_PACKAGES.items() if any(map(_is_installed, names))]
    return max(installed, default=None)


def _is_installed(package: str) -> bool:
    return any(distributions(name=package))


def _compiler_problem() -> str | None:
    if find_spec("numba_cuda") is None:
        return "numba-cuda is not installed."
    try:
        from darknet_py.cuda import toolchain

        release, linker, _ = toolchain.toolkit()
    except Exception as error:  # Each of its libraries has its own way to be missing.
        return f"numba-cuda cannot load the CUDA compiler ({first_line(error)})."
    if not toolchain.builds_for(_OLDEST_GPU[13]):  # Every release knows this one.
        return (
            f"CUDA's linker, nvJitLink {_dotted(linker)}, cannot link the code of its compiler, "
            f"NVVM {_dotted(release)}."
        )
    return None


def compiler_obstacle() -> str | None:
    """Explain why kernels cannot be compiled and linked, with the fix, or return None if they can."""
    problem = _compiler_problem()
    return problem and f"{problem} {_install(_installed_release() or min(_OLDEST_GPU))}"


def obstacle(gpu: Gpu) -> str | None:
    """Explain why this GPU cannot be used, with the fix, or return None if it can."""
    driver = survey().driver
    assert driver is not None
    if gpu.capability < min(_OLDEST_GPU.values()):
        return "It is too old for CUDA 12, which needs compute capability 5.0."
    fitting = [
        release
        for release, oldest in _OLDEST_GPU.items()
        if release <= driver[0] and oldest <= gpu.capability
    ]
    if not fitting:
        return f"Its driver supports only CUDA {_dotted(driver)}. Update it to one for CUDA 12 or later."
    start_again = f"Make a new Python environment. {_install(max(fitting))}"
    if problem := _compiler_problem():
        wanted = _installed_release() or max(fitting)
        return f"{problem} {_install(wanted) if wanted in fitting else start_again}"

    from darknet_py.cuda import toolchain

    release, linker, targets = toolchain.toolkit()
    if linker[0] > driver[0]:
        return f"The installed CUDA {_dotted(linker)} is too new for its driver. {start_again}"
    if gpu.capability < min(targets):
        return f"The installed CUDA {_dotted(linker)} is too new for it. {start_again}"
    # From 9.0 on, numba-cuda needs an exact match.
    if gpu.capability >= (9, 0) and not (gpu.capability in targets and toolchain.builds_for(gpu.capability)):
        upgrade = f"Run: pip install --upgrade {' '.join(COMPILER_PACKAGES[max(fitting)])}"
        fix = upgrade if release[0] == max(fitting) else start_again
        return f"The installed CUDA {_dotted(release)} is too old for it. {fix}"
    return None
