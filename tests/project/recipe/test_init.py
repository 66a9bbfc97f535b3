import json
import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from darknet_py import Detector
from darknet_py.formats.durations import as_seconds
from darknet_py.formats.shipped import shipped
from darknet_py.layers.architecture import Architecture
from darknet_py.project.recipe import budget, learning
from darknet_py.project.recipe.base import choose_base
from darknet_py.project.recipe.pace import Pace
from darknet_py.training.memory import MemoryNeed
from darknet_py.training.timetable import ScoringIntervals
from tests.cli.running import run
from tests.networks import GOLDEN, random_model
from tests.training.pets import Pets, seen


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Pets(tmp_path / "pets")


def init(dataset, *flags):
    words = "init", dataset, "--out", "my project", "--device", "cpu", "--json", "-"
    return json.loads(run(*words, *flags).stdout)


def write_boxes(sizes, shape=(48, 64)):
    """A dataset of one class, with boxes of these relative sizes."""
    Path("boxes").mkdir()
    Path("boxes/classes.txt").write_text("thing\n")
    for number, part in enumerate(np.array_split(sizes, 10)):
        cv2.imwrite(f"boxes/{number}.png", np.full((*shape, 3), 9 * number, np.uint8))
        Path(f"boxes/{number}.txt").write_text("".join(f"0 0.5 0.5 {w:.5f} {h:.5f}\n" for w, h in part))
    return "boxes"


def test_the_printed_command_trains_a_model_that_knows_its_names(pets, tmp_path, monkeypatch):
    random_model(pets.cfg).save("theirs.weights", seen=10**6)
    made = init(pets.folder, "--model", pets.cfg, "--weights", "theirs.weights")
    assert made["command"][:4] == ["darknet-py", "train", "my project", "--device"]
    (tmp_path / "moved").mkdir()
    Path("my project").rename("moved/my project")
    monkeypatch.chdir("moved")
    run(*made["command"][1:], "--iterations", 3)
    (final,) = Path("my project").rglob("*_final.weights")
    assert seen(final) == 3 * 8
    assert Detector("my project", device="cpu").names == ["cat", "dog"]


def test_it_says_what_it_chose(pets):
    printed = run("init", pets.folder, "--out", "my project", "--device", "cpu").stdout
    topics = [line.split()[0] for line in printed.splitlines() if line]
    assert {"Images", "Classes", "Model", "Size", "Anchors", "Length", "Rate", "Batch", "Start"} < set(topics)
    quote = '"' if os.name == "nt" else "'"
    assert f"darknet-py train {quote}my project{quote} --device cpu" in printed


def test_a_named_model_is_downloaded_by_train_and_only_once(pets, mirror):
    made = init(pets.folder, "--size", 64)
    assert not mirror.requests
    result = run(*made["command"][1:], "--iterations", 1)
    assert "every layer from yolox-nano.weights" in result.stderr
    for path in mirror.downloads.iterdir():
        path.unlink()
    run(*made["command"][1:], "--iterations", 2, "--resume")
    assert mirror.requests == ["/yolox_nano.onnx"]


@pytest.mark.parametrize(
    ("weights", "model", "start"),
    [
        ("models/yolo-fastest-1.1-xl/yolo-fastest-1.1-xl.weights", "yolo-fastest-1.1-xl", "every layer"),
        ("bccd/yolo-fastest-1.1.conv.109", "yolo-fastest-1.1", "73 of the 84 layers"),
    ],
)
def test_the_weights_tell_their_model(pets, real, weights, model, start):
    text = Path(init(pets.folder, "--weights", real / weights)["cfg"]).read_text()
    assert f"# Model: {model}:" in text and f"# Start: {start}" in text


SHIPPED = sorted(path.stem for path in shipped("cfg").glob("*.cfg"))
OTHER_HEADS = [GOLDEN / name / "net.cfg" for name in ("region", "gaussian_yolo", "yolo_class_options")]


