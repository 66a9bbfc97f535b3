"""Weights are known wherever they are put, and a person's mends outlast all that happens to a project."""

import json
import os
import shutil
from pathlib import Path

import pytest

import darknet_py
from darknet_py import DarknetError, Project, detect, evaluate
from darknet_py.dataset import seen
from darknet_py.errors import FileError
from darknet_py.formats.provenance import UNKNOWN
from darknet_py.project.assembly import folder
from tests.cli.running import run
from tests.inference import toy
from tests.project.importers.seen import contents
from tests.project.world import dataset, init, label_file, labels, photo, side, train, write_toy

MENDED = ("red", 0.5, 0.5, 0.2, 0.2)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(seen, "cache_root", lambda: tmp_path / "cache")
    write_toy()
    train(init(dataset("d", range(20)), "p"))


def mend(project, row="0 0.5 0.5 0.2 0.2", hours_ago=0):
    (path := label_file(project, 3)).write_text(f"{row}\r\n")
    os.utime(path, (path.stat().st_mtime - 3600 * hours_ago,) * 2)
    return path


def label_with_toy(images, **options):
    detect("toy/toy.cfg", images, weights="toy/toy.weights", save_labels=True, device="cpu", **options)


@pytest.mark.parametrize(
    "copy", ["mine.weights", "p/backup/model_old.weights", "p/backup/model_best.weights"]
)
def test_copied_weights_keep_their_own_history_wherever_they_are_put(copy):
    trained, content = side("p", "train"), Path("p/backup/model_final.weights").read_bytes()
    train(init("d", "p", seed=1))
    Path(copy).write_bytes(content)
    assert evaluate("toy/toy.cfg", "d", copy).left_out == len(trained) != len(side("p", "train"))
    assert evaluate("p", weights=copy).left_out == len(trained & side("p", "valid")) > 0


def test_a_backbone_that_partial_cut_has_the_history_of_its_weights():
    assert run("partial", "p", "p", "cut.conv.2", "2").exit_code == 0
    init("d", "q", weights="cut.conv.2", seed=1)
    assert not side("q", "valid") & side("p", "train")


def test_a_cache_that_is_damaged_or_cannot_be_written_leaves_the_runs_own_record():
    for path in Path("cache").rglob("*.json"):
        path.write_text("{")
    assert evaluate("p", "d").left_out == len(side("p", "train"))
    shutil.rmtree("cache")
    Path("cache").touch()
    train("p")
    assert evaluate("p", "d").left_out == len(side("p", "train"))


def test_starting_weights_that_an_earlier_init_left_are_not_taken_for_new():
    darknet_py.init("d", "p", device="cpu", size=64)
    assert seen.provenance_of(Path("p/start.weights"), Path("p/model.cfg")) == UNKNOWN


def test_a_project_stands_for_its_weights_beside_from():
    init("d", "q", earlier="p", weights="p")
    assert side("q", "valid") == side("p", "valid")


def test_a_class_that_a_labelling_program_adds_is_carried_over():
    mend("p", "3 0.5 0.5 0.2 0.2").with_name("classes.txt").write_text("\n".join([*toy.NAMES, "pink"]))
    assert labels(init("d", "q", earlier="p"))[3] == {("pink", *MENDED[1:])}


def test_mends_under_a_list_in_another_order_are_refused_and_not_renamed():
    mend("p").with_name("classes.txt").write_text("\n".join(reversed(toy.NAMES)))
    with pytest.raises(DarknetError, match=r"classes\.txt: its classes differ"):
        init("d", "q", earlier="p")


def test_the_later_of_two_mends_of_one_box_stands():
    mend("p", hours_ago=1)
    mend(init("d", "q", earlier="p"), "0 0.51 0.5 0.2 0.2")
    for _ in range(2):
        assert labels(init("d", "q", earlier="p"))[3] == {("red", 0.51, 0.5, 0.2, 0.2)}
    mend("p", "1 0.5 0.5 0.2 0.2", hours_ago=-1)
    assert labels(init("d", "q", earlier="p"))[3] == {("green", *MENDED[1:])}


