"""A project's record: mends, one writer at a time, kills, and projects of earlier releases."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import darknet_py
from darknet_py import DarknetError, Project, detect, evaluate
from darknet_py.system.progress import listening
from tests.cli.running import run
from tests.project.importers.seen import contents
from tests.project.world import dataset, init, label_file, labels, photo, side, train, write_toy

RELEASED = Path(__file__).with_name("released")
ADDED = ("blue", 0.5, 0.5, 0.1, 0.1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy()
    dataset("d", range(20))


def mend(project):
    """Add a box to image 1, delete that of 2 and give that of 3 another class. Returns the right labels."""
    with label_file(project, 1).open("a") as file:
        file.write("2 0.5 0.5 0.1 0.1\r\n")
    label_file(project, 2).write_text("")
    label_file(project, 3).write_text("1" + label_file(project, 3).read_text()[1:])
    return labels("d") | {1: {photo(1)[1], ADDED}, 2: set(), 3: {("green", *photo(3)[1][1:])}}


def test_a_project_is_a_path_and_its_record_names_no_absolute_one(tmp_path):
    train(first := init(tmp_path / "d", tmp_path / "p"))
    second = init(
        [first, shutil.make_archive("e", "zip", dataset("e", range(50, 55)))], tmp_path / "q", earlier=first
    )
    assert (
        Path(second) == tmp_path / "q"
        and second == Project(str(tmp_path / "q"))
        and len(repr(Project("p"))) < 20
    )
    text = (second / "project.json").read_text()
    record = json.loads(text)
    assert (record["format"], record["start"]["earlier"]) == (1, "../p") and str(tmp_path) not in text
    assert {"../e.zip/i50.jpg"} < {image["source"] for image in record["images"]}


def test_the_start_does_not_hang_on_the_cfgs_comments(mirror):
    project = darknet_py.init("d", "p", size=64, device="cpu")
    project.cfg.write_text(project.cfg.read_text().partition("\n\n")[2])
    train(project)
    assert mirror.requests == ["/yolox_nano.onnx"]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 1}', '{"format": 2}', '{"format": 1, "start": {}, "images": 3}']
)
def test_a_record_that_cannot_be_read_is_named(text):
    (init("d", "p") / "project.json").write_text(text)
    for words in ("train", "p"), ("init", "d", "--out", "p"):
        assert "project.json" in run(*words, status=1).stderr


def test_a_record_cannot_make_init_delete_a_file_outside_the_project():
    record = json.loads((init("d", "p") / "project.json").read_text())
    record["images"][0]["file"] = "../d/i0.jpg"
    Path("p/project.json").write_text(json.dumps(record))
    with pytest.raises(DarknetError, match="damaged"):
        init("d", "p", seed=1)
    assert Path("d/i0.jpg").exists()


@pytest.mark.parametrize(
    ("sources", "out", "earlier"), [("d", "p", None), ("d", "q", "p"), ("pd", "q", None), ("p", "q", None)]
)
def test_mends_carry_over_and_go_on_carrying(sources, out, earlier):
    train(init("d", "p"))
    right = mend("p")
    train(init(list(sources), out, earlier=earlier))
    assert labels(out) == right
    assert labels(init("d", "r", earlier=out)) == labels(init("d", "r", seed=3)) == right


def test_a_mend_is_applied_on_top_of_what_the_source_has_gained():
    init("d", "p")
    right = mend("p")
    dataset("d", range(20), names=["pink", "blue", "green", "red"])
    with Path("d/i1.txt").open("a") as file:
        file.write("0 0.2 0.2 0.05 0.05\n1 0.5 0.5 0.11 0.1\n")
    assert labels(init("d", "p")) == right | {1: {*right[1], ("pink", 0.2, 0.2, 0.05, 0.05)}}


def test_a_mend_of_an_image_that_is_gone_is_kept_with_its_image(caplog):
    init("d", "p")
    mend("p")
    mended = label_file("p", 1).read_bytes()
    init(dataset("e", range(100, 110)), "p")
    (kept,) = Path("p").glob("earlier-labels-1/*/i1.txt")
    assert (
        kept.read_bytes() == mended
        and kept.with_suffix(".jpg").exists()
        and "not carried over" in caplog.text
    )


def test_a_mend_that_cannot_be_read_stops_init():
    label_file(init("d", "p"), 1).write_text("7 0.5 0.5 0.1 0.1")
    before = contents(Path("p"))
    with pytest.raises(DarknetError, match=r"i1\.txt:1"):
        init("d", "p")
    assert contents(Path("p")) == before


def test_a_models_labels_never_displace_a_persons_in_a_join():
    Path("d/i1.txt").write_text(f"{Path('d/i1.txt').read_text()}1 0.5 0.5 0.1 0.1\n")
    detect("toy/toy.cfg", dataset("new", [0, 1, 50], labelled=False), "toy/toy.weights", save_labels=True)
    assert labels(init(["d", "new"], "p")).items() > labels("d").items()
    images = json.loads(Path("p/project.json").read_text())["images"]
    assert [image["source"] for image in images if not image["checked"]] == ["../new/i50.jpg"]


def test_init_is_refused_while_a_run_trains_and_two_runs_are_not():
    def meanwhile(event):
        if event.kind == "started":
            with pytest.raises(DarknetError, match="is using this project"):
                init("d", "p", seed=1)
            done.append(train("p", backup="other"))

    done, before = [], side(init("d", "p"), "train")
    train("p", callbacks=[meanwhile])
    assert done and side("p", "train") == before


@pytest.mark.parametrize("task", ["Reading labels", "Writing"])
def test_nothing_else_writes_while_init_does(task):
    def meanwhile(progress):
        if (progress.task, progress.done) == (task, 1):
            refusals.extend(
                run(*words, status=1).stderr for words in (("init", "d", "--out", "p"), ("train", "p"))
            )

    refusals = []
    init("d", "p")
    with listening(meanwhile):
        init("d", "p", seed=1)
    assert "is using this project" in refusals[0] and "init is writing" in refusals[1]


KILL = """
import os, pathlib
from tests.project.world import init
replace, left = pathlib.Path.replace, [{renames}]
def fatal(*paths):
    left[0] -= 1
    return replace(*paths) if left[0] else os._exit(9)
