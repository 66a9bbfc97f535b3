"""A file in another's place is named as that, and not as a damaged file."""

import os
import shutil

import pytest

from darknet_py.formats.limits import LARGEST_TEXT_FILE
from tests.cli.running import run
from tests.inference import toy

WEIGHTS_FOR_TEXT = "this is not readable text, but weights. Check the order of the arguments."
OTHER_FOR_WEIGHTS = "It is not a weights file. Check the order of the arguments"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("detect toy.weights toy.cfg images", f"toy.weights: {WEIGHTS_FOR_TEXT}"),
        ("export large.WEIGHTS toy.cfg out.onnx", f"large.WEIGHTS: {WEIGHTS_FOR_TEXT}"),
        ("train toy.cfg toy.conv.2 toy.data", f"toy.conv.2: {WEIGHTS_FOR_TEXT}"),
        ("detect toy.cfg toy.data toy.weights images", OTHER_FOR_WEIGHTS),
        ("export toy.cfg toy.names out.onnx", OTHER_FOR_WEIGHTS),
        ("detect toy.weights images", "toy.weights is not a published model. Give a cfg and a weights file"),
        ("detect toy.cfg images", "toy.cfg is a cfg, which needs its weights"),
    ],
)
def test_the_message_names_the_slip(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    for name in "large.WEIGHTS", "toy.conv.2":
        shutil.copy("toy.weights", name)
    os.truncate("large.WEIGHTS", LARGEST_TEXT_FILE + 1)  # As yolov4-tiny's are.
    assert message in run(*words.split(), status=1).stderr
