"""Images that go bad after the check has passed."""

from pathlib import Path

import pytest
from PIL import Image

from darknet_py import DarknetError, train
from tests.inference import toy


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    Path("others").mkdir()
    for name, squares in toy.SCENES.items():
        Image.fromarray(toy.picture(squares, cell=32)).save(f"others/{name}.png")
        Path(f"others/{name}.txt").write_text(toy.labels(squares))
    Path("valid.txt").write_text("".join(f"others/{name}.png\n" for name in toy.SCENES))
    Path("toy.data").write_text("train = list.txt\nvalid = valid.txt")


def train_without(*names):
    def remove(event):
        if event.kind == "started":
            for name in names:
                Path(f"images/{name}.png").unlink()
                Path(f"others/{name}.png").unlink()

    return train("toy.cfg", "toy.data", "toy.weights", map=True, callbacks=[remove])


def test_one_image_costs_a_warning_and_its_share_of_the_map(caplog):
    assert train_without("b").best_map == pytest.approx(2 / 3)
    training, scoring = caplog.messages
    assert "b.png: no such file" in training
    assert "counted as missed (1)" in scoring


def test_a_disk_that_has_gone_stops_the_run():
    with pytest.raises(DarknetError, match="can no longer be read"):
        train_without("a", "b", "c")
