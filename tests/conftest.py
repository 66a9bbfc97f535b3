from pathlib import Path

import pytest

REAL = Path(__file__).parents[2] / "shared" / "real"


@pytest.fixture(scope="session")
def real():
    """Published models and labelled images with Darknet's answers, which cannot be part of the project."""
    if not REAL.is_dir():
        pytest.skip("needs the published models and datasets in ../shared/real")
    return REAL


@pytest.fixture(params=["reference", "cpu"])
def device(request):
    return request.param
