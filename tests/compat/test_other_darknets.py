"""Scripts and command lines for the older darknet.py, for hank-ai's fork and from DarkMark."""

from ctypes import byref, c_int
from pathlib import Path

import numpy as np
import pytest

from darknet_py import darknet
from tests.cli.running import run
from tests.inference import toy

RED, BLUE = (8, 24, 16, 16), (56, 40, 16, 16)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


@pytest.fixture
def net():
    return darknet.load_net_custom(b"toy.cfg", b"toy.weights", 0, 1)


def test_the_older_detect_gives_bytes_and_probabilities_best_first(net):
    meta = darknet.load_meta(b"toy.data")
    image, _ = darknet.array_to_image(toy.picture(toy.SCENES["a"]))
    for found in (
        darknet.detect(net, meta, b"images/a.png"),
        darknet.detect_image(net, meta, image, thresh=0.25),
    ):
        assert [name for name, *_ in found] == [b"red", b"blue"] and 1 > found[0][1] > found[1][1] > 0.5
        np.testing.assert_allclose([box for *_, box in found], [RED, BLUE], atol=1e-3)
    assert list(darknet.c_array(darknet.c_float, [1, 2])) == [1, 2] and darknet.sample([0, 1, 0]) == 1


def test_perform_detect():
    files = {"configPath": "toy.cfg", "weightPath": "toy.weights", "metaPath": "toy.data"}
    assert [name for name, *_ in darknet.performDetect("images/a.png", showImage=False, **files)] == [
        "red",
        "blue",
    ]
    shown = darknet.performDetect("images/b.png", makeImageOnly=True, **files)
    assert shown["image"].shape == (64, 64, 3) and shown["caption"].startswith("green: ")


def test_hank_ais_functions(net, capsys):
    darknet.set_verbose(True)
    darknet.show_version_info()
    assert capsys.readouterr().out == f"darknet-py {darknet.lib.darknet_version_short().decode()}\n"
    sides = [c_int() for _ in range(3)]
    darknet.network_dimensions(net, byref(sides[0]), *sides[1:])
    assert [side.value for side in sides] == [64, 64, 3]

    def names():
        return [name for name, *_ in darknet.detect_image(net, toy.NAMES, darknet.load_image("images/a.png"))]

    darknet.add_skipped_class(net, 0)
    assert names() == ["blue"]
    darknet.clear_skipped_classes(net)
    assert names() == ["blue", "red"]


def test_darkmarks_training_command():
    words = (
        "train -map -dont_show -verbose -log output.log toy.data toy.cfg --save-weights 2 toy.weights -clear"
    )
    run("detector", *words.split())
    assert {"toy_2.weights", "toy_4.weights"} <= {path.name for path in Path("backup").iterdir()}
    assert " 4: " in Path("output.log").read_text() and "avg loss" in Path("output.log").read_text()


def test_hank_ais_flags_for_detection():
    words = (
        "test toy.data toy.cfg toy.weights images/a.png --threshold 0.3 --nms 0.5 --noshow --skipclasses 1-2"
    )
    output = run("detector", *words.split()).stdout
    assert "red: " in output and "blue: " not in output
