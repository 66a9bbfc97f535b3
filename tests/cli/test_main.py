import os
import subprocess
import sys
from pathlib import Path

import pytest

from darknet_py import __version__
from tests.cli.running import run
from tests.inference import toy

MODEL = "toy.cfg", "toy.weights"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "darknet_py", *words]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("command", [[], ["detect"], ["detector"]])
def test_help_loads_nothing_slow(command):
    modules = imported_by(*command, "--help")
    assert "click" in modules
    assert not modules & {"numpy", "numba", "cv2", "rich", "PIL"}


def test_summary_loads_no_compiler():
    assert {"numpy", "numba"} & imported_by("summary", *MODEL) == {"numpy"}


def test_version():
    assert run("--version").stdout == f"darknet-py {__version__}\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dtect"], "Did you mean detect?"),
        (["map", "-iou_tresh", "0.75"], "Did you mean --iou-thresh?"),
        (["detector", "map", "-iou_tresh", "0.75"], "Did you mean -iou_thresh?"),
        (["detect", *MODEL, "images", "-hier", "0.5"], "No such option: -hier"),
        (["detect", *MODEL, "images", "--thresh", "25"], "from 0 to 1"),
        (["detect", *MODEL, "images", "--thresh", "nan"], "from 0 to 1"),
        (["detect", *MODEL, "images", "--thresh"], "requires an argument"),
        (["summary", "toy.cfg", "--size", "64x"], "640x384"),
    ],
)
def test_usage_errors_say_what_was_meant(words, message):
    assert message in run(*words, status=2).stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--thresh=0.95"],
        ["-thresh", ".95\r"],
        ["--thresh", "0,95", "--dont-show"],
        ["-THRESH", "0.95", "-i", "-1"],
    ],
)
def test_flags_may_be_spelt_as_in_either_darknet(flags):
    image = Path("images/a.png")
    assert run("detect", *MODEL, *flags, image).stdout == f"{image}: 1 object\nred: 100%\n"


def test_darknets_gpu_flag_may_come_before_the_command():
    assert "red: 100%" in run("-i", "0", "detect", *MODEL, "images/a.png").stdout


def test_control_characters_in_a_name_do_not_reach_the_terminal():
    assert "Error: \\x1b[2J[red].cfg: no such file" in run("summary", "\x1b[2J[red].cfg", status=1).stderr


def test_ctrl_c_leaves_no_traceback(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("darknet_py.layers.architecture.Architecture.load", interrupt)
    assert run("summary", "toy.cfg", status=130).stderr == "Interrupted.\n"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe as another error")
def test_a_closed_pipe_leaves_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:  # noqa: PTH123
        command = [sys.executable, "-m", "darknet_py", "summary", "toy.cfg"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")