@pytest.mark.parametrize("model", [*SHIPPED, *OTHER_HEADS])
def test_every_model_gives_a_cfg_with_its_layers_and_the_new_classes(pets, model, caplog):
    dataset = write_boxes(np.random.default_rng(0).uniform((0.01, 0.6), (0.03, 0.9), (60, 2)))
    made = init(dataset, "--model", model)
    ours, theirs = Architecture.load(made["cfg"]), Architecture.load(model)
    ours.check_trainable()
    assert [node.name for node in ours.nodes][: len(theirs.nodes)] == [node.name for node in theirs.nodes]
    assert len(ours.nodes) == len(theirs.nodes) or (model in SHIPPED and len(ours.heads) > len(theirs.heads))
    assert {node.head.classes for node in ours.heads} == {1}
    assert "model.cfg" not in caplog.text
    if str(model).startswith("yolox"):
        assert ours.head.anchors == theirs.head.anchors
        assert {(node.head.neighbors, node.head.scale_x_y) for node in ours.heads} == {(True, 4)}
        assert ours.net.learning_rate <= 0.001
        trained = [node.layer for node in ours.nodes[ours.frozen_layers :] if node.parameters]
        assert (trained[0].learning_rate, trained[-1].learning_rate) == (0.3, 1)
        assert ours.nodes[-4].layer.batch_normalize and not ours.nodes[0].layer.batch_normalize
        return
    by_stride = sorted(ours.heads, key=lambda node: -node.shape.width)
    anchors = np.concatenate([node.head.anchor_sizes[list(node.head.slots)] for node in by_stride])
    anchors = anchors[:3] if len(ours.heads) > len(theirs.heads) else anchors  # The new head's may be enough.
    assert (anchors[:, 1] > 3 * anchors[:, 0]).all()
    assert (np.diff(anchors.prod(axis=1)) >= -anchors[1:, 1]).all()  # In order, but for rounding.


