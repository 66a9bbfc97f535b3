import pytest

from darknet_py.training.chart import Chart
from tests.training.pets import Pets


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Pets(tmp_path / "my pets")


@pytest.fixture
def no_chart(monkeypatch):
    """Drawing takes longer than the rest of a tiny run."""
    monkeypatch.setattr(Chart, "draw", lambda self, records: None)
