"""The intervals, the gap to the training images, and thresholds for each class."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks import intervals
from darknet_py import DarknetError, compare, evaluate
from darknet_py.evaluation import gap
from darknet_py.evaluation.bootstrap import Bootstrap, _t_quantile
from tests.cli.running import run
from tests.inference import toy
from tests.project import world


@pytest.fixture
def files(tmp_path):
    toy.write_project(tmp_path)
    return tmp_path / "toy.cfg", tmp_path / "toy.data", tmp_path / "toy.weights"


@pytest.mark.parametrize("name", ["one class, easy", "one class, hard"])
def test_the_intervals_cover_on_few_images_without_being_useless(name):
    ((_, *covered, width),) = intervals.coverage(intervals.WORLDS[name], [10], trials=40, pool=600)
    assert min(covered) >= 0.85 and width < 0.6


def test_a_draw_scores_as_its_images_would_if_they_were_listed_that_often():
    kind, rng = intervals.WORLDS["3 classes, crowded"], np.random.default_rng(1)
    images = [intervals.image(kind, rng) for _ in range(6)]
    whole, bootstrap = intervals.scored(kind, images, 0)
    for counts, move in zip(next(bootstrap._draws())[:5], bootstrap.resampled_maps(), strict=False):
        drawn = [each for each, count in zip(images, counts, strict=True) for _ in range(int(count))]
        assert whole.map + move == pytest.approx(intervals.scored(kind, drawn, 0)[0].map, abs=1e-5)


@pytest.mark.parametrize(("freedom", "expected"), [(4, 2.776), (9, 2.262), (99, 1.984)])
def test_students_t(freedom, expected):
    assert _t_quantile(0.05, freedom) == pytest.approx(expected, rel=0.02)


def test_nothing_is_claimed_without_labels():
    assert Bootstrap(2).map_interval(0.0) == (0, 1)


def test_a_perfect_score_on_few_images_is_not_trusted(files, tmp_path):
    result = evaluate(*files)
    assert result.low < 0.5 and result.high == result.map == 1 and result.gap is None
    assert result.best_thresh_low < result.best_thresh < result.best_thresh_high
    (tmp_path / "few.txt").write_text("images/b.png")  # Two classes then count as 0.
    result = evaluate(*files, list_file=tmp_path / "few.txt")
    assert (result.low, result.high) == pytest.approx((0, 1 / 3))


def test_each_class_takes_its_own_threshold(files, tmp_path):
    result = evaluate(*files, thresh={"blue": 1, None: 0.1}, out=tmp_path / "report")
    assert [each.tp for each in result.classes] == [1, 1, 0] and result.map == 1
    run("map", *files, "--thresh", "0.1", "--thresh", "red=0.1,blue=1", "--json", tmp_path / "map.json")
    written = json.loads((tmp_path / "map.json").read_text())
    assert written["thresh"] == result.thresh == {"red": 0.1, "green": 0.1, "blue": 1}
    assert (written["tp"], written["low"], written["high"]) == (2, result.low, 1)
    with pytest.raises(DarknetError, match="no class 'bleu'"):
        evaluate(*files, thresh={"bleu": 0.5})


def test_thresholds_follow_the_names_on_a_dataset_with_other_classes(files, tmp_path):
    other = world.dataset(tmp_path / "other", [0, 2, 3, 5], names=["blue", "red"])
    result = evaluate(files[0], other, files[2], thresh={"green": 0.5, "blue": 1})
    assert {each.name: each.tp for each in result.classes} == {"red": 2, "blue": 0}


def with_bias(weights, index, bias):
    values = np.fromfile(weights, "<f4")
    values[5 + index] = bias  # After the header's 20 bytes.
    values.tofile(weights)


def test_it_says_when_the_default_threshold_finds_nothing(files):
    assert not evaluate(*files).advice
    with_bias(files[2], 5, -42)
    assert "would find no red" in evaluate(*files).advice[0]
    with_bias(files[2], 6, -39.5)
    with_bias(files[2], 7, -37)
    result = evaluate(*files)
    assert (result.tp, result.map) == (0, 1)
    assert f"would find nothing. Give it --thresh {result.best_thresh}" in str(result)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world.write_toy()
    made = world.init(world.dataset("photos", range(60)), "pets")
    shutil.copy("toy/toy.cfg", made.cfg)
    shutil.copy("toy/toy.weights", made.run_file("best.weights"))
    return made


def mislabel(project, split):
    for seed in sorted(world.side(project, split))[::2]:
        world.label_file(project, seed).write_text(f"{seed % 3} 0.5 0.5 0.9 0.9\n")


@pytest.mark.parametrize(("spoilt", "helps"), [(None, ()), ("valid", ("images",)), ("train", ("time",))])
def test_the_gap_tells_more_images_from_more_time(project, monkeypatch, spoilt, helps):
    monkeypatch.setattr(gap, "_MOST_IMAGES", 20)
    mislabel(project, spoilt)
    result = evaluate(project)
    assert (result.gap.images, result.gap.would_help) == (20, helps)
    assert result.images == len(world.side(project, "valid")) and (result.map == 1) == (spoilt != "valid")
    assert "For comparison only, 20 of the training images" in str(result)


def test_lost_training_images_do_not_stop_the_score(project):
    for seed in world.side(project, "train"):
        world.label_file(project, seed).with_suffix(".jpg").unlink()
    result = evaluate(project)
    assert (result.map, result.gap) == (1, None)


def test_compare_tells_tighter_boxes_where_the_map_is_equal(project):
    loose = Path(shutil.copytree(project, "loose"))
    with_bias(loose / "backup/model_best.weights", 2, 0.4)  # Its boxes are half as wide again.
    result = compare([loose, project])
    (found,) = result.differences
    assert (found.difference, found.sure, found.tight_sure) == (0, False, True)
    assert 0 < found.tight_low < found.tight_difference < found.tight_high
    assert found.tight_difference == result.runs[1].tight_map - result.runs[0].tight_map
    assert "pets is better" in str(result).splitlines()[-1]
