"""The installed compiler and linker, and the extras that bring them."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from darknet_py.cuda import probe, toolchain

# The pins of each, and what Colab has besides.
NEIGHBOURS = {
    "torch 2.10 for CUDA 12.8": (
        12,
        "cuda-bindings==12.9.4 nvidia-cuda-nvrtc-cu12==12.8.93 nvidia-cuda-runtime-cu12==12.8.90 "
        "nvidia-nvjitlink-cu12==12.8.93",
    ),
    "torch 2.11 for CUDA 13.0, in Colab": (
        13,
        "cuda-bindings==13.0.3 nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 "
        "nvidia-nvjitlink==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-cccl==13.0.85 cuda-core==0.7.0 "
        "numba-cuda==0.28.2",
    ),
}


def extra(release):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    return {each.name: each for each in map(Requirement, project["optional-dependencies"][f"cuda{release}"])}


@pytest.mark.parametrize(("release", "pins"), NEIGHBOURS.values(), ids=NEIGHBOURS)
def test_the_extras_leave_pytorchs_packages_alone(release, pins):
    wanted = extra(release)
    assert not wanted["numba-cuda"].extras  # They pin every library to one toolkit.
    for name, version in (pin.split("==") for pin in pins.split()):
        assert version in wanted[name].specifier
    assert "1.3.1" not in wanted["cuda-core"].specifier  # It refuses both those cuda-bindings.


@pytest.mark.parametrize("release", probe.COMPILER_PACKAGES)
def test_no_linker_of_an_extra_is_older_than_a_compiler_of_it(release):
    compilers, linkers = (
        [minor for minor in range(20) if f"{release}.{minor}.50" in extra(release)[name].specifier]
        for name in probe.COMPILER_PACKAGES[release][:2]
    )
    assert max(compilers) <= min(linkers)


def test_the_probe_builds_for_real_gpus_and_for_no_others():
    assert probe.compiler_obstacle() is None
    assert toolchain.builds_for((9, 0)) and not toolchain.builds_for((99, 0))


def test_the_probe_finds_a_linker_that_is_older_than_the_compiler(monkeypatch):
    newer = re.sub(r"\.version \S+", ".version 99.0", toolchain._empty_kernel("75"))
    monkeypatch.setattr(toolchain, "_empty_kernel", lambda target: newer)
    monkeypatch.setattr(toolchain, "builds_for", toolchain.builds_for.__wrapped__)
    assert re.search(
        r"nvJitLink \d+\.\d+, cannot link.*NVVM \d+\.\d+.*pip install", probe.compiler_obstacle()
    )