@pytest.mark.parametrize(
    ("boxes", "passes", "rate", "share"),
    [
        (100, 5, 0.0009, 0.3),
        (2200, 5, 0.001, 0.4),
        (6000, 5, 0.002, 0.6),
        (6000, 15, 0.001, 0.4),
        (6000, 60, 0.0009, 0.3),
    ],
)
def test_a_yolox_learns_faster_from_many_boxes_in_few_passes(pets, monkeypatch, boxes, passes, rate, share):
    monkeypatch.setattr(learning, "default_iterations", lambda images, batch, _: passes * images // batch)
    dataset = write_boxes(np.random.default_rng(0).uniform(0.1, 0.9, (boxes, 2)))
    ours = Architecture.load(init(dataset, "--model", "yolox-nano")["cfg"])
    first = next(node.layer for node in ours.nodes[ours.frozen_layers :] if node.parameters)
    assert (ours.net.learning_rate, first.learning_rate) == (rate, share)


def test_anchors_that_suit_the_boxes_are_kept(pets):
    anchors = Architecture.load("yolo-fastest-1.1").head.anchor_sizes
    sizes = np.tile(anchors, (10, 1)) * np.random.default_rng(0).uniform(0.8, 1.2, (60, 2)) / 320
    made = init(write_boxes(sizes), "--model", "yolo-fastest-1.1", "--size", 320)
    np.testing.assert_array_equal(Architecture.load(made["cfg"]).head.anchor_sizes, anchors)


@pytest.mark.parametrize(
    ("shape", "size"), [((50, 50), (320, 320)), ((90, 160), (416, 256)), ((400, 20), (192, 544))]
)
def test_the_input_takes_the_shape_of_the_images(pets, shape, size):
    net = Architecture.load(init(write_boxes(np.full((10, 2), 0.3), shape))["cfg"]).net
    assert (net.width, net.height) == size


def test_upright_and_wide_images_together_get_a_square_input(pets):
    dataset = write_boxes(np.full((10, 2), 0.3))
    for number in range(4):
        cv2.imwrite(f"boxes/{number}.png", np.full((64, 48, 3), 9 * number, np.uint8))
    net = Architecture.load(init(dataset)["cfg"]).net
    assert net.width == net.height


@pytest.mark.parametrize(
    ("model", "side", "size"),
    [
        ("yolo-fastest-1.1", 0.3, (384, 288)),
        ("yolo-fastest-1.1", 0.085, (448, 320)),
        ("yolo-fastest-1.1", 0.02, (448, 352)),
        ("yolox-nano", 0.3, (384, 288)),
        ("yolox-nano", 0.077, (480, 352)),
        ("yolox-nano", 0.02, (576, 448)),
    ],
)
def test_small_objects_get_a_larger_input(pets, model, side, size):
    dataset = write_boxes(np.full((10, 2), side), (480, 640))
    net = Architecture.load(init(dataset, "--model", model, "--no-tile")["cfg"]).net
    assert (net.width, net.height) == size


def test_only_a_rare_class_is_weighted(pets):
    assert not Architecture.load(init(pets.folder)["cfg"]).head.counters_per_class
    for number in 0, 2, 4:
        rows = "".join(f"0 0.5 0.5 0.{size} 0.3\n" for size in range(10, 26))
        (pets.folder / f"images/{number}.txt").write_text(rows)
    assert Architecture.load(init(pets.folder)["cfg"]).head.counters_per_class == (7, 2)


def test_crowded_images_lose_no_box_in_training(pets):
    made = init(write_boxes(np.random.default_rng(0).uniform(0.1, 0.2, (3000, 2))))
    assert Architecture.load(made["cfg"]).head.max >= 300


def test_subdivisions_are_the_fewest_that_fit(pets, monkeypatch):
    whole = MemoryNeed.of(Architecture.load(init(pets.folder, "--size", 1024)["cfg"])).total
    monkeypatch.setattr("darknet_py.plan.budget.available_bytes", lambda: whole * 3 // 4)
    assert Architecture.load(init(pets.folder, "--size", 1024)["cfg"]).net.subdivisions == 2


def test_the_schedule_fills_the_time(pets, monkeypatch):
    pace = Pace(start=10, iteration=0.5, scoring=5, intervals=ScoringIntervals(100, 100))
    monkeypatch.setattr(budget, "measure_pace", lambda *_: pace)
    net = Architecture.load(init(pets.folder, "--time", "20m")["cfg"]).net
    assert 0.9 * 1200 < 10 + net.max_batches * 0.55 <= 1200
    assert 0 < net.burn_in < net.max_batches / 10
    result = run("init", pets.folder, "--out", "other", "--time", "10s", status=1)
    assert "too short to train" in result.stderr


@pytest.mark.parametrize(
    ("time", "letter_box", "mosaic", "mixup"), [("20s", 0, 0, 0), ("20m", 0, 1, 0), ("20m", 1, 0, 1)]
)
def test_only_a_run_of_many_passes_mixes_images(pets, monkeypatch, time, letter_box, mosaic, mixup):
    monkeypatch.setattr(budget, "measure_pace", lambda *_: Pace(0, 1, 0))
    pets.write_cfg(letter_box=letter_box, mosaic=1, mixup=1)
    net = Architecture.load(
        init(write_boxes(np.full((10, 2), 0.2)), "--model", pets.cfg, "--time", time)["cfg"]
    ).net
    assert (net.mosaic, net.mixup) == (mosaic, mixup)


@pytest.mark.parametrize(("time", "early"), [("1m", ()), ("3m", (50, 100)), ("20m", (50, 100, 200))])
def test_only_a_long_run_keeps_early_weights(pets, monkeypatch, time, early):
    monkeypatch.setattr(budget, "measure_pace", lambda *_: Pace(0, 1, 0))
    pets.write_cfg(save_early=3)
    assert (
        Architecture.load(init(pets.folder, "--model", pets.cfg, "--time", time)["cfg"]).net.save_early
        == early
    )


def test_the_early_weights_go_by_passes():
    assert learning.early_keys(iterations=1000, passes=40) == {"save_early": "75,150,300"}


@pytest.mark.parametrize(
    ("boxes", "largest", "jitter", "resize"),
    [(60, 0.25, 0.08, 1), (60, 0.9, 0.15, 1.3), (10, 0.25, 0.15, 1.3)],
)
def test_it_zooms_unless_many_boxes_keep_to_one_size(pets, boxes, largest, jitter, resize):
    sides = np.geomspace(0.2, largest, boxes)
    for node in Architecture.load(init(write_boxes(np.c_[sides, sides]))["cfg"]).heads:
        assert (node.head.jitter, node.head.resize) == pytest.approx((jitter, resize))


def test_large_objects_of_one_size_are_zoomed_and_not_mixed(pets):
    model = Architecture.load(init(write_boxes(np.full((60, 2), 0.7)))["cfg"])
    assert (model.head.resize, model.net.mosaic) == (1.3, 0)


@pytest.mark.parametrize(
    ("names", "flip", "hue"),
    [
        ("cat dog", 1, 0.05),
        ("bright_star copyright bored", 1, 0.05),
        ("turnLeft stop", 0, 0.05),
        ("righthand foot", 0, 0.05),
        ("A B", 0, 0.05),
        ("speed_30 speed_50", 0, 0.05),
        ("Red-light GREEN_LIGHT", 1, 0),
        ("links gelb", 0, 0),
    ],
)
def test_no_augmentation_changes_the_class(pets, names, flip, hue):
    dataset = write_boxes(np.full((10, 2), 0.3))
    Path("boxes/classes.txt").write_text(names.replace(" ", "\n"))
    for path in Path("boxes").glob("?.txt"):
        path.write_text("".join(f"{class_id} 0.5 0.5 0.3 0.3\n" for class_id in range(len(names.split()))))
    net = Architecture.load(init(dataset)["cfg"]).net
    assert (net.flip, net.hue) == (flip, hue)


@pytest.mark.parametrize(("side", "strides"), [(0.3, [32, 16]), (0.04, [32, 16, 8])])
def test_small_objects_get_a_finer_head(pets, side, strides):
    dataset = write_boxes(np.full((10, 2), side), (480, 640))
    model = Architecture.load(init(dataset, "--model", "yolo-fastest-1.1")["cfg"])
    assert [model.net.width // node.shape.width for node in model.heads] == strides


@pytest.mark.parametrize(
    ("side", "flags", "tile"), [(0.01, [], 1), (0.01, ["--no-tile"], 0), (0.2, [], 0), (0.2, ["--tile"], 1)]
)
def test_large_images_with_small_objects_are_tiled(pets, side, flags, tile):
    net = Architecture.load(init(write_boxes(np.full((10, 2), side), (1500, 2000)), *flags)["cfg"]).net
    assert (net.tile, net.largest_object) == (tile, tile * 2500 * side)


@pytest.mark.parametrize(
    ("time", "side", "width"),
    [("1m", 0.3, 288), ("1h", 0.3, 384), ("1m", 0.04, 288), ("8m", 0.04, 480), ("1h", 0.04, 640)],
)
def test_the_size_follows_the_budget_as_far_as_the_objects_need(pets, monkeypatch, caplog, time, side, width):
    monkeypatch.setattr(budget, "measure_pace", lambda *_: Pace(0, 1, 0))
    cfg = Path(init(write_boxes(np.full((10, 2), side), (480, 640)), "--time", time)["cfg"])
    assert "yolox-nano:" in cfg.read_text() and Architecture.load(cfg).net.width == width
    assert ("--time 6m would do" in caplog.text) == (time == "1m")


def test_the_pace_counts_the_scoring_of_the_start():
    scored, unscored = (Pace(0, 1, each, ScoringIntervals(100, 100)).seconds_for(200) for each in (10, 0))
    assert scored - unscored == pytest.approx(3 * 10, rel=0.05)


@pytest.mark.parametrize(
    ("iterations", "passes", "larger"),
    [(4000, 500, None), (50_000, 60, None), (10_000, 200, ("yolox-s", 2500))],
)
def test_a_gpu_starts_from_yolox_tiny_or_with_a_long_budget_from_s(iterations, passes, larger):
    base = choose_base(None, None, on_gpu=True)
    found = base.larger(iterations, passes)
    assert (base.published, found and (found[0].published, found[1])) == ("yolox-tiny", larger)
    assert choose_base(Path("yolox-tiny"), None, on_gpu=True).larger(iterations, passes) is None


def test_timing_leaves_no_run_behind(pets):
    made = init(pets.folder, "--model", pets.cfg, "--time", "30s")
    assert "an iteration takes" in Path(made["cfg"]).read_text()
    assert not list(Path("my project/backup").iterdir())
    assert seen(Path("my project/start.weights")) == 0


def test_a_warning_is_given_once(pets):
    pets.write_cfg(lerning_rate=1)
    (pets.folder / "images/0.txt").write_text("0 0.5 0.5 0 0\n")
    said = run("init", pets.folder, "--out", "out", "--model", pets.cfg, "--time", "30s").stderr
    assert said.count("lerning_rate") == said.count("zero size") == 1


def test_a_training_split_with_no_box_is_refused(pets):
    for number in range(6):
        (pets.folder / f"images/{number}.txt").write_text("")
    assert "nor any other training image" in run("init", pets.folder, "--out", "out", status=1).stderr


def test_a_second_run_keeps_an_edited_cfg(pets):
    cfg = Path(init(pets.folder)["cfg"])
    text = cfg.read_text()
    init(pets.folder)
    assert not list(cfg.parent.glob("*.earlier-*"))
    cfg.write_text(text + "# mine\n")
    init(pets.folder)
    assert cfg.read_text() == text
    assert cfg.with_name("model.cfg.earlier-1").read_text() == text + "# mine\n"


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--model", "yolov4tiny"], 1, "Did you mean yolov4-tiny?"),
        (["--model", "yolov4-tiny", "--size", "100"], 1, "a size of 100 does not fit this network"),
        (["--weights", "none.weights"], 1, "no such file"),
        (["--weights", "pets/pets.names"], 1, "pets.names"),
        (["--weights", "out/start.weights"], 1, "init writes this file"),
        (["--time", "20"], 2, "with its unit"),
        (["--time", "0m"], 2, "with its unit"),
        (["--device", "tpu"], 1, "Unknown device"),
    ],
)
def test_a_bad_wish_is_refused_before_anything_is_written(pets, flags, status, message):
    assert message in run("init", pets.folder, "--out", "out", *flags, status=status).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("20M", 1200), ("1h30m", 5400), ("1,5 h", 5400), ("5 minutes", 300)]
)
def test_times_as_people_type_them(text, seconds):
    assert as_seconds(text) == seconds