def test_a_mend_is_carried_from_a_project_whose_images_were_deleted():
    mend("p")
    train(init("d", "q", earlier="p"))
    for path in Path("q").rglob("*.jpg"):
        path.unlink()
    assert labels(init("d", "r", earlier="q"))[3] == {MENDED}


def test_a_class_that_one_project_leaves_out_is_whole_in_the_next():
    path = label_file("p", 3)
    path.write_text(path.read_text() + "1 0.5 0.5 0.2 0.2\n")
    train(init("d", "q", earlier="p", classes=["green"]))
    assert labels(init("d", "r", earlier="q"))[3] == {photo(3)[1], ("green", *MENDED[1:])}


def test_a_models_box_in_the_copies_does_not_displace_one_that_a_person_has_since_drawn():
    Path("d/i3.txt").write_text("")
    label_with_toy(label_file(init("d", "q"), 3).parent, append=True)
    assert label_file("q", 3).read_text()
    Path("d/i3.txt").write_text("1 {} {} {} {}".format(*photo(3)[1][1:]))
    assert labels(init("d", "q"))[3] == {("green", *photo(3)[1][1:])}


def test_a_later_datasets_corrections_stand_after_a_model_has_added_to_them():
    for source, class_id in ("d", 0), (dataset("e", [3]), 1):
        Path(source, "i3.txt").write_text(f"{class_id} 0.5 0.5 0.1 0.1\n")
    label_with_toy("e", append=True)
    found = labels(init(["d", "e"], "q"))[3]
    assert len(found) == 2 and ("green", 0.5, 0.5, 0.1, 0.1) in found


def test_a_project_that_has_lost_its_record_keeps_its_sides_and_its_mends():
    valid = side("p", "valid")
    mend("p")
    Path("p/project.json").unlink()
    dataset("new/train", valid), dataset("new/valid", range(50, 53))
    init(["d", "new"], "q", earlier="p")
    assert valid <= side("q", "valid")
    assert labels("q")[3] == {MENDED}


@pytest.mark.parametrize(
    ("field", "value"),
    [("splits", 3), ("splits", "train"), ("boxes", [1]), ("boxes", ["x"]), ("mended", None)],
)
def test_a_record_with_a_field_of_another_form_is_refused(field, value):
    record = json.loads(Path("p/project.json").read_text())
    record["images"][3][field] = value
    Path("p/project.json").write_text(json.dumps(record))
    with pytest.raises(DarknetError, match="this record is damaged"):
        init("d", "q", earlier="p")


def test_an_init_that_is_stopped_in_the_middle_of_its_switch_leaves_a_whole_project(monkeypatch):
    replace, stops = Path.replace, [KeyboardInterrupt]

    def stopping(path, target):
        if Path(target) == Path("p/project.json") and stops:
            raise stops.pop()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", stopping)
    with pytest.raises(KeyboardInterrupt):
        init(dataset("e", range(50, 60)), "p")
    assert labels("p") == labels("e")


def test_an_init_that_fills_the_disk_at_its_last_step_leaves_the_run_where_it_was(monkeypatch):
    def full(path):
        raise FileError(path, "cannot be written: No space left on device.")

    monkeypatch.setattr(folder, "keep_copy", full)
    Path("p/model.cfg").write_text(Path("p/model.cfg").read_text() + "# Mine.\n")
    before = contents(Path("p"))
    with pytest.raises(DarknetError, match="No space"):
        init("d", "p", seed=1)
    assert contents(Path("p")) == before


def test_an_image_that_was_added_to_the_copies_is_not_dropped_in_silence(caplog):
    dataset(label_file("p", 3).parent, [77])
    init("d", "q", earlier="p")
    assert "in no dataset here, left out (1)" in caplog.text and "i77.jpg" in caplog.text


def test_arguments_of_other_types_are_refused():
    for call in lambda: init("d", "q", tile="no"), lambda: init("d", "q", skip_bad="no"), lambda: Project(3):
        with pytest.raises(DarknetError, match=r"True or False|must be a path"):
            call()
