"""A project ends no worse than it began, and its saved weights detect as well as they trained."""

from pathlib import Path

import numpy as np
import pytest

from darknet_py import Detector, evaluate, init, train
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model
from darknet_py.training.job import prepare
from darknet_py.training.settings import Settings
from tests.networks import arrays, assign
from tests.project import world
from tests.training.pets import CONV, Killed, seen, weights_in

CFG = (
    f"[net]\nwidth=64\nheight=64\nchannels=3\n{CONV * 3}"
    "[convolutional]\nfilters=8\nsize=1\nactivation=linear\n[yolo]\nclasses=3\nnum=1\nanchors=16,16\n"
)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("darknet_py.training.chart.Chart.draw", lambda *_: None)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return world.dataset(tmp_path_factory.mktemp("photos"), range(60))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, photos):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "small.cfg").write_text(CFG)
    project = init(photos, folder / "first", model=folder / "small.cfg", device="cpu")
    assert train(project, iterations=300, device="cpu").best_map > 0.9
    return project


@pytest.fixture
def second(photos, trained):
    return init(photos, "second", earlier=trained, device="cpu")


def set_key(project, key, value):
    lines = project.cfg.read_text().splitlines()
    (place,) = (number for number, line in enumerate(lines) if line.startswith(f"{key}="))
    lines[place] = f"{key}={value}"
    project.cfg.write_text("\n".join(lines))


def fitness(project, weights=None):
    result = evaluate(project, weights=weights, coco=True, device="cpu")
    return (result.map + result.coco.ap) / 2


def loaded(project, weights):
    model = Model(Architecture.load(project.cfg), "cpu")
    model.load(weights)
    return model


def test_fourteen_more_iterations_do_no_harm(trained, second):
    assert Architecture.load(second.cfg).net.learning_rate < Architecture.load(trained.cfg).net.learning_rate
    result = train(second, iterations=14, device="cpu")
    assert fitness(second) >= fitness(trained)
    assert fitness(second, result.paths["final"]) > fitness(trained) - 0.03


def test_a_run_that_ruins_its_start_leaves_the_start_as_the_best(second, caplog):
    set_key(second, "learning_rate", 1)
    events = []
    result = train(second, iterations=14, device="cpu", callbacks=[events.append])
    first, *_, last = (event for event in events if event.kind == "scored")
    assert first.iteration == 0 and last.evaluation.map < first.evaluation.map == result.best_map
    assert result.paths["best"].read_bytes() == (second / "start.weights").read_bytes()
    assert "did not improve on the starting weights" in caplog.text


@pytest.mark.parametrize("last_step", [1, 9])
def test_the_start_still_counts_after_a_resume(second, last_step):
    def die(event):
        if event.kind == "stepped" and event.iteration == last_step:
            raise Killed

    set_key(second, "learning_rate", 1)
    flags = {"iterations": 14, "save_every": 4, "device": "cpu"}
    alone = train(second, backup="alone", **flags)
    with pytest.raises(Killed):
        train(second, backup="resumed", callbacks=[die], **flags)
    resumed = train(second, backup="resumed", resume=True, **flags)
    assert weights_in(Path("resumed")) == weights_in(Path("alone"))
    assert resumed.best_map == alone.best_map and seen(resumed.paths["best"]) == 0


def test_a_cfg_and_its_data_file_train_as_in_darknet(second):
    set_key(second, "learning_rate", 1)
    result = train(second.cfg, second.data, second / "start.weights", map=True, iterations=14, device="cpu")
    assert seen(result.paths["best"]) > 0


def test_a_start_with_new_layers_is_not_scored(photos):
    Path("small.cfg").write_text(CFG)
    events = []
    train(init(photos, "new", model="small.cfg", device="cpu"), iterations=1, callbacks=[events.append])
    assert [event.iteration for event in events if event.kind == "scored"] == [1]


def test_stale_statistics_do_not_outlast_a_short_run(second):
    # Training reads only each batch's own statistics, so these harm nothing but detection.
    model = loaded(second, start := second / "start.weights")
    assign(model, {key: each * 30**2 for key, each in arrays(model).items() if key[1] == "variance"})
    model.save(start)
    hastened = train(second, iterations=100, device="cpu").paths["final"]
    set_key(second, "rolling_share", 0)
    lagging = train(second, iterations=100, device="cpu", backup="lagging").paths["final"]
    # With no rate, a long run only measures the statistics of the trained weights again.
    for key in "learning_rate", "learning_rate_min":
        set_key(second, key, 0)
    flags = {"clear": True, "map": False, "device": "cpu", "backup": "measured"}
    measured = fitness(second, train(second, hastened, iterations=300, **flags).paths["final"])
    assert fitness(second, lagging) < 0.5 < measured - 0.03 < fitness(second, hastened)
    ours, theirs = arrays(loaded(second, hastened)), arrays(loaded(second, lagging))
    for key in (key for key in ours if key[1] not in ("mean", "variance")):
        np.testing.assert_array_equal(ours[key], theirs[key])


def test_a_published_yolox_gets_batch_norm_back_and_starts_as_it_was(real, mirror):
    photos = world.dataset("photos", range(12))
    (photos / "classes.txt").write_text("person\ndog\nhorse\n")
    project = init(photos, "new", model="yolox-nano", size=416, device="cpu")
    job = prepare(Settings.of(cfg=project, device="cpu"))
    assert job.model.architecture.nodes[-4].layer.batch_normalize
    job.model.save("start.weights")
    ours, theirs = (
        Detector(*model, device="cpu").detect(real / "images/person.jpg", thresh=0.5)
        for model in [(project, "start.weights"), ["yolox-nano"]]
    )
    assert [each.name for each in ours] == [each.name for each in theirs] != []
    assert [each.confidence for each in ours] == pytest.approx([each.confidence for each in theirs], abs=0.01)
    second = init(photos, "second", earlier=project, weights="start.weights", device="cpu")
    first, later = (Architecture.load(each.cfg) for each in (project, second))
    assert later.head.scale_x_y == 4 and later.net.learning_rate <= first.net.learning_rate / 2
