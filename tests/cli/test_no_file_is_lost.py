"""No command replaces anything but an earlier output of its own kind."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import click
import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from darknet_py import DarknetError, Network, darknet
from darknet_py.cli.main import COMMANDS, program
from darknet_py.cli.options import PATH
from darknet_py.inference import predictor, records
from darknet_py.project import initialising
from darknet_py.project.assembly import folder as staging
from darknet_py.project.detecting import search
from tests.cli.running import run
from tests.conversion.importing.graphs import Graph
from tests.inference import toy

MODEL, DARKNETS = "toy.cfg toy.weights", "toy.data toy.cfg toy.weights"
# For each option that names a place to write: the command, with {} for the place, and a place that suits it.
OUTPUTS = {
    ("summary", "json_file"): ("summary toy.cfg --json {}", "out.json"),
    ("anchors", "json_file"): ("anchors toy.data --count 1 --json {}", "out.json"),
    ("check", "json_file"): ("check toy.cfg toy.data --json {}", "out.json"),
    ("check", "sheet"): ("check toy.cfg toy.data --sheet {}", "out.png"),
    ("map", "json_file"): ("map toy.cfg toy.data toy.weights --json {}", "out.json"),
    ("map", "out"): ("map toy.cfg toy.data toy.weights --out {}", "out"),
    ("review", "json_file"): ("review toy.cfg toy.data toy.weights --json {}", "out.json"),
    ("review", "out"): ("review toy.cfg toy.data toy.weights --out {}", "out"),
    ("compare", "json_file"): ("compare trained trained --json {}", "out.json"),
    ("compare", "out"): ("compare trained trained --out {}", "out"),
    ("bench", "json_file"): ("bench toy.cfg --seconds 0 --json {}", "out.json"),
    ("init", "json_file"): ("init images --out new --model toy.cfg --json {}", "out.json"),
    ("init", "out"): ("init images --model toy.cfg --out {}", "out"),
    ("quickstart", "out"): ("quickstart --out {}", None),
    ("train", "backup"): ("train toy.cfg toy.data --backup {}", "out"),
    ("detect", "json_file"): (f"detect {MODEL} images --json {{}}", "out.json"),
    ("detect", "json_file for video"): (f"detect {MODEL} clips/clip.mp4 --json {{}}", "out.jsonl"),
    ("detect", "out"): (f"detect {MODEL} images clips/clip.mp4 --out {{}}", "out"),
    ("detect", "csv"): (f"detect {MODEL} images --csv {{}}", "out.csv"),
    ("detect", "crops"): (f"detect {MODEL} images --crops {{}}", "out"),
    ("export", "labelmap"): (f"export {MODEL} m.onnx --labelmap {{}}", "out.txt"),
    ("serve", "labelmap"): (f"serve {MODEL} --port 0 --device none --labelmap {{}}", None),  # Never serves.
    ("export", "files"): (f"export {MODEL} {{}}", "out.onnx"),
    ("export", "files for NCNN"): (f"export {MODEL} {{}}", "out.param"),
    ("import", "out"): ("import yolox.onnx {}", "out.cfg"),
    ("partial", "out"): (f"partial {MODEL} {{}} 2", "out.conv.2"),
    ("detector", "out"): (f"detector test {DARKNETS} images/a.png -out {{}}", "out.json"),
    ("detector", "out of valid"): (f"detector valid {DARKNETS} -out ../{{}}", "out"),
    ("detector", "out_filename"): (f"detector demo {DARKNETS} clips/clip.mp4 -out_filename {{}}", "out.avi"),
    ("detector", "json_file_output"): (
        f"detector demo {DARKNETS} clips/clip.mp4 -json_file_output {{}}",
        "o",
    ),
    ("detector", "prefix"): (f"detector demo {DARKNETS} clips/clip.mp4 -prefix {{}}", "out"),
    ("detector", "log_file"): (f"detector recall {DARKNETS} -log {{}}", "out.log"),
}
INPUTS = {"cfg", "data", "weights", "names", "datasets", "earlier", "projects", "model", "list_file", "int8"}
INPUTS |= {"folder"}  # What label keeps of it is tested with label.
THEIRS = [
    "a.png",
    "b.jpg",
    "clip.mp4",
    "a.txt",
    "empty.txt",
    "x.cfg",
    "x.data",
    "x.names",
    "x.weights",
    "x.conv.1",
    "x.json",
    "x.onnx",
    "x.param",
    "x.bin",
    "x.yaml",
]


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    for folder in "clips", "theirs":
        Path(folder).mkdir()
    writer = cv2.VideoWriter("clips/clip.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (64, 64))
    for _ in range(2):
        writer.write(toy.picture(toy.SCENES["a"]))
    writer.release()
    for source in "images/a.png", "images/a.txt", "clips/clip.mp4":
        shutil.copy(source, "theirs")
    for suffix in "cfg", "data", "names", "weights":
        shutil.copy(f"toy.{suffix}", f"theirs/x.{suffix}")
    for name in "b.jpg", "_00000001.jpg":
        cv2.imwrite(f"theirs/{name}", toy.picture([]))
    Path("theirs/x.conv.1").write_bytes(Path("toy.weights").read_bytes()[:-4])
    Path("theirs/x.json").write_text(json.dumps({"images": [], "annotations": []}, indent=2))
    Path("theirs/x.onnx").write_bytes(b"\x08\x07\x12\x07pytorch")
    Path("theirs/x.param").write_text("7767517\n0 0\n")
    Path("theirs/x.bin").write_bytes(bytes(8))
    Path("theirs/x.yaml").write_text("names: [cat]")
    Path("theirs/red.txt").write_text("a note")
    Path("theirs/empty.txt").touch()
    Path("theirs/review.html").write_text("<!doctype html>")
    shutil.copy("images/a.png", "theirs/compare.png")
    toy.write_trained(Path("trained"))
    Graph().save("yolox.onnx")


def test_every_option_that_takes_a_path_is_an_input_or_is_tried():
    for name in COMMANDS:
        command = program.get_command(click.Context(program), name)
        places = {param.name for param in command.params if param.type is PATH} - INPUTS
        tried = {option for command_name, option in OUTPUTS if command_name == name}
        assert places - tried == ({"backup"} if name == "check" else set())  # check only looks at that.


@pytest.mark.parametrize("option", OUTPUTS, ids=" ".join)
def test_each_output_leaves_each_kind_of_users_file_unchanged(option):
    before = contents()
    for place in *(f"theirs/{name}" for name in THEIRS), "theirs", "theirs/":
        CliRunner().invoke(program, OUTPUTS[option][0].format(place).split(), catch_exceptions=False)
        assert {path: path.read_bytes() for path in before} == before, place


@pytest.mark.parametrize("option", [key for key, (_, place) in OUTPUTS.items() if place], ids=" ".join)
def test_each_output_replaces_its_own_earlier_one(option):
    command, place = OUTPUTS[option]
    for _ in range(2):
        run(*command.format(place).split())
    assert list(Path().glob(f"{place}*"))


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".avi", ".mkv"])
def test_a_marked_video_still_plays(suffix):
    for _ in range(2):
        run("detector", "demo", *DARKNETS.split(), "clips/clip.mp4", "-out_filename", f"out{suffix}")
    assert len(run("detect", *MODEL.split(), f"out{suffix}", "--json", "-").stdout.splitlines()) == 2


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("predictions.jpg", f"test {DARKNETS} images/a.png"),
        ("chart.png", "train toy.data toy.cfg"),
        ("anchors.txt", "calc_anchors toy.data -num_of_clusters 1 -width 64 -height 64"),
    ],
)
def test_a_file_under_one_of_darknets_fixed_names_is_kept(name, command):
    shutil.copy("theirs/b.jpg", name)
    for _ in range(2):
        run("detector", *command.split())
    assert [path.read_bytes() for path in Path().glob(f"{name}.*")] == [Path("theirs/b.jpg").read_bytes()]


def test_network_save_replaces_only_weights():
    network = Network("toy.cfg", "toy.weights")
    network.save("theirs/x.weights")
    with pytest.raises(DarknetError, match="not a weights file"):
        network.save("toy.cfg")


@pytest.mark.parametrize("words", [f"detect {MODEL}", f"detector test {DARKNETS}"])
def test_labels_that_are_replaced_are_kept(words):
    Path("images/a.txt").write_text("1 .5 .5 .1 .1\n")
    for _ in range(2):
        run(*words.split(), "images/a.png", "--save-labels", "--overwrite")
    assert [path.read_text() for path in Path("images").glob("a.txt.*")] == ["1 .5 .5 .1 .1\n"]


@pytest.mark.parametrize("labels", ["set/annotations/a.txt", "set/photos/ann/a.txt", "set/photos/a.xml"])
def test_new_labels_do_not_shadow_those_that_lie_elsewhere(labels):
    Path(labels).parent.mkdir(parents=True)
    Path("set/photos").mkdir(exist_ok=True)
    shutil.copy("images/a.txt", labels)
    for name in "ab":
        shutil.copy(f"images/{name}.png", "set/photos")
    refusal = run("detect", *MODEL.split(), "set/photos", "--save-labels", status=1).stderr
    assert Path(labels).name in refusal and not Path("set/photos/a.txt").exists()
    assert list(Path("set").rglob("b.txt")) == [Path(labels).with_name("b.txt")]


@pytest.mark.parametrize("step", ["Draft", "keep_copy"])
def test_a_second_init_that_fails_leaves_the_project_as_it_was(monkeypatch, step):
    run("init", "images", "--out", "new", "--model", "toy.cfg")
    module = initialising if step == "Draft" else staging
    before, calls, real = contents("new"), [], getattr(module, step)
    Path("images/b.txt").write_text("3 .5 .5 .2 .2")

    def failing(*arguments):
        if calls or step == "Draft":
            raise KeyboardInterrupt
        calls.append(arguments)
        return real(*arguments)

    monkeypatch.setattr(module, step, failing)
    run("init", "images", "--out", "new", "--model", "toy.cfg", status=130)
    assert contents("new") == before


def frames(path="out.json"):
    return [Path(frame["filename"]).stem for frame in json.loads(Path(path).read_text())]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_leaves_the_json_of_the_images_so_far(monkeypatch, name):
    number, lines = getattr(signal, name), records.result_lines
    monkeypatch.setattr(records, "result_lines", lambda *rest: signal.raise_signal(number) or lines(*rest))
    run("detect", *MODEL.split(), "images", "--json", "out.json", status=128 + number)
    assert frames() == ["a"]


@pytest.mark.parametrize(
    ("module", "step", "kept"), [(search, "draw_detections", "abc"), (predictor, "read_image", "bc")]
)
def test_an_image_too_large_for_memory_costs_only_its_own_result(monkeypatch, module, step, kept):
    real = getattr(module, step)

    def failing(first, *rest, **options):
        if np.array_equal(first, toy.picture(toy.SCENES["a"])) or str(first).endswith("a.png"):
            raise MemoryError
        return real(first, *rest, **options)

    monkeypatch.setattr(module, step, failing)
    result = run("detect", *MODEL.split(), "images", "--json", "out.json", "--out", "drawn", status=1)
    assert "a.png: there is not enough memory" in result.stderr
    assert frames() == list(kept) and sorted(path.stem for path in Path("drawn").iterdir()) == ["b", "c"]


@pytest.mark.skipif(os.name != "posix", reason="needs a shell's redirections")
def test_a_closed_pipe_or_a_closed_standard_error_costs_no_json():
    detect = f'"{sys.executable}" -m darknet_py detect {MODEL} images'
    Path("images/folder").mkdir()  # It draws a warning.
    os.mkfifo("images/pipe.jpg")
    subprocess.run(
        f"{detect} --json out.json | true; {detect} --json - 2>&- > piped.json", shell=True, check=True
    )
    assert frames() == frames("piped.json") == list("abc")


def test_the_stand_in_reads_from_the_current_folder_as_darknet_does():
    Path("theirs/toy.names").write_text("a\nb\nc")
    assert darknet.load_network("toy.cfg", "theirs/x.data", "toy.weights")[1] == toy.NAMES
