import pytest

from darknet_py import DarknetError, evaluate
from tests.inference import toy


@pytest.fixture
def files(tmp_path):
    toy.write_project(tmp_path)
    return tmp_path / "toy.cfg", tmp_path / "toy.data", tmp_path / "toy.weights"


def test_a_perfect_detector_scores_one_from_any_folder(files, caplog):
    steps = []
    result = evaluate(*files, progress=lambda *step: steps.append(step))
    assert (result.map, result.images, result.tp, result.fp, result.fn) == (1, 3, 3, 0, 0)
    assert [each.name for each in result.classes] == toy.NAMES
    assert steps == [(1, 3), (2, 3), (3, 3)]
    assert not caplog.messages


def test_classes_with_no_labels_get_a_warning(files, tmp_path, caplog):
    (tmp_path / "few.txt").write_text("images/b.png")
    result = evaluate(*files, list_file=tmp_path / "few.txt")
    assert (result.map, result.map_present) == (pytest.approx(1 / 3), 1)
    assert "2 of 3 classes (red, blue)" in caplog.text


def test_the_difficult_list_needs_only_label_files(files, tmp_path):
    (tmp_path / "images" / "b.txt").rename(tmp_path / "images" / "difficult_b.txt")
    (tmp_path / "images" / "b.txt").touch()
    assert evaluate(*files).detections == 3

    files[1].write_text(files[1].read_text() + "difficult = hard.txt")
    (tmp_path / "hard.txt").write_text("".join(f"images/difficult_{name}.png\n" for name in toy.SCENES))
    assert evaluate(*files).detections == 2

    (tmp_path / "hard.txt").write_text("images/difficult_b.png")
    with pytest.raises(DarknetError, match="line for line"):
        evaluate(*files)


@pytest.mark.parametrize(
    "options", [{"points": 1}, {"points": -3}, {"points": 1.5}, {"iou_thresh": 50}, {"progress": True}]
)
def test_bad_arguments_are_named(files, options):
    with pytest.raises(DarknetError, match=next(iter(options))):
        evaluate(*files, **options)
