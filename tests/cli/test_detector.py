"""Darknet's own command lines."""

import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.cli.running import run
from tests.inference import toy

FILES = "toy.data", "toy.cfg", "toy.weights"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


def add_to_data(line):
    Path("toy.data").write_text(Path("toy.data").read_text() + line)


def test_test_answers_each_path_on_standard_input():
    paths = "\ufeffimages/b.png\r\n\r\nimages\\c.png".encode()
    result = run("detector", "-dont_show", "test", "-ext_output", *FILES, "-out", "r.json", stdin=paths)
    assert re.sub(r"\d+\.\d{6}", "T", result.stdout) == (
        "Enter Image Path:  Detection layer: 2 - type = 28 \n"
        "images/b.png: Predicted in T milli-seconds.\n"
        "green: 99%\t(left_x:   16   top_y:   16   width:   16   height:   16)\n"
        "Enter Image Path:  Detection layer: 2 - type = 28 \n"
        "images\\c.png: Predicted in T milli-seconds.\n"
        "Enter Image Path: "
    )
    frames = json.loads(Path("r.json").read_text())
    assert [(frame["filename"], len(frame["objects"])) for frame in frames] == [
        ("images/b.png", 1),
        ("images\\c.png", 0),
    ]
    assert Path("predictions.jpg").is_file()


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\r"), ("cp1252", "\r\n")])
def test_paths_on_standard_input_may_come_from_other_systems(encoding, line_end):
    shutil.copy("images/b.png", "café.png")
    result = run("detector", "test", *FILES, stdin=(f"café.png{line_end}" * 2).encode(encoding))
    assert result.stdout.count("green: 99%") == 2


def test_test_goes_on_after_a_bad_path_and_then_fails():
    result = run("detector", "test", *FILES, stdin="nope.jpg\nimages/b.png\n", status=1)
    assert "green: 99%" in result.stdout
    assert "nope.jpg: no such file" in result.stderr


def test_save_labels_replaces_labels_only_with_overwrite():
    words, labels = ("detector", "test", *FILES, "images/b.png", "-save_labels"), Path("images/b.txt")
    assert "--overwrite" in run(*words, status=1).stderr
    assert labels.read_text() == toy.labels(toy.SCENES["b"])
    run(*words, "--overwrite")
    assert labels.read_text() == "1 0.3750 0.3750 0.2500 0.2500\n"


def test_save_labels_refuses_two_images_that_share_a_label_file():
    shutil.copy("images/b.png", "new.png")
    shutil.copy("images/c.png", "new.bmp")
    words = "detector", "test", *FILES, "-save_labels", "--overwrite"
    assert "both new.png and new.bmp" in run(*words, stdin="new.png\nnew.bmp", status=1).stderr
    assert Path("new.txt").read_text().startswith("1 ")


def test_valid_writes_coco_results_that_pycocotools_scores():
    coco = pytest.importorskip("pycocotools.coco")
    for name, numbered in ("a", "COCO_val2014_000042"), ("b", "007_x9"):
        shutil.copy(f"images/{name}.png", f"{numbered}.png")
    Path("list.txt").write_text("COCO_val2014_000042.png\n007_x9.png")
    add_to_data("eval = coco")
    run("detector", "valid", *FILES, "-out", "mine")

    truth = coco.COCO()
    truth.dataset = {"info": {}, "images": [{"id": 42}, {"id": 7}], "categories": [], "annotations": []}
    truth.createIndex()
    results = truth.loadRes("results/mine.json").anns.values()
    assert sorted((each["image_id"], each["category_id"], each["bbox"]) for each in results) == [
        (7, 2, [16, 16, 16, 16]),
        (42, 1, [0, 16, 16, 16]),
        (42, 3, [48, 32, 16, 16]),
    ]


def test_valid_writes_valid_json_when_nothing_is_found():
    Path("list.txt").write_text("images/c.png")
    add_to_data("eval = coco\nresults = out")
    run("detector", "valid", *FILES)
    assert json.loads(Path("out/coco_results.json").read_text()) == []


