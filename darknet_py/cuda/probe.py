"""Which GPUs there are, and what keeps one from being used.

The NVIDIA driver is asked directly, so a machine without one never pays for importing numba-cuda.
"""

import ctypes
import re
import sys
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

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
    driver: tuple[int, int] | None = None  # The newest CUDA that it supports; None if there is no driver.
    gpus: tuple[Gpu, ...] = ()
    error: int = 0  # CUDA's code, if the driver is there but does not work.


class _Refused(Exception):
    pass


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
    """Why there is no GPU at all."""
    driver, _, error = survey()
    if error:
        return f"The NVIDIA driver does not start (CUDA error {error}). Check nvidia-smi, or reboot."
    if driver is None:
        return "No NVIDIA driver is installed. Install one; in Colab, pick a GPU runtime."
    return "The NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."


def tensor_core_obstacle(gpu: Gpu) -> str | None:
    """Why this GPU cannot work in half precision; None if it can."""
    if gpu.capability < (7, 5):
        return f"has compute capability {gpu.capability[0]}.{gpu.capability[1]}, and the kernels need 7.5"
    return "has no tensor cores" if gpu.capability == (7, 5) and _NO_TENSOR_CORES.search(gpu.name) else None


def _install(release: int) -> str:
    return f'In a checkout of darknet-py, run: pip install ".[cuda{release}]"'


def compiler_obstacle(release: int = 12) -> str | None:
    """Why kernels cannot be compiled, with the fix; None if they can."""
    if find_spec("numba_cuda") is None:
        return f"numba-cuda is not installed. {_install(release)}"
    try:
        from darknet_py.cuda.toolchain import toolkit

        toolkit()
    except Exception as error:  # Each of its libraries has its own way to be missing.
        cause = str(error).strip().partition("\n")[0]
        return f"numba-cuda cannot load the CUDA compiler ({cause}). {_install(release)}"
    return None


def obstacle(gpu: Gpu) -> str | None:
    """Why this GPU cannot be used, with the fix; None if it can."""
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
        return (
            f"Its driver supports only CUDA {driver[0]}.{driver[1]}. Update it to one for CUDA 12 or later."
        )
    if problem := compiler_obstacle(max(fitting)):
        return problem

    from darknet_py.cuda.toolchain import toolkit

    release, targets = toolkit()
    installed = f"The installed CUDA {release[0]}.{release[1]}"
    fix = f"Make a new Python environment. {_install(max(fitting))}"
    if release[0] > driver[0]:
        return f"{installed} is too new for its driver. {fix}"
    if gpu.capability < min(targets):
        return f"{installed} is too new for it. {fix}"
    if gpu.capability >= (9, 0) and gpu.capability not in targets:  # numba-cuda needs an exact match.
        return f"{installed} is too old for it. {fix}"
    return None
