import json

import pytest

from darknet_py import DarknetError, Detector
from tests.cli.running import run

NAME = "yolo-fastest-1.1"


def test_a_name_alone_downloads_once_and_own_weights_never(mirror, real):
    dog, weights = real / "images/dog.jpg", mirror.served / f"{NAME}.weights"
    own = run("detect", NAME, weights, dog, "--json", "-").stdout
    assert run("detect", NAME, "--weights", weights, dog, "--json", "-").stdout == own
    assert not mirror.requests
    assert run("detect", NAME, dog, "--json", "-").stdout == own
    names = {each.name for each in Detector(NAME).detect(dog)}
    assert "dog" in names and names == {each["name"] for each in json.loads(own)[0]["objects"]}
    assert mirror.requests == [f"/{NAME}.weights"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([NAME, "my.wieghts", "DOG"], "my.wieghts: no such file"),
        ([NAME, f"{NAME}.weights", "DOG"], "weights: no such file"),
        ([NAME, "backup/best", "DOG"], "best: no such file"),
        ([NAME, "--weights", "gone.weights", "DOG"], "gone.weights: no such file"),
        ([NAME, "gone.jpg"], "gone.jpg: no such file"),
        ([NAME, "DOG", "--classes", "dgo"], "Did you mean dog?"),
        ([f"{NAME}.cfg", "DOG"], "needs its weights"),
        (["yolov7-tiny", "DOG"], "yolov7-tiny has no published weights"),
        (["yolov4-tyni", "DOG"], "Did you mean yolov4-tiny?"),
    ],
)
def test_a_mistake_starts_no_download(words, message, mirror, real, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = [real / "images/dog.jpg" if word == "DOG" else word for word in words]
    assert message in run("detect", *words, status=1).stderr
    assert not mirror.requests


def test_detector_says_when_a_shipped_cfg_has_no_weights():
    with pytest.raises(DarknetError, match="no published weights"):
        Detector("yolov7-tiny")
