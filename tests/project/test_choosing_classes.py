"""``init --classes`` and ``--rename``."""

from pathlib import Path

import pytest

from darknet_py import DarknetError, Detector
from darknet_py.layers.architecture import Architecture
from tests.cli.running import run
from tests.project.world import dataset, init, label_file, labels, train, write_toy

MODEL = "--model", "toy/toy.cfg", "--device", "cpu", "--out", "p"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy()
    dataset("d", range(12))


def renamed(boxes, new):
    return {seed: {(new[name], *box) for name, *box in each if name in new} for seed, each in boxes.items()}


@pytest.mark.parametrize(
    ("flags", "names", "new"),
    [
        (["--classes", "blue, RED"], ["blue", "RED"], {"blue": "blue", "red": "RED"}),
        (["--classes", "blue", "--classes", "red"], ["blue", "red"], {"blue": "blue", "red": "red"}),
        (["--rename", "Blue=red"], ["red", "green"], {"red": "red", "green": "green", "blue": "red"}),
        (["--rename", "red=blue,blue=red", "--classes", "red"], ["red"], {"blue": "red"}),
        (
            ["--rename", "red=a b", "--rename", "blue=a b", "--classes", "a b"],
            ["a b"],
            {"red": "a b", "blue": "a b"},
        ),
    ],
)
def test_classes_are_kept_ordered_renamed_and_merged(flags, names, new):
    run("init", "d", dataset("e", range(20, 26), names=["blue", "green", "red"]), *MODEL, *flags)
    assert Path("p/model.names").read_text().splitlines() == names
    assert labels("p") == renamed(labels("d") | labels("e"), new)


def test_two_merged_classes_leave_one_box_on_an_object():
    Path("d/i0.txt").write_text("0 .5 .5 .2 .2\n1 .5 .5 .2 .2\n")
    assert len(label_file(init("d", "p", rename={"green": "red"}), 0).read_text().splitlines()) == 1


def test_classes_without_names_can_be_given_them_by_their_ids():
    right = labels("d")
    Path("d/classes.txt").unlink()
    assert labels(init("d", "p", rename={0: "red", 1: "green", "2": "blue"})) == right


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--classes", "gren"], 1, "Did you mean green?"),
        (["--rename", "pink=red"], 1, "no dataset has that class"),
        (["--rename", "red=pink", "--classes", "red"], 1, "after --rename are pink, green, blue"),
        (["--rename", "red"], 2, "OLD=NEW"),
        (["--rename", "red="], 2, "needs class names"),
        (["--rename", "red=a", "--rename", "red=b"], 2, "one new name"),
        (["--classes", "red,red"], 2, "only once"),
        (["--classes", ""], 2, "at least one"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(flags, status, message):
    assert message in run("init", "d", *MODEL, *flags, status=status).stderr
    assert not Path("p").exists()


def test_keeping_only_a_class_with_no_box_is_refused():
    with pytest.raises(DarknetError, match="No image has a box of pink"):
        init(dataset("d", range(12), names=["red", "green", "blue", "pink"]), "p", classes=["pink"])


def test_a_renamed_class_keeps_its_mends_and_what_was_learnt():
    train(init("d", "p"))
    label_file("p", 0).write_text("0 .5 .5 .1 .1\n1 .2 .2 .1 .1\n")
    second = init("d", "q", earlier="p", rename={"red": "ruby"}, classes=["blue", "ruby"])
    assert labels(second) == renamed(labels("p"), {"red": "ruby", "blue": "blue"})
    assert [each.name for each in Detector(second, second / "start.weights").detect("d/i0.jpg")] == ["ruby"]


def test_a_class_with_no_box_has_no_say_in_the_recipe():
    dataset("d", range(12), names=["red", "green", "blue", "orange", "turn left"])
    net = Architecture.load(init("d", "p", rename={"red": "cat", "green": "dog", "blue": "bird"}).cfg).net
    assert net.hue > 0 and net.flip
