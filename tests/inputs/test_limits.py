"""What is past a limit is refused by name, in a process that has too little memory to try it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from darknet_py.formats import limits
from tests.inference import toy
from tests.inputs.changes import png_header

# Runs each command line under the cap, and prints what it said.
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
from click.testing import CliRunner
from darknet_py.cli.main import program
for line in sys.argv[1:]:
    result = CliRunner().invoke(program, line.split(), catch_exceptions=False)
    print(result.exit_code, repr(result.stderr))
"""
CFGS = {
    "wide.cfg": toy.CFG.replace("width=64", "width=40000"),
    "long.cfg": toy.CFG + "[route]\nlayers=-1\n" * limits.MOST_LAYERS,
    "filters.cfg": toy.CFG.replace("filters=8", "filters=2000000000"),
    "values.cfg": toy.CFG.replace("[maxpool]", "[upsample]\nstride=1000\n[maxpool]"),
    "weights.cfg": toy.CFG.replace("[maxpool]", "[convolutional]\nfilters=50000\n" * 2 + "[maxpool]"),
}
REFUSALS = {
    "detect toy.cfg toy.weights huge.png": "170,000,000 pixels",
    "detect toy.cfg toy.weights video.jpg": "1,024 MiB",
    "detect toy.cfg toy.weights video.mp4": "not a video that OpenCV can read",
    "detect toy.cfg toy.weights images --size 20000": "16,384 pixels",
    "detect toy.cfg toy.weights images --size 16000": "Not enough memory",
    "map toy.cfg toy.data toy.weights --size 16000": "Not enough memory",
    "detect wide.cfg toy.weights images": "16,384 pixels",
    "train wide.cfg toy.data": "16,384 pixels",
    "summary long.cfg": "10000",
    "train filters.cfg toy.data": "1048576",
    "detect values.cfg toy.weights images": "2,147,483,647 values",
    "check weights.cfg toy.data": "2,147,483,647 weights",
    "summary video.mp4": "16 MiB",
    "summary /dev/zero": "not readable text",
    "check toy.cfg video.mp4": "16 MiB",
    "detect toy.cfg toy.weights images --names video.mp4": "16 MiB",
    "map toy.cfg toy.data toy.weights --list video.mp4": "256 MiB",
    "map toy.cfg toy.data toy.weights --list large.weights": "not readable text",
    "detect toy.cfg --weights video.mp4 images": "148",
    "train toy.cfg toy.data": "b.txt: this file is past the limit of 16 MiB",
    "anchors many.data": "1,048,576",
}


def write_inputs(folder):
    toy.write_project(folder)
    for name, text in (CFGS | {"many.data": "classes = 999999999\ntrain = list.txt"}).items():
        (folder / name).write_text(text)
    (folder / "huge.png").write_bytes(png_header(30000))
    sizes = dict.fromkeys(["video.mp4", "video.jpg", "images/b.txt"], 3 * 10**9)
    for name, size in (sizes | {"large.weights": 250 * 10**6}).items():
        (folder / name).write_bytes(b"\0\0\0\x20ftyp")
        os.truncate(folder / name, size)  # Sparse, so it takes no room.


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on a process's memory")
    write_inputs(folder := tmp_path_factory.mktemp("limits"))
    # Each thread of these libraries reserves address space, which would tie the test to the cores.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    command = [sys.executable, "-c", CAPPED, *REFUSALS]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return dict(zip(REFUSALS, done.stdout.splitlines(), strict=True))


@pytest.mark.parametrize("command", REFUSALS)
def test_refused_under_a_cap(command, answers):
    status, message = answers[command].split(maxsplit=1)
    assert status == "1"
    assert REFUSALS[command].replace(",", "") in message.replace(",", "")


ROWS = {
    "LARGEST_TEXT_FILE": "A cfg, `.data`, names, label or XML file",
    "LARGEST_LIST_FILE": "A list of images",
    "LARGEST_YAML_FILE": "A dataset's YAML file",
    "LARGEST_JSON_FILE": "A dataset's JSON file",
    "LARGEST_IMAGE_FILE": "An image file",
    "MOST_PIXELS": "Pixels in an image",
    "MOST_ZIP_MEMBERS": "Members of a zip",
    "LARGEST_ZIP_RATIO": "What a zip unpacks to, in times its own size",
    "UNPACKED_AT_ANY_RATIO": "What a zip may unpack to at any ratio",
    "DEEPEST_FOLDER": "Folders above a member of a zip",
    "LONGEST_SIDE": "The network's `width` or `height`",
    "LARGEST_REQUEST_FILE": "A request to `serve`",
    "MOST_SERVED_PIXELS": "Pixels in an image that is sent to `serve`",
    "MOST_LAYERS": "Layers",
    "MOST_CHANNELS": "`channels`, `filters`, `output` or `classes`",
    "MOST_PARAMETERS": "Weights in a network",
    "MOST_VALUES": "Values in one layer's output, for a mini-batch",
    "LARGEST_WINDOW": "`size`, `stride`, `dilation` or `padding`",
    "MOST_BOXES": "A head's `max`",
    "MOST_ANCHORS": "A head's `num`",
    "LARGEST_ONNX_FILE": "An ONNX file to import, and again its separate weights",
    "MOST_ONNX_NODES": "Operations in that file",
    "MOST_ONNX_VALUES": "Values in one of its tensors, for its own batch",
    "MOST_ONNX_BFLOPS": "Its BFLOPs for one image",
}


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper()])
def test_the_docs_state_every_limit(name):
    value = getattr(limits, name)
    stated = f"{value // 2**20:,} MiB" if name.endswith(("_FILE", "_ANY_RATIO")) else f"{value:,}"
    assert f"| {ROWS[name]} | {stated} |" in (
        Path(__file__).parents[2] / "docs/troubleshooting.md"
    ).read_text("utf-8")
