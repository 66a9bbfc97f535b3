from pathlib import Path

import pytest

from darknet_py import DarknetError
from darknet_py.formats.shipped import find_cfg
from darknet_py.runtime.pretrained import PUBLISHED, find_weights
from darknet_py.system.progress import listening

NAME = "yolo-fastest-1.1"


def test_every_published_model_has_a_shipped_cfg():
    assert all(find_cfg(name).is_file() for name in PUBLISHED)


@pytest.mark.parametrize("name", [NAME, f"{NAME}-xl"])
def test_a_model_is_downloaded_once(mirror, name):
    reports = []
    with listening(reports.append):
        path = find_weights(name)
    assert path == find_weights(name.upper()) == mirror.downloads / f"{name}.weights"
    assert path.read_bytes() == (mirror.served / path.name).read_bytes()
    assert mirror.requests == [f"/{name}.weights"]
    done = [each.done for each in reports]
    assert len(done) > 2 and done == sorted(done) and done[-1] >= path.stat().st_size // 1024


def test_a_path_is_never_downloaded(mirror, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(NAME).touch()
    for path in NAME, f"{NAME}.weights", "models/yolov4":
        assert find_weights(path) == Path(path)
    assert not mirror.requests


@pytest.mark.parametrize(("content", "cause"), [(None, "404"), (b"<html>Log in</html>", "hash differs")])
def test_a_failed_download_names_the_address_and_the_place(mirror, content, cause, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    served = mirror.served / f"{NAME}.weights"
    whole = served.read_bytes()
    served.write_bytes(content) if content else served.unlink()
    with pytest.raises(DarknetError, match=cause) as caught:
        find_weights(NAME)
    place = mirror.downloads / served.name
    assert f"{mirror.address}/..." in str(caught.value) and str(place) in str(caught.value)
    assert not list(mirror.downloads.iterdir())

    asked = len(mirror.requests)
    place.write_bytes(whole)
    assert find_weights(NAME) == place
    assert len(mirror.requests) == asked


def test_a_damaged_copy_is_replaced(mirror):
    path = find_weights(NAME)
    whole = path.read_bytes()
    path.write_bytes(whole[:-4])
    assert find_weights(NAME).read_bytes() == whole


def test_a_download_is_tried_again_and_others_may_read_it(mirror, monkeypatch):
    served = mirror.served / f"{NAME}.weights"
    whole = served.read_bytes()
    served.write_bytes(whole[:1000])
    monkeypatch.setattr("time.sleep", lambda seconds: served.write_bytes(whole))
    path = find_weights(NAME)
    (path.parent / "plain").touch()
    assert path.read_bytes() == whole and path.stat().st_mode == (path.parent / "plain").stat().st_mode


def test_a_mirrors_password_is_not_shown(mirror, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setenv("DARKNET_PY_MIRROR", mirror.address.replace("//", "//me:secret@") + "/secret")
    with pytest.raises(DarknetError, match="answered 404") as caught:
        find_weights(NAME)
    assert "secret" not in str(caught.value)
