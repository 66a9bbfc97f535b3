"""Every back end against the reference, on every case."""

import pytest

from darknet_py.runtime.devices import open_backend
from darknet_py.selftest.cases import CASES
from darknet_py.selftest.runner import check_case

BACKENDS = ["cpu"]


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    return open_backend(request.param)


@pytest.mark.parametrize("name", CASES)
def test_case_matches_the_reference(backend, name):
    result = check_case(backend, CASES[name])
    assert result.passed, str(result)
