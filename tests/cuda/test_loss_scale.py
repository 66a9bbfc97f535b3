"""The loss scale of float16, on the emulator as sm_75."""

from pathlib import Path

import numpy as np
import pytest

from darknet_py import DarknetError
from darknet_py.plan import half
from darknet_py.runtime.solver import Solver
from darknet_py.training.divergence import blown_weights
from darknet_py.training.state import State
from tests.networks import arrays, changes, random_batch, random_model, worst_error, write_cfg
from tests.training.pets import CONV, Pets, weights_in

LAYERS = "bn filters=8 | bn filters=8 | head"


@pytest.fixture(autouse=True)
def as_sm_75(monkeypatch):
    monkeypatch.setattr("darknet_py.cuda.emulator.driver.SM", 75)


def scaling(model):
    return model.backend.read(model.loss_scale).ravel().tolist()


def test_an_overflow_skips_the_update_and_lowers_the_scale(tmp_path):
    model = random_model(write_cfg(tmp_path, LAYERS), "emulator", precision="half")
    solver, batch = Solver(model), random_batch(model)
    solver.step(*batch)
    assert scaling(model) == [half.FIRST_SCALE, 1]

    def trained():
        tensors = model.parameters.trained, model.half.weights.packing.packed, solver.buffers["velocity"]
        return [model.backend.read(tensor).tobytes() for tensor in tensors]

    before = trained()
    model.backend.write(model.loss_scale, np.array([2.0**24, 7]))
    for exponent in 23, 22, 21:  # The last is a replay of the graph.
        assert np.isfinite(solver.step(*batch).loss)
        assert scaling(model) == [2.0**exponent, 0] and trained() == before
        assert not model.backend.read(solver.buffers["gradients"]).any()
    model.backend.write(model.loss_scale, np.array([256, half.SCALE_RULE.patience - 1]))
    solver.step(*batch)
    assert scaling(model) == [512, 0] and all(map(bytes.__ne__, trained(), before))


def test_gradients_that_no_scale_makes_finite_are_not_skipped_for_ever(tmp_path):
    model = random_model(write_cfg(tmp_path, f"{LAYERS} delta_normalizer=1e20"), "emulator", precision="half")
    solver, batch = Solver(model), random_batch(model)
    model.backend.write(model.loss_scale, np.array([2 * half.SCALE_RULE.lowest, 0]))
    solver.step(*batch)
    assert blown_weights(model) is None
    solver.step(*batch)
    assert blown_weights(model).startswith("0, [convolutional]")


def test_the_scale_keeps_small_gradients(tmp_path, monkeypatch):
    cfg = write_cfg(tmp_path, f"{LAYERS} delta_normalizer=1e-7", decay=0, learning_rate=1e4)
    expected, errors = changes(random_model(cfg), steps=1), []
    for scale in 1.0, 2.0**20:
        monkeypatch.setattr(half, "FIRST_SCALE", scale)
        errors.append(
            worst_error(changes(random_model(cfg, "emulator", precision="half"), steps=1), expected)
        )
    assert errors[0] > 0.3 and errors[1] < 0.05


def test_clamped_and_waiting_gradients_follow_a_scale_that_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(half, "FIRST_SCALE", 16.0)
    monkeypatch.setattr(half, "SCALE_RULE", half.SCALE_RULE._replace(patience=1))
    layers = "bn filters=8 dont_update=2 | bn filters=8 | head delta_normalizer=20"
    cfg = write_cfg(tmp_path, layers, try_fix_nan=1, learning_rate=0.0002)
    model = random_model(cfg, "emulator", precision="half")
    assert worst_error(changes(model, steps=3), changes(random_model(cfg), steps=3)) < 0.05
    assert scaling(model) == [128, 0] and np.isfinite(arrays(model)[0, "weights"]).all()


@pytest.fixture
def pets(tmp_path, monkeypatch):
    """Its second layer's gradients pile up across a save, and the scale doubles at every second step."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("darknet_py.training.chart.Chart.draw", lambda self, records: None)
    monkeypatch.setattr(half, "FIRST_SCALE", 4.0)
    monkeypatch.setattr(half, "SCALE_RULE", half.SCALE_RULE._replace(patience=2))
    pets = Pets(tmp_path)
    pets.write_cfg(max_batches=5, batch=2)
    pets.cfg.write_text(pets.cfg.read_text().replace(CONV * 2, CONV * 2 + "dont_update=4\n"))
    return pets


HALF = {"device": "emulator", "precision": "half", "save_every": 1}


def test_the_scale_survives_a_resume(pets):
    pets.train(backup="alone", **HALF)
    pets.train_until(4, **HALF)
    (path,) = pets.backup.glob("*.state")
    assert State.read(path).file.read("loss_scale").tolist() == [8, 1]
    pets.train(resume=True, **HALF)
    assert weights_in(pets.backup) == weights_in(Path("alone"))
    assert State.read(path).file.read("loss_scale").tolist() == [16, 1]


def test_a_state_holds_gradients_at_their_true_size(pets):
    piled = []
    for folder, options in ("half", HALF), ("single", HALF | {"precision": "float32"}):
        pets.train_until(2, backup=folder, **options)
        piled.append(State.read(*Path(folder).glob("*.state")).file.read("gradients/1/weights"))
    assert np.linalg.norm(piled[0] - piled[1]) < 0.1 * np.linalg.norm(piled[1])


def test_an_impossible_scale_in_a_state_is_refused(pets, monkeypatch):
    monkeypatch.setattr(half, "FIRST_SCALE", 2.0**-20)
    pets.train_until(2, **HALF)
    with pytest.raises(DarknetError, match="loss scale is impossible"):
        pets.train(resume=True, **HALF)
