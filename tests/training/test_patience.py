from pathlib import Path
from types import SimpleNamespace

import pytest

from darknet_py import DarknetError
from darknet_py.training import timetable
from darknet_py.training.validation import Validation
from tests.training.pets import seen, weights_in

pytestmark = pytest.mark.usefixtures("no_chart")
# By iteration. A dip that recovers starts the count again, and a tie is no rise.
SCORES = {2: 0.3, 4: 0.2, 6: 0.5, 8: 0.5, 10: 0.4, 12: 0.45, 14: 0.1, 16: 0.1, 18: 0.1, 20: 0.1}


@pytest.fixture(autouse=True)
def scripted_scores(pets, monkeypatch):
    pets.write_cfg(max_batches=20)
    pets.write_data(saveweights=1000)
    (pets.folder / "train.txt").write_text("images/0.png\nimages/1.png\n")
    monkeypatch.setattr(timetable, "_FEWEST_BETWEEN_SCORES", 2)
    monkeypatch.setattr(timetable, "_SCORING_SHARE", 1)
    monkeypatch.setattr(
        Validation, "_score", lambda _, model: SimpleNamespace(map=SCORES[model.iteration], coco=None)
    )


def test_it_stops_when_the_map_has_not_risen_and_says_why(pets, caplog):
    caplog.set_level("INFO", "darknet_py.training")
    result = pets.train(patience=2)
    assert (result.history[-1].iteration, result.best_map, result.stopped_early) == (10, 0.5, True)
    assert (seen(result.paths["final"]), seen(result.paths["best"])) == (10 * 4, 8 * 4)
    assert "Stopped at iteration 10 of 20: the mAP has not risen above 0.5000 in 2 scorings" in caplog.text


def test_patience_that_lasts_to_the_end_is_no_early_stop(pets):
    result = pets.train(patience=7)
    assert (result.history[-1].iteration, result.stopped_early) == (20, False)


def test_it_lasts_across_resumes_and_a_stopped_run_stays_stopped(pets):
    alone = pets.train(backup="alone", patience=2)
    pets.train_until(9, patience=2)
    first = pets.train(resume=True)
    assert first.history == alone.history
    assert pets.train(resume=True) == first
    assert weights_in(pets.backup) == weights_in(Path("alone"))


def test_a_resume_may_bring_more_patience_or_less(pets):
    pets.train_until(11, map=True)
    assert seen(pets.train(resume=True, patience=1).paths["final"]) == 10 * 4
    assert seen(pets.train(resume=True, patience=3).paths["final"]) == 12 * 4
    assert seen(pets.train(resume=True, map=False).paths["final"]) == 20 * 4


def test_naming_the_final_weights_starts_the_count_again(pets):
    assert pets.train(pets.train(patience=2).paths["final"]).history[-1].iteration == 14


def test_another_validation_list_starts_the_count_again(pets):
    pets.train(patience=2)
    (pets.folder / "valid.txt").write_text("images/5.png\n")
    assert pets.train(resume=True).history[-1].iteration == 14


@pytest.mark.parametrize("options", [{"patience": 0}, {"patience": 1.5}, {"patience": 2, "map": False}])
def test_patience_that_means_nothing_is_refused(pets, options):
    with pytest.raises(DarknetError, match="patience"):
        pets.train(**options)
