"""``darknet-py selftest``: checks a device's results against the reference."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from itertools import chain

import click

from darknet_py._version import __version__
from darknet_py.cli.console import echo
from darknet_py.cli.options import device_options
from darknet_py.errors import DarknetError, DeviceError
from darknet_py.system.progress import tracked

_PACKAGES = ("numpy", "numba", "llvmlite", "numba-cuda", "cuda-bindings", "cuda-core")


def _versions() -> Iterator[str]:
    from darknet_py.cuda import probe

    yield f"darknet-py {__version__}, Python {platform.python_version()}, {platform.platform()}"
    for package in _PACKAGES:
        try:
            yield f"{package} {version(package)}"
        except PackageNotFoundError:
            yield f"{package} is not installed"
    for package in chain(*probe.COMPILER_PACKAGES.values()):
        with suppress(PackageNotFoundError):
            yield f"{package} {version(package)}"
    driver, gpus, _ = probe.survey()
    yield "NVIDIA driver: " + (f"for CUDA {driver[0]}.{driver[1]}" if driver else "none")
    for index, gpu in enumerate(gpus):
        yield f"cuda:{index}: {gpu.name}. {probe.obstacle(gpu) or 'It can be used.'}"


@click.command()
@click.option("--quick", is_flag=True, help="One case for each operation, in place of all.")
@device_options
def selftest(quick: bool, device: str, precision: str) -> None:
    """Check every operation on a device against plain NumPy. Put the output in any bug report."""
    from darknet_py.runtime.devices import describe, open_backend
    from darknet_py.selftest.half import cases_for
    from darknet_py.selftest.runner import check_case, replay_problem

    echo("\n".join(_versions()))
    backend = open_backend(device, precision, check_new_gpu=False)
    echo(f"Device: {describe(backend)}")
    cases = [case for case in cases_for(backend).values() if case.quick or not quick]
    backend.prepare([op for case in cases for op in case.build()[0]])
    failures = 0
    for case in tracked("Checking", cases):
        try:
            result = check_case(backend, case)
            problem = None if result.passed else str(result)
        except DeviceError:  # After an error, a GPU refuses all further work.
            echo(f"FAILED {case.name}")
            raise
        except Exception as error:  # The other cases help to place a bug.
            problem = f"{case.name}: {type(error).__name__}: {error}"
        if problem:
            failures += 1
            echo(f"FAILED {problem}")
    if problem := replay_problem(backend):
        failures += 1
        echo(f"FAILED {problem}")
    total = len(cases) + 1
    echo(f"{total - failures} of {total} cases passed.")
    if failures:
        raise DarknetError(f"{backend.name} gives wrong results. Please report this, with the output above.")
