"""The CPU against the reference, on every case, in both precisions."""

import pytest

from darknet_py.runtime.devices import open_backend
from darknet_py.selftest.half import cpu_cases
from darknet_py.selftest.runner import check_case


@pytest.fixture(scope="module", params=["float32", "half"])
def backend(request):
    return open_backend("cpu", request.param)


@pytest.mark.parametrize("name", cpu_cases(None))
def test_cpu_case_matches_the_reference(backend, name):
    result = check_case(backend, cpu_cases(backend.half)[name])
    assert result.passed, str(result)
