"""One dataset type: where each box is written, and how its classes are matched to a model's."""

from pathlib import Path

import pytest

from darknet_py import evaluate, train
from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.images import image_digest
from darknet_py.dataset.opening import open_dataset
from darknet_py.dataset.samples import digests_of
from tests.inference import toy
from tests.project.importers.exports import picture, save, voc_xml, zipped

BOX = "0.5 0.5 0.25 0.25"


@pytest.mark.parametrize(
    ("theirs", "ids"),
    [
        (["dog", "cat"], {0: 1, 1: 0}),
        (["CAT", "hound"], {0: 0}),
        (["Cat", "cat", "dog"], {0: 1, 1: 2}),
        ([], {}),
    ],
)
def test_lists_are_matched_by_name(theirs, ids):
    assert ClassList(["cat", "dog"]).ids_in(theirs) == ids


def test_lines_stay_with_their_boxes(tmp_path):
    rows = f"\n0 {BOX}\n0 {BOX}\n1 0.5 0.5 0 0\n1 {BOX}\n"
    with open_dataset(
        save(tmp_path, {"a.jpg": picture(0), "a.txt": rows, "classes.txt": "cat\ndog"})
    ) as dataset:
        (sample,) = dataset.samples
        (dogs,) = dataset.in_classes(ClassList(["dog"])).samples
        assert digests_of([sample]) == [image_digest(tmp_path / "a.jpg")]
    assert (sample.places, sample.boxes[:, 0].tolist()) == ([2, 5], [0, 1])
    assert (dogs.places, dogs.boxes[:, 0].tolist()) == ([5], [0])


def test_a_place_in_a_zip_is_given_as_typed(tmp_path):
    xml = voc_xml("a.jpg", (64, 48), [("cat", (80, 0, 90, 9)), ("cat", (1, 2, 30, 40))])
    archive = zipped(tmp_path / "d.zip", {"set/a.jpg": picture(0), "set/a.xml": xml})
    with open_dataset(archive) as dataset:
        (sample,) = dataset.samples
        assert (dataset.as_typed(sample.label_file), sample.places) == (
            str(archive / "set/a.xml"),
            ["object 2"],
        )


def test_a_list_keeps_its_order_and_its_repeats(tmp_path):
    files = {"a.jpg": picture(0), "b.jpg": picture(1), "a.txt": f"0 {BOX}", "x.data": "train = list.txt"}
    with open_dataset(save(tmp_path, files | {"list.txt": "b.jpg\na.jpg\nb.jpg"}) / "x.data") as dataset:
        assert [sample.image.stem for sample in dataset.split("train")] == ["b", "a", "b"]


def test_training_scores_the_classes_that_map_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.write_trained(Path("pets"))
    Path("pets/own.names").write_text("red\nlime\nblue\n")
    data = Path("pets/dataset.data")
    data.write_text(data.read_text().replace("model.names", "own.names"))
    scored = []
    options = {"weights": "pets", "clear": True, "backup": "new", "callbacks": [scored.append]}
    train("pets", **options)
    during = [event.evaluation for event in scored if hasattr(event, "evaluation")][-1]
    after = evaluate("pets", weights="new/model_final.weights")
    assert [each.name for each in during.classes] == [each.name for each in after.classes] == ["red", "blue"]
    assert during.map == pytest.approx(after.map)
