"""The one place that picks a back end."""

import logging
import re
from functools import partial
from pathlib import Path

from darknet_py._version import __version__
from darknet_py.cuda import probe
from darknet_py.errors import DeviceError, suggestion
from darknet_py.ops.backend import Backend
from darknet_py.ops.tensor import DType

DEVICES = ("auto", "cpu", "cuda", "cuda:N", "emulator")  # And "reference", for tests.
PRECISIONS = ("auto", "float32", "half")

_log = logging.getLogger(__name__)


def usable_gpus() -> list[int]:
    """The numbers N for which ``cuda:N`` can be used."""
    return [index for index, gpu in enumerate(probe.survey().gpus) if probe.obstacle(gpu) is None]


def is_cpu(device: str) -> bool:
    name = str(device).strip().lower()
    return name == "cpu" or (name == "auto" and not usable_gpus())


def open_backend(device: str = "auto", precision: str = "auto", check_new_gpu: bool = True) -> Backend:
    if precision not in PRECISIONS:
        raise DeviceError(f"Precision {precision!r} is not available. Use auto, float32 or half.")
    name, half = str(device).strip().lower(), precision == "half"
    if name == "reference":
        if half:
            raise DeviceError("The reference has no half precision. Use --precision float32.")
        from darknet_py.reference.backend import ReferenceBackend

        return ReferenceBackend()
    if name == "emulator":
        return _open_emulator(half)
    if name in ("auto", "cpu"):
        index = _automatic_gpu() if name == "auto" else None
    elif match := re.fullmatch(r"cuda(?::([0-9]{1,9}))?", name):
        index = _named_gpu(int(match[1] or 0))
    else:
        raise DeviceError(f"Unknown device {device!r}.{suggestion(name, DEVICES)} Use: {', '.join(DEVICES)}.")

    if index is None:
        return _open_cpu(half, check_new_gpu)
    gpu = probe.survey().gpus[index]
    if half and (problem := probe.tensor_core_obstacle(gpu)):
        cause = f"cuda:{index} ({gpu.name}) {problem}"
        raise DeviceError(
            f"Half precision needs a GPU with tensor cores, but {cause}. Use --precision float32."
        )
    from darknet_py.cuda.backend import CudaBackend
    from darknet_py.cuda.gpu import GpuDriver
    from darknet_py.selftest.first_use import FirstUse

    backend = CudaBackend(GpuDriver(index), _half_type(gpu.capability) if half else None)
    if not check_new_gpu:
        return backend
    first_use = FirstUse(
        backend, gpu.name, _pass_marks(gpu, backend.half), partial(_wrong_results, backend, gpu)
    )
    first_use.check_exchange()
    return CudaBackend(backend.driver, backend.half, first_use.check)


def describe(backend: Backend) -> str:
    """The device's name, kind and memory."""
    facts = [backend.driver.description] if hasattr(backend, "driver") else []
    facts += [backend.half] if backend.half else []
    if backend.half and backend.name == "cpu":
        from darknet_py.cpu.target import half_form

        facts.append(f"multiplied by {half_form()}")
    if (free := backend.free_bytes()) is not None:
        facts.append(f"{free / 2**30:.1f} GiB free")
    return f"{backend.name} ({', '.join(facts)})" if facts else backend.name


def _open_cpu(half: bool, check: bool) -> Backend:
    from darknet_py.cpu.backend import CpuBackend

    backend = CpuBackend(half)
    if half and check:
        from darknet_py.selftest.cpu_half import check_once

        check_once(backend)
    return backend


def _half_type(capability: tuple[int, int]) -> DType:
    return "bfloat16" if capability >= (8, 0) else "float16"


def _open_emulator(half: bool) -> Backend:
    if problem := probe.compiler_obstacle():
        raise DeviceError(f"The emulator runs compiled GPU kernels, but {problem}")
    from darknet_py.cuda.backend import CudaBackend
    from darknet_py.cuda.emulator.driver import SM, EmulatedDriver

    return CudaBackend(EmulatedDriver(), _half_type(divmod(SM, 10)) if half else None)


def _refusal(index: int) -> str:
    gpu = probe.survey().gpus[index]
    return f"cuda:{index} ({gpu.name}) cannot be used. {probe.obstacle(gpu)}"


def _automatic_gpu() -> int | None:
    if usable := usable_gpus():
        return usable[0]
    if probe.survey().gpus or probe.survey().error:
        _log.warning("Running on the CPU. %s", _refusal(0) if probe.survey().gpus else probe.absence())
    return None


def _named_gpu(index: int) -> int:
    gpus = probe.survey().gpus
    if not gpus:
        raise DeviceError(f"{probe.absence()} To run without a GPU, use --device cpu.")
    if index >= len(gpus):
        known = ", ".join(f"cuda:{number} ({gpu.name})" for number, gpu in enumerate(gpus))
        raise DeviceError(f"There is no cuda:{index}. Use one of: {known}.")
    if index not in usable_gpus():
        raise DeviceError(_refusal(index))
    return index


def _pass_marks(gpu: probe.Gpu, half: DType | None = None) -> Path:
    """The folder that records which kernels have passed. It changes with their source and the compiler."""
    from darknet_py.cuda.toolchain import cache_folder

    return cache_folder() / re.sub(
        r"[^\w.]+", "-", f"{gpu.name} {probe.survey().driver} {__version__} {half or 'float32'}.passed"
    )


def _wrong_results(backend: Backend, gpu: probe.Gpu, problem: str) -> DeviceError:
    instead, flag = ("--precision float32", " --precision half") if backend.half else ("--device cpu", "")
    return DeviceError(
        f"{backend.name} ({gpu.name}) gives wrong results: {problem}. Use {instead}, and report "
        f"this with the output of `darknet-py selftest --device {backend.name}{flag}`."
    )