pathlib.Path.replace = fatal
init("d.zip", "p", seed=1)
"""


@pytest.mark.slow
@pytest.mark.parametrize("renames", [1, 25])
def test_a_killed_init_leaves_a_project_that_trains_and_nothing_for_the_next(renames):
    shutil.make_archive("d", "zip", "d")
    before = side(init("d", "p"), "train")
    paths = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    killed = subprocess.run(
        [sys.executable, "-c", KILL.format(renames=renames)], env=os.environ | {"PYTHONPATH": paths}
    )
    assert killed.returncode == 9
    assert evaluate("p", weights="p/start.weights").images == 20 - len(before)
    train("p", backup="runs")
    assert contents(Path(init("d", "p"))) == contents(Path(init("d", "fresh")))


@pytest.fixture(params=["e740c08", "c5cb0ed"])
def released(request):
    """Eight generated images, and a run that was stopped after two iterations of four."""
    shutil.copytree(RELEASED / request.param, ".", dirs_exist_ok=True)
    return Project("pets")


def as_dataset(project):
    """The project's images in one folder, as they were before it split them."""
    Path("all").mkdir()
    for path in Path(project).glob("dataset-*/*/*"):
        shutil.copy(path, "all")
    Path("all/classes.txt").write_text("red\n")
    return "all"


def test_an_earlier_releases_project_opens_and_resumes(released):
    assert evaluate(released, as_dataset(released)).images == len(side(released, "valid"))
    result = darknet_py.train(released, resume=True, device="cpu")
    assert [each.iteration for each in result.history] == [1, 2, 3, 4]
    assert len(json.loads((released / "project.json").read_text())["images"]) == 8
    assert evaluate(released, "all").images == len(side(released, "valid"))


def test_an_earlier_releases_project_serves_as_a_start_with_its_mends(released):
    source = as_dataset(released)
    label_file(released, 1).write_text("0 0.5 0.5 0.1 0.1\n")
    second = init(source, "q", earlier=released, seed=5)
    assert all(side(second, split) == side(released, split) for split in ("train", "valid"))
    assert labels(second) == labels(source) | {1: {("red", 0.5, 0.5, 0.1, 0.1)}}


def test_a_second_init_replaces_an_earlier_releases_files_and_keeps_its_runs_history(released):
    unseen, source = len(side(released, "valid")), as_dataset(released)
    init("d", released)
    assert len(list(Path(released).glob("dataset-*/"))) == 1 and not (released / ".made-by-init").exists()
    weights = released / "backup/model_earlier_1/model_last.weights"
    assert (
        evaluate(shutil.copy(released / "model.cfg.earlier-1", "old.cfg"), source, weights).images == unseen
    )


def test_an_earlier_releases_second_round_knows_its_ancestor():
    shutil.copytree(RELEASED / "c5cb0ed", ".", dirs_exist_ok=True)
    assert evaluate("pets2", as_dataset("pets")).images == len(side("pets", "valid"))


def test_an_earlier_releases_project_starts_from_the_model_that_its_cfg_names(mirror):
    shutil.copytree(RELEASED / "e740c08/pets", "pets")
    shutil.copy(darknet_py.init(as_dataset("pets"), "p", size=64, device="cpu").cfg, "pets")
    train("pets")
    assert json.loads(Path("pets/project.json").read_text())["start"]["published"] == "yolox-nano"
