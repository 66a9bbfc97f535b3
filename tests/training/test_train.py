import dataclasses
import re

import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError, evaluate
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model
from tests.training.pets import seen


def test_checkpoints_have_darknets_names_and_timing(pets):
    pets.write_cfg(max_batches=7, ema_alpha=0.9)
    pets.write_data(saveweights=3, savelast=2)
    events = []
    result = pets.train(map=True, callbacks=[events.append])
    saves = [
        (event.iteration, event.path.stem.removeprefix("pets_")) for event in events if event.kind == "saved"
    ]
    assert saves == [
        *[(2, "last"), (3, "3"), (4, "last"), (4, "ema")],
        *[(6, "6"), (6, "last"), (6, "ema"), (7, "final"), (7, "best")],
    ]
    assert sorted(path.name for path in result.paths.values()) == pets.saved()
    assert [seen(result.paths[suffix]) for suffix in ("3", "last", "final")] == [12, 24, 28]
    with Image.open(pets.backup / "chart_pets.png") as chart:
        assert chart.size == (900, 500)


def test_events_and_history_tell_the_same_story(pets):
    pets.write_cfg(subdivisions=2, burn_in=4, power=1)
    events = []
    result = pets.train(map=True, callbacks=[events.append])
    kinds = [event.kind for event in events if event.kind != "progress"]
    assert kinds == ["started", *["stepped"] * 6, "saved", "scored", "saved"]
    steps = [event for event in events if event.kind == "stepped"]
    assert [(step.iteration, step.loss, step.average_loss) for step in steps] == [
        r[:3] for r in result.history
    ]
    assert [step.rate for step in steps] == pytest.approx([0.00025, 0.0005, 0.00075, 0.001, 0.001, 0.001])
    assert steps[1].average_loss == pytest.approx(0.9 * steps[0].loss + 0.1 * steps[1].loss)
    assert (steps[0].next_map, steps[0].size, len(steps[0].heads), steps[-1].seconds_left) == (
        6,
        (32, 32),
        2,
        0,
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        steps[0].loss = 0


def test_it_learns_and_its_map_is_that_of_the_saved_weights(pets):
    pets.write_cfg(max_batches=400, learning_rate=0.004, mosaic=0, hue=0)
    result = pets.train(map=True)
    scores = {record.iteration: record.map for record in result.history if record.map is not None}
    assert list(scores) == list(range(40, 401, 40))
    assert result.best_map == max(scores.values()) > 0.7
    assert evaluate(pets.cfg, pets.data, result.paths["best"], device="cpu").map == result.best_map


def test_one_seed_writes_the_same_bytes_with_or_without_scoring(pets):
    pets.write_cfg({"random": 1}, max_batches=120, resize_step=8, dynamic_minibatch=1)
    events = []
    runs = [
        pets.train(seed=1, backup="a", callbacks=[events.append]),
        pets.train(seed=1, backup="b", map=True),
    ]
    first, again, other = (
        each.paths["final"].read_bytes() for each in [*runs, pets.train(seed=2, backup="c")]
    )
    assert first == again != other
    steps = [event for event in events if event.kind == "stepped"]
    assert [step.iteration for step in steps] == list(range(1, 121))
    assert steps[0].size == (56, 56) and len({(step.size, step.batch) for step in steps}) > 1
    assert seen(runs[0].paths["final"]) == 120 * 4


def test_iterations_scales_the_schedule(pets):
    pets.write_cfg(max_batches=1000, burn_in=200, power=1, policy="steps", steps="500,800", scales=".1,.1")
    rates = [record.rate for record in pets.train(iterations=10).history]
    assert rates == pytest.approx([5e-4, *[1e-3] * 3, *[1e-4] * 3, *[1e-5] * 3])


def test_an_earlier_run_is_moved_aside(pets, caplog):
    first = pets.train(save_every=5).paths["final"].read_bytes()
    (pets.backup / "other_final.weights").write_bytes(b"another network's")
    pets.train(pets.backup / "pets_final.weights", clear=True)
    pets.train()
    assert (pets.backup / "pets_earlier_1/pets_final.weights").read_bytes() == first
    assert (pets.backup / "pets_earlier_1/pets_last.weights").is_file()
    assert (pets.backup / "pets_earlier_1/pets.state").is_file()
    assert pets.saved() == [
        "chart_pets.png",
        "other_final.weights",
        "pets.state",
        "pets_earlier_1",
        "pets_earlier_2",
        "pets_final.weights",
        "pets_history.csv",
        "pets_trained_on.json",
    ]
    assert f"moved to {pets.backup / 'pets_earlier_2'}" in caplog.text


def test_a_checkpoint_of_the_folder_resumes_and_keeps_the_best_weights(pets):
    pets.write_cfg(max_batches=400, learning_rate=0.004, mosaic=0, hue=0)
    pets.write_data(saveweights=1)
    first = pets.train(map=True)
    best = first.paths["best"].read_bytes()
    pets.write_cfg(max_batches=3)
    second = pets.train(first.paths["1"], map=True)
    assert [record.iteration for record in second.history] == [1, 2, 3]
    assert second.history[-1].map < second.best_map == first.best_map
    assert second.paths["best"].read_bytes() == best
    assert not (pets.backup / "pets_earlier_1").exists()


def test_a_backbone_is_loaded_and_the_rest_starts_random(pets, caplog):
    caplog.set_level("INFO", "darknet_py.training")
    pets.write_cfg(learning_rate=0)
    backbone = pets.folder / "pets.conv.1"
    Model(Architecture.load(pets.cfg), "cpu", seed=7).save(backbone, layers=1)
    filters = backbone.read_bytes()[-16 * 27 * 4 :]
    assert filters in pets.train(backbone).paths["final"].read_bytes()
    assert "Loaded 1 of the 3 layers that have weights" in caplog.text


def test_finished_weights_are_refused_and_nothing_is_written(pets):
    weights = pets.train(backup="elsewhere").paths["final"]
    with pytest.raises(DarknetError, match=r"at iteration 6, and the run ends at 6\. Add --clear"):
        pets.train(weights)
    assert not pets.backup.exists()
    assert len(pets.train(weights, clear=True).history) == 6


def test_divergence_stops_the_run_and_keeps_a_good_checkpoint(pets):
    pets.write_cfg(max_batches=100, policy="steps", steps=3, scales=1e30)
    with pytest.raises(
        DarknetError, match=r"diverged at iteration 3.*is 0, \[conv.*pets_last\.weights.*learning_rate"
    ):
        pets.train(save_every=1)
    assert pets.saved() == [
        "chart_pets.png",
        "pets.state",
        "pets_history.csv",
        "pets_last.weights",
        "pets_trained_on.json",
    ]
    assert np.abs(np.fromfile(pets.backup / "pets_last.weights", np.float32, offset=20)).max() < 1e3


@pytest.mark.parametrize(
    ("net", "head", "message"),
    [
        ({"batch": 1}, {}, r"pets\.cfg:5: batch=1 .*set batch=64 and subdivisions=16"),
        ({"batch": None}, {}, r"pets\.cfg:1: .*set batch=64"),
        ({"max_batches": None}, {}, "max_batches leaves nothing to train"),
        ({"channels": 2}, {}, "channels=2 does not fit images"),
        ({"policy": "steps"}, {}, "needs steps="),
    ],
)
def test_a_cfg_that_cannot_train_is_refused(pets, net, head, message):
    pets.write_cfg(head, **net)
    with pytest.raises(DarknetError, match=message):
        pets.train()
    assert not pets.backup.exists()


def test_sizes_that_random_would_pick_are_checked_first(pets):
    pets.write_cfg({"random": 1}, resize_step=2)
    pets.cfg.write_text(
        pets.cfg.read_text().replace(
            "[yolo]", "[upsample]\nstride=2\n[route]\nlayers=-1,0\n[conv]\nfilters=7\n[yolo]"
        )
    )
    with pytest.raises(DarknetError, match=r"resize_step=2 lets random= pick \d+x\d+"):
        pets.train()


@pytest.mark.parametrize(
    ("net", "data", "message"),
    [
        (
            {"batch": 10, "subdivisions": 4},
            {},
            "batch=10 does not divide by subdivisions=4, so each iteration uses 8",
        ),
        ({"burn_in": 4000}, {}, "burn_in=4000 lasts all 6 iterations"),
        ({"cutmix": 1}, {}, "cutmix=1 asks for CutMix"),
    ],
)
def test_doubtful_settings_warn_once(pets, net, data, message, caplog):
    pets.write_cfg(**net)
    pets.write_data(**data)
    pets.train(map=True)
    assert [message in each for each in caplog.messages] == [True]


def test_more_boxes_than_max_warns(pets, caplog):
    pets.write_cfg({"max": 1})
    (pets.folder / "images/0.txt").write_text("0 .2 .2 .3 .3\n1 .7 .7 .3 .3")
    pets.train()
    assert re.search(r"more boxes than max=1.*0\.png has 2", caplog.text)


def test_a_class_missing_from_the_validation_list_warns(pets, caplog):
    (pets.folder / "valid.txt").write_text("images/6.png")
    pets.train(map=True)
    assert "each counted as 0 in the mAP (1): dog." in caplog.text


def test_all_problems_are_listed_together(pets):
    pets.write_cfg(batch=1)
    pets.write_data(classes=3, backup="pets.names/out", savelast="often")
    (pets.folder / "images/1.png").unlink()
    (pets.folder / "images/7.txt").write_text("0 20 20 8 8")
    with pytest.raises(DarknetError) as caught:
        pets.train("gone.weights", map=True)
    heading, *lines = str(caught.value).splitlines()
    causes = [
        "batch=1",
        "counts disagree",
        "train.txt:2",
        "pixels",
        "savelast",
        "backup folder",
        "gone.weights",
    ]
    assert heading == "7 problems:"
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))


@pytest.mark.parametrize(
    "options",
    [{"seed": -1}, {"seed": 1.5}, {"iterations": 0}, {"save_every": "5"}, {"callbacks": [3]}, {"backup": 3}],
)
def test_bad_arguments_are_refused_by_name(pets, options):
    with pytest.raises(DarknetError, match=f"^{next(iter(options))} must be"):
        pets.train(**options)