def test_valid_writes_a_voc_file_for_each_class_inside_the_folder():
    Path("toy.names").write_text("red\n../green\nblue")
    run("detector", "valid", *FILES)
    assert len(list(Path("results").iterdir())) == 3
    image_id, _, *edges = Path("results/comp4_det_test_blue.txt").read_text().split()
    assert (image_id, list(map(float, edges))) == ("a", [49, 33, 64, 49])


@pytest.mark.parametrize(("width", "boxes"), [(64, 2), (640, 1)])
def test_valid_measures_greedynms_in_pixels(width, boxes):
    # The IoU is 0.636. The penalty is 0.081 on a square image, and 0.007 on the wide one.
    Path("toy.cfg").write_text(toy.CFG.replace("16,16", "96,72") + "nms_kind=greedynms")
    Image.fromarray(toy.picture([(0, 1, 1), (0, 1, 2)])).resize((width, 64), Image.NEAREST).save("1.png")
    Path("list.txt").write_text("1.png")
    run("detector", "valid", *FILES)
    assert len(Path("results/comp4_det_test_red.txt").read_text().splitlines()) == boxes


def test_recall_prints_running_totals():
    Path("images/c.txt").write_text(toy.labels([(1, 3, 3)]))
    last = run("detector", "recall", *FILES).stderr.splitlines()[-1]
    assert last == "    2     3     4\tRPs/Img: 1.00\tIOU: 75.00%\tRecall:75.00%"


def test_calc_anchors_writes_darknets_files():
    result = run("detector", "calc_anchors", "toy.data", "-num_of_clusters", 1, "-width", 13, "-height", 26)
    assert " avg IoU = 100.00 % \n" in result.stdout
    assert result.stdout.endswith("anchors = 3.2500,6.5000\n")
    assert Path("anchors.txt").read_text() == "3.2500,6.5000"
    assert Path("counters_per_class.txt").read_text() == "counters_per_class = 1, 1, 1"


def test_train_prints_darknets_log_and_saves_what_the_native_command_does():
    add_to_data("backup = backup")
    result = run("detector", "train", *FILES, "-map", "-clear", "-dont_show", "-mjpeg_port", 8090, "-gpus", 0)
    number = r"\d+\.\d{6}"
    start = rf"^ (\d+): {number}, {number} avg loss, 0.000100 rate, "
    step = rf"{start}{number} seconds, (\d+) images, {number} hours left$"
    assert re.findall(step, result.stdout, re.MULTILINE) == [(str(n), str(4 * n)) for n in range(1, 5)]
    assert " mean_average_precision (mAP@0.50) = 1.000000 \nNew best mAP!\n" in result.stdout
    head = re.escape("v3 (mse loss, Normalizer: (iou: 0.75, obj: 1.00, cls: 1.00) Region 2 Avg (IOU: ")
    head += rf"{number}\), count: \d+, class_loss = {number}, iou_loss = -?{number}, total_loss = {number} $"
    assert len(re.findall(head, result.stderr, re.MULTILINE)) == 8
    assert f"Saving weights to {Path('backup/toy_final.weights')}" in result.stderr
    assert "Warning: -mjpeg_port" in result.stderr
    assert Path("chart.png").read_bytes() == Path("chart_toy.png").read_bytes()

    run("train", *FILES, "--clear", "--backup", "native")
    assert Path("native/toy_final.weights").read_bytes() == Path("backup/toy_final.weights").read_bytes()


def test_a_flag_for_another_verb_gets_a_warning():
    assert "-letter_box has no effect on detector map" in run("detector", "map", *FILES, "-letter_box").stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["tets", *FILES], 2, "Did you mean test?"),
        (["map", *FILES[:2]], 2, "takes DATA CFG WEIGHTS"),
        (["calc_anchors", "toy.data"], 2, "-width 416"),
        (["draw", *FILES], 1, "not supported"),
        (["map", *FILES, "-gpus", "0,1"], 1, "one GPU"),
        (["test", *FILES, "-json_port", "8070"], 1, "-json_port is not supported"),
        (["test", *FILES, "images/a.png", "-out", "toy.names"], 1, "is not replaced"),
        (["valid", *FILES], 1, "toy.data:5: eval = kitti is not supported"),
    ],
)
def test_what_cannot_be_honoured_is_refused(words, status, message):
    add_to_data("eval = kitti")
    assert message in run("detector", *words, status=status).stderr
