from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from darknet_py.devices import usable_gpus

REAL = Path(__file__).parents[2] / "shared" / "real"

# For a long search with fresh random choices: pytest --hypothesis-profile=long
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.register_profile("long", settings.get_profile("quick"), max_examples=10_000, derandomize=False)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real():
    """Published models and labelled images with Darknet's answers, which cannot be part of the project."""
    if not REAL.is_dir():
        pytest.skip("needs the published models and datasets in ../shared/real")
    return REAL


@pytest.fixture(params=["reference", "cpu", "emulator", *(["cuda"] if usable_gpus() else [])])
def device(request):
    if request.param == "emulator" and not find_spec("numba_cuda"):
        pytest.skip("needs numba-cuda, which macOS lacks")
    return request.param
