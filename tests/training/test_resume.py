import gc
import hashlib
import re
import shutil
import struct
import weakref
from pathlib import Path

import pytest

from darknet_py import DarknetError
from darknet_py.training import validation
from darknet_py.training.settings import Settings
from darknet_py.training.trainer import Trainer
from tests.training.pets import CONV, seen, weights_in

pytestmark = pytest.mark.usefixtures("no_chart")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("net", "head", "second_layer"),
    [
        ({"ema_alpha": 0.5, "subdivisions": 2}, {}, ""),
        ({"adam": 1, "rolling_share": 0.05}, {}, ""),
        ({"resize_step": 8, "dynamic_minibatch": 1}, {"random": 1}, ""),
        ({}, {}, "dont_update=5\n"),  # Its gradients pile up across the save.
    ],
    ids=["ema", "adam", "random", "piled-up-gradients"],
)
def test_a_resumed_run_equals_one_left_alone(pets, net, head, second_layer):
    pets.write_cfg(head, max_batches=1000, **net)
    edit(pets.cfg, CONV * 2, CONV * 2 + second_layer)
    flags = {"seed": 5, "map": True, "save_every": 2, "iterations": 8}
    alone = pets.train(backup="alone", **flags)
    pets.train_until(1, **flags)
    pets.train_until(5, resume=True)
    pets.train_until(7, pets.backup / "pets_last.weights")
    resumed = pets.train(resume=True)
    assert weights_in(pets.backup) == weights_in(Path("alone"))
    assert (resumed.history, resumed.best_map) == (alone.history, alone.best_map)
    assert resumed.paths.keys() == alone.paths.keys()


def test_the_best_map_and_the_next_score_carry_over(pets, caplog):
    pets.write_cfg(max_batches=310, policy="steps", steps=205, scales=0, learning_rate=0.004, mosaic=0)
    alone = pets.train(backup="alone", map_every=100)
    pets.train_until(260, map_every=100, save_every=50)
    events = []
    resumed = pets.train(resume=True, callbacks=[events.append])
    assert [event.iteration for event in events if event.kind == "scored"] == [300, 310]
    assert sum(event.kind == "progress" and event.task == "Scoring" for event in events) == 2 * 2
    assert (resumed.history, resumed.best_map) == (alone.history, alone.best_map)
    assert resumed.paths["best"].read_bytes() == alone.paths["best"].read_bytes()
    assert not caplog.messages


def test_the_best_weights_are_scored_again_on_another_validation_list(pets):
    pets.train(map=True)
    pets.write_cfg(max_batches=8)
    (pets.folder / "valid.txt").write_text("images/6.png\nimages/7.png\nimages/6.png")
    events = []
    pets.train(resume=True, callbacks=[events.append])
    assert sum(event.kind == "progress" and event.task == "Scoring" for event in events) == 2 * 3


def test_the_best_weights_are_scored_in_a_model_that_is_gone_before_the_arena_comes(pets, monkeypatch):
    pets.train(map=True)
    pets.write_cfg(max_batches=8)
    (pets.folder / "valid.txt").write_text("images/6.png")
    trainer = Trainer(Settings.of(cfg=pets.cfg, data=pets.data, resume=True, device="cpu"))
    live, scored, score, step = trainer.model, [], validation.tally_of, trainer.job.solver.step

    def noted(model, *rest, **options):
        if not scored:
            assert model is not live and live.programs.arena not in live.backend._arrays
        scored.append(weakref.ref(model.backend))
        return score(model, *rest, **options)

    def checked(*batch, **options):
        assert scored[0]() is None
        return step(*batch, **options)

    monkeypatch.setattr(validation, "tally_of", noted)
    monkeypatch.setattr(trainer.job.solver, "step", checked)
    gc.disable()
    try:
        assert len(trainer.run().history) == 8
    finally:
        gc.enable()
    assert scored[-1]() is live.backend


