import pytest

from tests.inference import toy


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("darknet_py.inference.video.playing.can_show", lambda: False)
