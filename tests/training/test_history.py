import csv

import pytest

from darknet_py.training.state import State

pytestmark = pytest.mark.usefixtures("no_chart")


def rows(path):
    with path.open(newline="") as file:
        header, *body = csv.reader(file)
    assert header == ["iteration", "loss", "average_loss", "rate", "map"]
    return [(int(row[0]), *(float(cell) if cell else None for cell in row[1:])) for row in body]


def test_the_file_follows_the_state_through_a_kill_and_a_resume(pets):
    alone = pets.train(backup="alone", map=True)
    assert rows(alone.paths["history"]) == alone.history and alone.history[-1].map is not None
    pets.train_until(5, map=True, save_every=2)
    file = pets.backup / "pets_history.csv"
    assert rows(file) == State.read(pets.backup / "pets.state").records() == alone.history[:4]
    assert pets.train(resume=True).paths["history"].read_bytes() == alone.paths["history"].read_bytes()
    file.unlink()
    pets.train(resume=True)
    assert rows(file) == alone.history


@pytest.mark.parametrize(
    ("deleted", "resume", "iterations"),
    [
        ("nothing", False, [1, 2, 3, 4, 5, 6]),
        ("*.weights", False, [1, 2, 3, 4, 5, 6]),
        ("*.state", True, [5, 6]),
    ],
)
def test_a_history_that_the_run_does_not_continue_is_moved_aside(pets, deleted, resume, iterations):
    pets.train_until(5, save_every=4)
    earlier = (pets.backup / "pets_history.csv").read_bytes()
    for path in pets.backup.glob(deleted):
        path.unlink()
    assert [row[0] for row in rows(pets.train(resume=resume).paths["history"])] == iterations
    assert (pets.backup / "pets_earlier_1/pets_history.csv").read_bytes() == earlier


def test_a_history_that_cannot_be_written_warns_once_and_the_run_goes_on(pets, caplog):
    (pets.backup / "pets_history.csv").mkdir(parents=True)
    assert pets.train(save_every=1).paths["final"].is_file()
    assert caplog.text.count("pets_history.csv: cannot be written") == 1