def test_resume_keeps_the_starting_weights_of_a_run_that_saved_none(pets):
    start = pets.train(backup="start", seed=9).paths["final"]
    alone = pets.train(start, clear=True, backup="alone")
    pets.train_until(2, start, clear=True, resume=True, backup=pets.backup)
    start.unlink()
    assert (
        pets.train(start, clear=True, resume=True).paths["final"].read_bytes()
        == alone.paths["final"].read_bytes()
    )


def test_a_checkpoint_resumes_exactly_from_another_folder(pets):
    alone = pets.train(backup="alone", seed=3)
    pets.train_until(4, backup="there", seed=3, save_every=3)
    assert (
        pets.train("there/pets_last.weights").paths["final"].read_bytes() == alone.paths["final"].read_bytes()
    )
    assert seen(Path("there/pets_last.weights")) == 12


def test_a_finished_run_resumes_to_nothing_or_to_a_later_end(pets, caplog):
    first = pets.train(iterations=4, map=True)
    before = weights_in(pets.backup)
    assert pets.train(resume=True) == first and weights_in(pets.backup) == before
    with pytest.raises(DarknetError, match=r"at iteration 4, and the run ends at 3\..*raise --iterations"):
        pets.train(resume=True, iterations=3)
    assert pets.train(resume=True, iterations=5).history[:4] == first.history
    assert "max_batches from 4 to 5" in caplog.text
    assert len(pets.train(first.paths["final"]).history) == 6, "naming the weights goes on to the cfg's end"


def test_darknets_own_checkpoints_resume_as_in_darknet(pets, caplog):
    caplog.set_level("INFO", "darknet_py.training")
    pets.write_data(saveweights=2)
    pets.train_until(6, save_every=5)
    (pets.backup / "pets.state").unlink()
    (pets.backup / "pets_last.weights").write_bytes((pets.backup / "pets_last.weights").read_bytes()[:999])
    assert [record.iteration for record in pets.train(resume=True).history] == [5, 6]
    assert re.search(r"passed over: .*pets_last\.weights: has 999 bytes", caplog.text)
    assert re.search(r"Resuming as Darknet does, at iteration 4: .*pets_4\.weights", caplog.text)


def test_early_weights_are_saved_on_both_sides_of_a_resume(pets):
    pets.write_cfg(save_early="2,5")
    pets.train_until(4)
    paths = pets.train(resume=True).paths
    assert [suffix for suffix in paths if suffix.isdigit()] == ["2", "5"]
    assert 5 * seen(paths["2"]) == 2 * seen(paths["5"]) > 0


def test_a_run_that_darknet_took_further_is_not_wound_back(pets):
    pets.train_until(6, backup="darknet", save_every=5)
    pets.train_until(3, save_every=2)
    shutil.copy("darknet/pets_last.weights", pets.backup)
    assert [record.iteration for record in pets.train(resume=True).history] == [1, 2, 6]


def test_going_back_to_a_numbered_checkpoint_is_not_undone_by_resume(pets):
    pets.write_data(saveweights=1)
    pets.train_until(6, save_every=5)
    pets.train_until(3, pets.backup / "pets_1.weights")
    events = []
    pets.train(resume=True, callbacks=[events.append])
    assert [event.iteration for event in events if event.kind == "stepped"] == [3, 4, 5, 6]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("pets.cfg", "hue=0.1", "hue = .10 # As before.", None),
        (
            "pets.cfg",
            "hue=0.1",
            "hue=0.2\nadam=1\nema_alpha=.9",
            "adam from False to True;.* hue from 0.1 to 0.2",
        ),
        ("pets.cfg", "num=1", "num=1\njitter=.4", "jitter of layer 3 from 0.2 to 0.4"),
        ("pets.cfg", "batch=4", "batch=8", "moves the count from iteration 4 to 2"),
        ("train.txt", "images/0.png\n", "", r"from \(6 images, .* to \(5 images"),
        ("images/0.txt", "0 ", "1 ", "training images or labels have changed"),
    ],
)
def test_changes_that_matter_are_warned_of(pets, file, old, new, message, caplog):
    pets.train_until(5, save_every=4)
    edit(pets.folder / file, old, new)
    assert pets.train(resume=True).history[-1].iteration == 6
    assert re.search(message, caplog.text) if message else not caplog.messages


