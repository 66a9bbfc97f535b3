"""The three ways in: the native commands, Darknet's command lines and the Python API.

Each runs one task on the toy project and gives the same kind of answer, or raises ``Refused``.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

import darknet_py
from darknet_py.cli.main import program


class Refused(Exception):
    pass


@dataclass
class Files:
    cfg: str = "toy.cfg"
    data: str = "toy.data"
    weights: str = "toy.weights"
    image: str = "images/a.png"
    backup: str = "backup"
    skip_bad: bool = False

    def trained(self):
        return Path(self.backup, "toy_final.weights").read_bytes()


def _command(*words):
    result = CliRunner().invoke(program, [word for word in words if word], catch_exceptions=False)
    if result.exit_code:
        raise Refused(result.stderr)
    return result.stdout


def _objects(text):
    (frame,) = json.loads(text)
    return sorted(
        (each["class_id"], round(each["relative_coordinates"]["center_x"], 3)) for each in frame["objects"]
    )


class Native:
    def check(self, files):
        words = "check", files.cfg, files.data, files.weights, "--skip-bad" * files.skip_bad, "--json", "-"
        report = json.loads(_command(*words))
        return report["images"], report["boxes"]

    def train(self, files):
        _command("train", files.cfg, files.data, files.weights, "--skip-bad" * files.skip_bad)
        return files.trained()

    def map(self, files):
        return round(
            json.loads(_command("map", files.cfg, files.data, files.weights, "--json", "-"))["map"], 6
        )

    def detect(self, files):
        return _objects(
            _command("detect", files.cfg, files.weights, files.image, "--names", files.data, "--json", "-")
        )


class Darknet:
    def train(self, files):
        _command("detector", "train", files.data, files.cfg, files.weights, "-skip_bad" * files.skip_bad)
        return files.trained()

    def map(self, files):
        output = _command("detector", "map", files.data, files.cfg, files.weights)
        return float(re.search(r"\(mAP@0.50\) = ([\d.]+)", output)[1])

    def detect(self, files):
        _command("detector", "test", files.data, files.cfg, files.weights, files.image, "-out", "out.json")
        return _objects(Path("out.json").read_text())


class Python:
    def train(self, files):
        _call(darknet_py.train, files.cfg, files.data, files.weights, skip_bad=files.skip_bad)
        return files.trained()

    def map(self, files):
        return round(_call(darknet_py.evaluate, files.cfg, files.data, files.weights).map, 6)

    def detect(self, files):
        detector = _call(darknet_py.Detector, files.cfg, files.weights, files.data)
        found = _call(detector.detect, files.image)
        return sorted((each.class_id, round((each.box.left + each.box.width / 2) / 64, 3)) for each in found)


def _call(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except darknet_py.DarknetError as error:
        raise Refused(str(error)) from None


DOORS = {"native": Native(), "darknet": Darknet(), "python": Python()}