def test_another_seed_is_used_and_warned_of(pets, caplog):
    alone = pets.train(backup="alone", seed=1)
    pets.train_until(5, save_every=4, seed=1)
    assert pets.train(resume=True, seed=0).history[-1] != alone.history[-1]
    assert "the seed from 1 to 0" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:16] + struct.pack("<I", 2) + data[20:], "has format 2.*Upgrade darknet-py"),
        (lambda data: data[:-100], "damaged: its checksum is wrong.*delete it"),
        (lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "damaged: its checksum is wrong"),
        (lambda data: b"", "damaged: it has 0 bytes"),
    ],
)
@pytest.mark.parametrize("by_name", [False, True])
def test_a_state_that_cannot_be_read_is_refused_and_nothing_changes(pets, change, message, by_name):
    pets.train_until(3, save_every=2)
    state = pets.backup / "pets.state"
    state.write_bytes(change(state.read_bytes()))
    before = {path: path.read_bytes() for path in pets.backup.iterdir()}
    with pytest.raises(DarknetError, match=rf"pets\.state: .*{message}"):
        pets.train(pets.backup / "pets_last.weights") if by_name else pets.train(resume=True)
    assert {path: path.read_bytes() for path in pets.backup.iterdir()} == before


def test_the_state_of_another_network_is_refused(pets):
    pets.train_until(3, save_every=2)
    edit(pets.cfg, "filters=16", "filters=32")
    with pytest.raises(DarknetError, match=r"another network: its layer 0 is .*3x3x3x16.*3x3x3x32"):
        pets.train(resume=True)


def test_a_state_saved_by_another_run_meanwhile_is_not_wound_back(pets):
    pets.train_until(3, save_every=2)
    late = Trainer(Settings(cfg=pets.cfg, data=pets.data, resume=True, device="cpu"))
    pets.train(resume=True)
    with pytest.raises(DarknetError, match="another run saved it while this one was starting"):
        late.run()
    assert seen(pets.backup / "pets_last.weights") == 24


def test_clear_honours_dontload(pets):
    pets.write_cfg(learning_rate=0)
    edit(pets.cfg, "activation=linear\n", "activation=linear\ndontload=1\n")
    start = pets.train(backup="start", seed=1).paths["final"]
    cleared, fresh = (
        pets.train(weights, clear=True, backup="b").paths["final"].read_bytes() for weights in (start, None)
    )
    head = slice(-4 * 16 * 7, None)
    assert cleared[head] == fresh[head] != start.read_bytes()[head]
    assert cleared[400:1000] == start.read_bytes()[400:1000] != fresh[400:1000]


def test_a_state_of_format_1_opens_and_continues(pets):
    """The fixture is never to be made again: it stands for the states on users' disks."""
    fixture = Path(__file__).with_name("format_1")
    shutil.copy(fixture / "pets.cfg", pets.cfg)
    pets.backup.mkdir()
    shutil.copy(fixture / "pets.state", pets.backup)
    pets.train_until(5, resume=True, device="reference")
    assert {
        name: hashlib.sha256(data).hexdigest()[:16] for name, data in weights_in(pets.backup).items()
    } == {
        "pets_last.weights": "f9510aa2ed7e53c2",
        "pets_ema.weights": "dcb84ae45dbed586",
    }
    job = Trainer(Settings(cfg=pets.cfg, data=pets.data, resume=True, device="reference")).job
    assert (job.settings.seed, job.settings.map) == (7, True)
    sums = {name: abs(job.model.backend.read(each)).sum() for name, each in job.solver.buffers.items()}
    assert sums == pytest.approx(
        {"gradients": 721.9139, "velocity": 270.945, "squares": 59.15686, "average": 24.01969}, rel=1e-5
    )
    history = pets.train(resume=True, device="reference").history
    assert [record.iteration for record in history] == [1, 2, 3, 4, 5, 6]
    assert history[3].loss == 19.30737799556662 and history[-1].map is not None
